from typing import TYPE_CHECKING, Annotated

import typer

from lanescope.cli import options
from lanescope.cli.options import Align, Format, Units

if TYPE_CHECKING:
    from lanescope.analysis.reports import Report


def command(
    files: options.Files,
    report: Annotated[
        str,
        typer.Option(
            metavar="NAME",
            help="One of kernels, api, copies, ranges, gpus, idle, launches, critical-path, ranks.",
        ),
    ] = "kernels",
    time_range: options.RangeOption = None,
    kind: options.KindOption = None,
    name: options.NameOption = None,
    lane: options.LaneOption = None,
    output: options.FormatOption = Format.TABLE,
    units: options.UnitsOption = Units.DECIMAL,
    align: options.AlignOption = Align.AUTO,
    offset: options.OffsetOption = None,
) -> None:
    """Show where the time went."""
    from lanescope.analysis import reports
    from lanescope.analysis.listing import make_query, parse_kinds

    start_ns, end_ns = options.range_of(time_range)
    with options.usage_of("--kind"):
        kinds = parse_kinds(kind)
    with options.usage_of("--report"):
        reports.check_filters(report, kind=kinds, name=name, lane=lane)
    trace = options.load(files, align, offset)
    result = reports.run_query(trace, report, make_query(trace, start_ns, end_ns, kind, name, lane))
    _print_report(result, reports.REPORTS[report].is_timed, output, units)


def _print_report(report: "Report", is_timed: bool, output: Format, units: Units) -> None:
    from lanescope.cli.answers import print_answer

    hidden = ("event",) if is_timed else ("event", "start_ns", "end_ns")
    print_answer(report.table, report.notes, output, hidden=hidden, binary=units == Units.BINARY)
