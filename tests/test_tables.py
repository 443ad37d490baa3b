import json
import sys
from pathlib import Path

import pyarrow as pa
import pytest

from lanescope.cli.options import Format
from lanescope.cli.tables import print_table
from lanescope.present.cells import cell_formatter

RUN = Path(__file__).parent / "fixtures" / "pipeline.lanes"
TWINS = [
    Path(__file__).parent / f"analysis/fixtures/launch-bound.{name}.lanes" for name in ("faulty", "mended")
]


@pytest.fixture
def terminal(capfd, monkeypatch):
    monkeypatch.setattr(type(sys.stdout), "isatty", lambda self: self is sys.stdout, raising=False)
    monkeypatch.setenv("LINES", "40")
    monkeypatch.setenv("COLUMNS", "160")


@pytest.mark.parametrize(
    ("command", "asked", "key", "descending"),
    [
        (("stats", RUN), "count", "count", True),
        (("stats", RUN), "name", "name", False),
        (("stats", RUN, "--report", "api"), "max:asc", "max_ns", False),
        (("stats", RUN, "--report", "critical-path"), "duration_ns", "duration_ns", True),
        (("events", RUN), "Duration", "duration_ns", True),
        (("events", RUN), "end", "end_ns", False),
        (("events", RUN, "--kind", "copy", "--arg", "bytes"), "bytes", "bytes", True),
        (("diff", *TWINS), "after_count", "after_count", True),
        (("sql", RUN, "-q", "SELECT id, kind FROM events ORDER BY id"), "id:desc", "id", True),
        (("explain", TWINS[0]), "title", "title", False),
        (("clocks", RUN), "clock:desc", "clock", True),
        (("metrics", "--from", RUN.with_name("ncu2025_triad.csv")), "avg", "avg", True),
    ],
)
def test_sort_and_top(cli, command, asked, key, descending):
    rows = json.loads(cli(*command, "--format", "json")[1])
    wanted = sorted(rows, key=lambda row: row[key], reverse=descending)[:3]
    assert json.loads(cli(*command, "--format", "json", "--sort", asked, "--top", 3)[1]) == wanted
    status, out, _ = cli(*command, "--sort", asked, "--top", 1)
    assert status == 0 and (
        "more." in out or len(rows) == 1 or (command[0] == "explain" and "\n2. " not in out)
    )


def test_an_unknown_column_is_wrong_usage(cli):
    status, out, err = cli("stats", RUN, "--sort", "speed")
    assert (status, out) == (2, "") and "total_ns" in err
    assert cli("sql", RUN, "-q", "SELECT [id] AS ids FROM events", "--sort", "ids")[0] == 2


def test_a_pipe_gets_every_row(cli):
    count = len(json.loads(cli("events", RUN, "--format", "json")[1]))
    assert len(cli("events", RUN)[1].splitlines()) == count + 1 > 100


def test_a_terminal_gets_the_summary_first_and_is_told_how_to_get_the_rest(cli, terminal):
    count = len(json.loads(cli("events", RUN, "--format", "json")[1]))
    lines = cli("events", RUN)[1].splitlines()
    assert len(lines) <= 40 and lines[0].startswith(f"{count:,} events") and f"--top {count} " in lines[-1]
    assert len(cli("events", RUN, "--top", count)[1].splitlines()) == count + 1
    assert len(cli("events", RUN, "--format", "csv")[1].splitlines()) == count + 1
    lines = cli("stats", RUN, "--report", "critical-path", "--sort", "start")[1].splitlines()
    assert len(lines) <= 40 and lines[0].startswith("The path fills") and "more." in lines[-1]


def test_the_critical_path_is_summed_by_name_for_people(cli):
    pieces = json.loads(cli("stats", RUN, "--report", "critical-path", "--format", "json")[1])
    lines = cli("stats", RUN, "--report", "critical-path")[1].splitlines()
    rows = lines[lines.index("") + 2 :]
    assert len(rows) == len({(row["part"], row["name"], row["lane"]) for row in pieces}) < len(pieces)
    assert sum(float(row.split("%")[0].split()[-1]) for row in rows) == pytest.approx(100, abs=1)


TOTALS, LINK = "name,count,total_ns,share,min_ns,max_ns,mean_ns,median_ns,p99_ns", "start_ns,end_ns,event"
RELEASED_COLUMNS = {
    "events": "id,kind,name,lane,start_ns,end_ns,duration_ns,launched_by",
    "clocks": "clock,file,method,offset_ns,drift_ppm,uncertainty_ns,evidence",
    "explain": "rule,title,phase,gpu,cost_ns,message,remedy,start_ns,end_ns",
    "stats --report kernels": f"{TOTALS},role,{LINK}",
    "stats --report api": f"{TOTALS},{LINK}",
    "stats --report copies": f"{TOTALS},bytes,bytes_per_second,{LINK}",
    "stats --report ranges": f"{TOTALS},gpu_ns,until_done_ns,{LINK}",
    "stats --report gpus": "gpu,busy_ns,idle_ns,busy_share,steady_busy_share,compute_ns,copy_ns,"
    "communication_ns,hidden_copy_share,hidden_communication_share,kernel_overlap_share,start_ns,end_ns",
    "stats --report idle": f"gpu,cause,name,count,idle_ns,share,max_ns,{LINK}",
    "stats --report launches": "name,call,count,call_ns,queue_ns,run_ns,mean_call_ns,mean_queue_ns,"
    f"mean_run_ns,max_queue_ns,{LINK}",
    "stats --report critical-path": f"part,name,lane,duration_ns,{LINK}",
}


@pytest.mark.parametrize("command", RELEASED_COLUMNS)
def test_released_csv_columns_keep_their_places(cli, command):
    """Scripts read columns by number too, so a new one goes last."""
    assert cli(*command.split(), RUN, "--format", "csv")[1].startswith(RELEASED_COLUMNS[command])


def test_a_real_number_has_four_digits_unless_it_is_exact():
    values = [4869.851, 101.902, 99.0, 9.9996, -65.442, 123456.7, 0.25]
    rounded, exact = (cell_formatter("mean", pa.chunked_array([values]), exact=it) for it in (False, True))
    assert list(map(rounded, values)) == ["4,870", "101.9", "99.00", "10.00", "-65.44", "123,457", "0.250"]
    assert exact(values[0]) == "4,869.851"


@pytest.mark.parametrize(
    ("shapes", "shown"),
    [
        ("[[768], [4096, 3072], [3072, 768], [], []]", "768, 4096×3072, 3072×768"),
        ("[[8, 8], [8, 8], [8], [8], [], [8]]", "8×8, 8×8, 3 of 8"),
        ("[[[2, 3], [4, 3]], [[], []], [0]]", "[2×3, 4×3], 0"),
        ("[[], []]", ""),
        *((text, text) for text in ("[[1, 2", "[1, 2]", '[["a"]]', "null")),
    ],
)
def test_shapes_are_compact_unless_exact(shapes, shown):
    column = pa.chunked_array([[shapes]])
    assert cell_formatter("shapes", column, exact=False)(shapes) == shown
    assert cell_formatter("shapes", column, exact=True)(shapes) == shapes


def test_long_shapes_are_cut_so_that_figures_line_up(capfd):
    table = pa.table({"shapes": [json.dumps([[at] for at in range(99)]), "[[2, 3]]"], "count": [1, 2]})
    print_table(table, Format.TABLE)
    lines = capfd.readouterr().out.splitlines()
    assert len(set(map(len, lines))) == 1 and "…" in lines[1] and lines[2].startswith("2×3 ")
