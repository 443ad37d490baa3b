"""Times, sizes and rates as text, and times from text. No time passes through a float."""

import math
import re
from decimal import Decimal
from typing import NamedTuple

from lanescope.support.errors import LanescopeError

TIME_UNITS = {"ns": 1, "µs": 10**3, "ms": 10**6, "s": 10**9}
_SPELLINGS = {**TIME_UNITS, "us": 10**3, "μs": 10**3, "min": 60 * 10**9, "h": 3600 * 10**9}
_TIME = re.compile(r"\s*([+-]?(?:\d{1,30}\.?\d{0,30}|\.\d{1,30}))\s*([^\d\s]*)\s*")
LONGEST_NS = 2**62


def time_unit(ns: int) -> str:
    """The largest unit of which `ns` holds at least one."""
    return next((unit for unit, size in reversed(TIME_UNITS.items()) if abs(ns) >= size), "ns")


def exact_time(ns: int, unit: str | None = None, *, trim: bool = False) -> str:
    """Every digit of a time, such as `1.250300 ms`; `trim` drops the zeros at its end."""
    unit = unit or time_unit(ns)
    size = TIME_UNITS[unit]
    whole, part = divmod(abs(int(ns)), size)
    digits = f"{part:0{len(str(size)) - 1}d}" if size > 1 else ""
    if trim:
        digits = digits.rstrip("0")
    return f"{'-' if ns < 0 else ''}{whole:,}{'.' if digits else ''}{digits} {unit}"


def short_time(ns: int) -> str:
    """A time rounded to four digits, for prose."""
    ns = int(ns)
    return exact_time(round(ns, min(0, 4 - len(str(abs(ns))))), trim=True)


def rounded_time(ns: int) -> str:
    """A time to four digits, zeros included, so that a column of them lines up: `27.00 ms`."""
    ns = round(int(ns), min(0, 4 - len(str(abs(int(ns))))))
    number, unit = exact_time(ns).split()
    whole, _, digits = number.partition(".")
    digits = digits[: max(4 - len(whole.lstrip("-")), 0)]
    return f"{whole}{'.' if digits else ''}{digits} {unit}"


def size_text(count: float, *, binary: bool = False) -> str:
    """To three or four digits: `8.00 MB`, `12.99 MB`, `186.1 MB`."""
    base, prefixes = (1024, ("Ki", "Mi", "Gi", "Ti", "Pi", "Ei")) if binary else (1000, tuple("kMGTPE"))
    value, prefix, decimals = round(count, 0), "", 0
    for power, larger in enumerate(prefixes, 1):
        if not base <= abs(value) < math.inf:
            break
        scaled = count / base**power
        decimals = 2 if abs(scaled) < 99.995 else 1 if abs(scaled) < 999.95 else 0
        value, prefix = round(scaled, decimals), larger
    return f"{value:,.{decimals}f} {prefix}B"


def rate_text(bytes_per_second: float, *, binary: bool = False) -> str:
    return f"{size_text(bytes_per_second, binary=binary)}/s"


def flops_text(flops: float) -> str:
    """To four digits."""
    power = next((power for power in range(6, 0, -1) if abs(flops) >= 1000**power), 0)
    return f"{flops / 1000**power:.4g} {' kMGTPE'[power].strip()}FLOP"


def count_text(count: int, noun: str, plural: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def parse_time(text: str) -> int:
    """Nanoseconds from text such as `1.5ms` or `-400us`. Only zero may go without a unit."""
    match = _TIME.fullmatch(text)
    if not match or (match[2] not in _SPELLINGS and (match[2] or Decimal(match[1]))):
        raise LanescopeError(f"{text!r} is not a time: give a number and ns, us, ms, s, min or h")
    ns = round(Decimal(match[1]) * _SPELLINGS.get(match[2], 1))
    if abs(ns) >= LONGEST_NS:
        raise LanescopeError(f"{text!r} is longer than any trace can be")
    return ns


class StepRange(NamedTuple):
    """With neither end, the steady steps."""

    first: int | None = None
    last: int | None = None


def parse_step_range(text: str) -> StepRange | None:
    """`steady`, `step:12`, `step:12-15` or `step:12-`. None for a range of times."""
    text = text.strip()
    if text == "steady":
        return StepRange()
    if not text.startswith("step"):
        return None
    if not (match := re.fullmatch(r"steps?:\s*(\d{1,15})\s*(-\s*(\d{1,15})?)?", text)):
        raise LanescopeError(f"{text!r} is not a range of steps: give step:12 or step:12-15")
    first = int(match[1])
    last = int(match[3]) if match[3] else None if match[2] else first
    if last is not None and last < first:
        raise LanescopeError(f"the range {text!r} ends before it starts")
    return StepRange(first, last)


def parse_range(text: str) -> tuple[int | None, int | None]:
    """The ends of a range such as `1.5ms:2s`; an end that is left out is None."""
    if text.count(":") != 1:
        raise LanescopeError(
            f"{text!r} is not a range: give START:END, such as 1.5ms:2s, or steady, or step:12-15"
        )
    start, end = (parse_time(part) if part.strip() else None for part in text.split(":"))
    if start is not None and end is not None and end < start:
        raise LanescopeError(f"the range {text!r} ends before it starts")
    return start, end
