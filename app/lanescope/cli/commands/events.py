from lanescope.cli import options
from lanescope.cli.options import Align, Format


def command(
    files: options.Files,
    time_range: options.RangeOption = None,
    kind: options.KindOption = None,
    name: options.NameOption = None,
    lane: options.LaneOption = None,
    output: options.FormatOption = Format.TABLE,
    align: options.AlignOption = Align.AUTO,
    offset: options.OffsetOption = None,
) -> None:
    """List events, ordered by start."""
    from lanescope.analysis.listing import event_tables, make_query
    from lanescope.cli.tables import print_tables

    start_ns, end_ns = options.range_of(time_range)
    options.kinds_of(kind)
    trace = options.load(files, align, offset)
    ids = make_query(trace, start_ns, end_ns, kind, name, lane).ids_by_start(trace)
    print_tables(event_tables(trace, ids), output)
