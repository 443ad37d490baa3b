"""Decodes a stretch of a JSON array of objects. Only the faulty ones take the slow path."""

import re
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import msgspec

from lanescope.formats.jsontext.repair import Fault, Hopeless, Incomplete, may_end_in_a_name, repair_record

BOUNDARY = re.compile(rb'\}[\s,]*(?=\{\s*(?:\}|"[\w-]+"\s*:))')
"""Where one record may end and the next begin. Only decoding up to it shows that it does."""
REFUSALS = (msgspec.MsgspecError, RecursionError, UnicodeDecodeError)
_GAP = re.compile(rb"[\s,]*")
_STRETCH = 1 << 14
_FAILED_REPAIRS = 30
"""Each may search all the text, so after this many the rest of the text gets none."""
_ESCAPED_STRING = re.compile('[\udc80-\udcff][^"]*')
_TRAILING = re.compile(r"trailing characters \(byte (\d+)\)")
_ANY_VALUE = msgspec.json.Decoder(msgspec.Raw)


class _Cut(Exception):
    """The text ends inside a record that is sound so far, so what looks like a boundary is part of it."""


@dataclass
class Outcome:
    rest: bytes = b""
    """What follows the array if it is `closed`, and otherwise the start of an unfinished record."""
    closed: bool = False
    faults: Counter[Fault] = field(default_factory=Counter)
    unreadable: int = 0


def decode_records(
    text: bytes, decoder: "msgspec.json.Decoder[Any]", *, last: bool = False
) -> tuple[list[Any], Outcome]:
    """`text` starts between two records, and `decoder` takes a list of them. With `last`, no more
    text will come."""
    outcome = Outcome()
    text = valid_utf8(text, outcome.faults)
    records: list[Any] = []
    failed_repairs = 0
    view, at, stretch, one_by_one_until = memoryview(text), 0, len(text), 0
    while (at := _GAP.match(text, at).end()) < len(text):  # type: ignore[union-attr]
        if text[at] == ord("]"):
            outcome.rest, outcome.closed = text[at + 1 :], True
            break
        if at >= one_by_one_until:
            boundary = BOUNDARY.search(text, at + stretch)
            end = boundary.start() + 1 if boundary else len(text)
            try:
                records += decoder.decode(b"".join((b"[", view[at:end], b"]")))
                at = end
            except REFUSALS:
                one_by_one_until = end if stretch <= _STRETCH else 0
                stretch = _STRETCH
            continue
        try:
            record, at = _one_record(text, at, outcome.faults, last, failed_repairs < _FAILED_REPAIRS)
            records += decoder.decode(b"[%s]" % record)
        except msgspec.MsgspecError:
            outcome.unreadable += 1
        except _Cut:
            outcome.rest = text[at:]
            break
        except (Incomplete, Hopeless) as error:
            boundary = BOUNDARY.search(text, at)
            if not boundary or (isinstance(error, Incomplete) and not last):
                outcome.rest = text[at:]
                break
            outcome.unreadable, at = outcome.unreadable + 1, boundary.end()
            failed_repairs += 1
    return records, outcome


def valid_utf8(text: bytes, faults: Counter[Fault]) -> bytes:
    if not text.isascii():
        try:
            text.decode()
        except UnicodeDecodeError:
            faults[Fault.ENCODING] += len(_ESCAPED_STRING.findall(text.decode("utf-8", "surrogateescape")))
            return text.decode("utf-8", "replace").encode()
    return text


def _one_record(text: bytes, at: int, faults: Counter[Fault], last: bool, repair: bool) -> tuple[bytes, int]:
    # msgspec's complaint tells where a sound record ends, far sooner than the repairer would.
    view = memoryview(text)
    try:
        return bytes(_ANY_VALUE.decode(view[at:])), len(text)
    except REFUSALS as error:
        complaint = str(error)
    if "truncated" in complaint:
        raise _Cut
    if trailing := _TRAILING.search(complaint):
        end = at + int(trailing[1]) - 1
        is_whole = text[end : end + 1] in (b",", b"]", b"{") and text[at:end].rstrip().endswith((b"}", b"l"))
        if is_whole and not may_end_in_a_name(text, at, end):
            return text[at:end], end
    if not repair:
        raise Hopeless
    record, end, found = repair_record(text, at, last)
    faults.update(found)
    return record, end
