"""Checks each GPU's clock against cause and effect, and corrects it by the least that restores them."""

from dataclasses import dataclass, field, replace

from lanescope.analysis.clocks.bounds import Bounds, Evidence, Points
from lanescope.analysis.clocks.corridor import Corridor
from lanescope.analysis.clocks.curve import FASTEST_DRIFT_PPM, USUAL_DRIFT_PPM, Curve
from lanescope.analysis.clocks.records import Method, Record
from lanescope.analysis.clocks.stepping import with_one_step
from lanescope.model.clock import Clock
from lanescope.model.trace import Trace
from lanescope.units import count_text, short_time

_UNTOUCHED = Clock.constant(0)
_OUTLIER_SHARE = 0.05
_MOST_OUTLIERS = 100
_REFITS = 3


@dataclass(frozen=True, eq=False)
class Verdict:
    record: Record
    clock: Clock = _UNTOUCHED
    warnings: list[str] = field(default_factory=list)


def check_gpus(trace: Trace, gpus: list[int], *, sampled: bool = False) -> list[Verdict]:
    """No clock is corrected on a sample: if one seems to need it, every event is read."""
    if not gpus:
        return []
    evidence = Evidence(trace, sampled=sampled)
    verdicts = [_check(trace, evidence, gpu, sampled) for gpu in gpus]
    if sampled and not all(verdict.clock.is_identity for verdict in verdicts):
        return check_gpus(trace, gpus)
    return verdicts


def _check(trace: Trace, evidence: Evidence, gpu: int, sampled: bool) -> Verdict:
    bounds = evidence.of_gpu(gpu)
    if bounds is None or not bounds.launches:
        unknown = Curve.flat(0, trace.duration_ns)
        return Verdict(Record(gpu, Method.NONE, unknown, evidence="no launches to check against"))
    clock, corridor = _fit(bounds)
    # Thinning keeps the bounds that are tightest for a constant. A sloping line may break others.
    for _ in range(_REFITS):
        if clock.is_constant or len(bounds.lower.time) * 2 > bounds.launches:
            break
        more = evidence.of_gpu(gpu, clock) or bounds
        broken = more.lower.where(more.lower.value > clock.offset_at(more.lower.time))
        bounds = replace(bounds, lower=Points.joined([bounds.lower, broken]))
        clock, corridor = _fit(bounds)
    curve = corridor.around(clock, bounds.start_ns, bounds.end_ns)
    drift_ppm = 1e6 * int(clock.offset[-1] - clock.offset[0]) / max(int(clock.time[-1] - clock.time[0]), 1)
    loose, title, steps = _allowing_for_ticks(bounds, USUAL_DRIFT_PPM), trace.lanes.titles[gpu], []
    dissent_ns = loose.dissent_ns(clock)
    if dissent_ns and (stepped := with_one_step(loose, bounds.start_ns, bounds.end_ns)):
        clock, curve, drift_ppm, at_ns, size_ns = stepped
        steps = [f"The clock of {title} steps by about {short_time(-size_ns)} near {short_time(at_ns)}."]
    elif dissent_ns:
        curve = loose.around(clock, bounds.start_ns, bounds.end_ns)
        curve = curve.widened(bounds.start_ns, bounds.end_ns, dissent_ns + curve.widest_ns)
    found = (
        f"{count_text(bounds.launches, 'launch', 'launches')}, {count_text(len(bounds.upper.time), 'wait')}"
    )
    record = Record(gpu, Method.CAUSALITY, curve, drift_ppm, f"a sample of {found}" if sampled else found)
    return Verdict(record, clock, _warnings(title, bounds, clock, record, sampled) + steps)


def _fit(bounds: Bounds) -> tuple[Clock, Corridor]:
    """The clock, and the corridor that holds the truth."""
    most = min(
        max(int(_OUTLIER_SHARE * (len(bounds.lower.time) + len(bounds.upper.time))), 1), _MOST_OUTLIERS
    )
    for drift_ppm in (USUAL_DRIFT_PPM, FASTEST_DRIFT_PPM):
        loose = _allowing_for_ticks(bounds, drift_ppm).without_contradictions(most)
        if loose is None:
            continue
        clock = loose.least_clock()
        if not clock.is_identity:
            # Once times have to move, they may as well look right to the last digit.
            exact = _shifted(loose, bounds.tick_ns).without_contradictions(0)
            tighter = clock if exact is None else exact.least_clock()
            clock = tighter if tighter.is_constant == clock.is_constant else clock
        return clock, loose
    return _UNTOUCHED, _allowing_for_ticks(bounds, USUAL_DRIFT_PPM)


def _allowing_for_ticks(bounds: Bounds, drift_ppm: int) -> Corridor:
    return _shifted(Corridor(bounds.lower, bounds.upper, drift_ppm), -bounds.tick_ns)


def _shifted(corridor: Corridor, inwards_ns: int) -> Corridor:
    # An end is the sum of a start and a duration, each of them rounded.
    lower, upper = corridor.lower, corridor.upper
    return replace(
        corridor,
        lower=Points(lower.time, lower.value + inwards_ns),
        upper=Points(upper.time, upper.value - 2 * inwards_ns),
    )


def _warnings(gpu: str, bounds: Bounds, clock: Clock, record: Record, sampled: bool) -> list[str]:
    warnings, among = [], " of a sample" if sampled else ""
    if not clock.is_identity:
        first, last = (short_time(int(offset)) for offset in clock.offset[[0, -1]])
        shift = first if clock.is_constant else f"{first} at the start and {last} at the end"
        uncertainty = record.curve.uncertainty_ns
        how_well = (
            "no wait shows how much more it may be off"
            if uncertainty is None
            else f"it may still be off by {short_time(uncertainty)}"
        )
        warnings.append(
            f"The clock of {gpu} put work before its launch or after the wait for it, so its times were "
            f"moved by {shift}; {how_well}. `--align none` keeps the file's times."
        )
    broken = _allowing_for_ticks(bounds, USUAL_DRIFT_PPM).broken_by(clock)
    if len(broken):
        warnings.append(
            f"On {gpu}, work lies before its launch or after the wait for it in "
            f"{count_text(len(broken), 'place')}{among}, by up to "
            f"{short_time(int(broken.max()) + bounds.tick_ns)}. No steady clock explains that, so it was "
            "left as it is."
        )
    if bounds.misplaced and clock.is_identity:
        warnings.append(
            f"On {gpu}, work starts before its launch and out of the order of launches in "
            f"{count_text(bounds.misplaced, 'place')}{among}. No clock explains that, so it was left as it "
            "is."
        )
    return warnings
