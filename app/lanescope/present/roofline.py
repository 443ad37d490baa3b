"""The points and roofs of the efficiency report's roofline."""

from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from lanescope.analysis.categories import category_named
from lanescope.analysis.operators.efficiency import peak_key
from lanescope.analysis.operators.peaks import BANDWIDTH, peaks_of
from lanescope.analysis.scope import working_gpus
from lanescope.model.trace import Trace
from lanescope.present.shapes import compact_shapes
from lanescope.support.units import count_text, flops_text, rate_text, short_time

_MOST_POINTS = 2000
_LEAST_SHARES = {"gpu_busy_ns": 0.01, "flops_per_second": 1e-5}
"""Of the highest. Tiny calls have tiny rates, which would stretch the axes."""


class Roof(NamedTuple):
    flops_per_second: float
    bytes_per_second: float
    dtypes: str

    @property
    def ridge(self) -> float:
        """The intensity at which memory and arithmetic take equally long."""
        return self.flops_per_second / self.bytes_per_second


class Roofline(NamedTuple):
    points: list[dict[str, Any]]
    """Rows of the report that have both FLOPs and bytes, the costliest first."""
    roofs: list[Roof]


def roofline_of(trace: Trace, efficiency: pa.Table) -> Roofline:
    is_placed = (pc.field("intensity") > 0) & (pc.field("flops_per_second") > 0)
    points = efficiency.filter(is_placed)[:_MOST_POINTS].to_pylist()
    for column, share in _LEAST_SHARES.items():
        least = share * max((point[column] for point in points), default=0)
        points = [point for point in points if point[column] >= least]
    peaks = {trace.lanes.titles[gpu.id]: peaks_of(gpu) for gpu in working_gpus(trace)}
    dtypes: dict[tuple[float, float], set[str]] = {}
    for point in points:
        own, key = peaks.get(point["gpu"], {}), peak_key(category_named(point["category"]), point["dtype"])
        if key is not None and key in own and BANDWIDTH in own:
            dtypes.setdefault((own[key], own[BANDWIDTH]), set()).add(key)
    return Roofline(points, [Roof(*rates, ", ".join(sorted(keys))) for rates, keys in sorted(dtypes.items())])


def point_text(point: dict[str, Any], *, binary: bool = False) -> str:
    def of_peak(key: str) -> str:
        return "" if point[key] is None else f", {point[key]:.1%} of the peak"

    lines = (
        f"{point['name']}, {point['dtype']}",
        compact_shapes(point["shapes"])[:200],
        f"{short_time(point['gpu_busy_ns'])} in {count_text(point['count'], 'call')}",
        f"{flops_text(point['flops_per_second'])}/s{of_peak('peak_share')}",
        rate_text(point["bytes_per_second"], binary=binary) + of_peak("bandwidth_share"),
        f"Bound by {point['bound']}" if point["bound"] else "",
    )
    return "\n".join(filter(None, lines))
