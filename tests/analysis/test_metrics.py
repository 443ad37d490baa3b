"""`metrics` on a real ncu file, and with a stand-in ncu that prints it."""

import json
import os
import sys
from pathlib import Path

import pytest

import lanescope
from lanescope.api import kernel_metrics
from lanescope.formats.lanes import container, lanes_file
from lanescope.present.describe import details
from sketch import Sketch, find

TRIAD = Path(__file__).parents[1] / "fixtures" / "ncu2025_triad.csv"
LOADED = "l1tex__t_bytes_pipe_lsu_mem_global_op_ld.sum"
HEADER = '"ID","Kernel Name","Metric Name","Metric Unit","Metric Value"\n'


def by_metric(table):
    return {row["metric"]: row for row in table.to_pylist()}


@pytest.fixture
def saved(tmp_path):
    def read(text, *names, **options):
        (tmp_path / "saved.csv").write_text(text)
        return lanescope.metrics(tmp_path / "saved.csv", names, **options)

    return read


@pytest.fixture
def ncu(tmp_path, monkeypatch):
    """Installs an ncu that logs a text, runs the program, and keeps its own arguments."""

    def install(text, counters=""):
        program = tmp_path / "ncu"
        program.write_text(
            f"#!{sys.executable}\nimport json, subprocess, sys\n"
            f"if '--query-metrics' in sys.argv: sys.exit(print({counters!r}))\n"
            "at = sys.argv.index('--log-file') + 1\n"
            f"open(sys.argv[at], 'w').write({text!r})\n"
            "json.dump(sys.argv, open(sys.argv[0] + '.json', 'w'))\n"
            "sys.exit(subprocess.call(sys.argv[at + 1:]))\n"
        )
        program.chmod(0o755)
        monkeypatch.setattr(kernel_metrics, "find_ncu", lambda: str(program))
        return tmp_path / "ncu.json"

    return install


def test_triad_loads_512_mib_and_its_throughput_is_bytes_over_duration():
    rows = by_metric(lanescope.metrics(TRIAD))
    assert [rows[LOADED][key] for key in ("unit", "invocations", "min", "max")] == ["B", 3, 2**29, 2**29]
    rate, duration = rows["gld_throughput"], rows["gpu__time_duration.sum"]
    assert (rate["unit"], duration["unit"]) == ("B/s", "ns")
    assert rate["min"] == pytest.approx(2**29 * 1e9 / duration["max"], rel=1e-9)
    assert rate["avg"] == pytest.approx(sum(2**29 * 1e9 / ns for ns in (287_168, 282_720, 282_336)) / 3)


def test_a_metric_goes_by_the_name_that_was_asked_for():
    table = lanescope.metrics(TRIAD, ["achieved_occupancy", f"{LOADED}.per_second", "ipc"])
    assert table["metric"].to_pylist() == ["achieved_occupancy", f"{LOADED}.per_second"]
    assert b"no values of ipc" in table.schema.metadata[b"notes"]


def test_the_table_gives_units(cli):
    arguments = ("metrics", "--from", TRIAD, "-m", f"gst_throughput,{LOADED}")
    assert all(text in cli(*arguments)[1] for text in ("Invocations", "934.8 GB/s", "536,870,912 B"))
    assert "870.6 GiB/s" in cli(*arguments, "--units", "binary")[1]


@pytest.mark.parametrize(
    ("unit", "text", "expected"),
    [
        ("Gbyte/second", "1,250.50", ("B/s", 1.2505e12)),
        ("Mbyte", "536.87", ("B", 536.87e6)),
        ("usecond", "287.17", ("ns", 287_170)),
        ("ms", "1.50", ("ns", 1.5e6)),
        ("byte/s", "1.869.581,02", ("B/s", 1_869_581.02)),
        ("byte", "536.870.912", ("B", 2**29)),
        ("inst/cycle", "0.125", ("inst/cycle", 0.125)),
    ],
)
def test_values_come_back_in_base_units(saved, unit, text, expected):
    (row,) = saved(f'{HEADER}"0","k","a__b","{unit}","{text}"').to_pylist()
    assert (row["unit"], row["avg"]) == (expected[0], pytest.approx(expected[1]))


def test_the_raw_page_is_read(saved):
    table = saved('"ID","Kernel Name","dram__bytes_read.sum"\n"","","byte"\n"0","k","10"\n"1","k","30"\n')
    assert [(row["metric"], row["unit"], row["avg"]) for row in table.to_pylist()] == [
        ("dram_read_bytes", "B", 20)
    ]


def test_what_cannot_be_read_is_left_out_and_told(saved):
    table = saved(
        f'no newline{HEADER}"0","k","a__b","%","n/a"\n"1","k","a__b","%","7"\n"2","k","a__b","%","12'
    )
    assert [(row["invocations"], row["avg"]) for row in table.to_pylist()] == [(1, 7)]
    assert table.schema.metadata[b"notes"].count(b"Left out 1 row") == 2


def test_a_run_keeps_stdout_for_data_and_leaves_the_clocks_alone(cli, ncu):
    arguments = ncu(TRIAD.read_text())
    program = (sys.executable, "-c", "print('hello'); exit(4)")
    status, out, err = cli("metrics", "--format", "json", "-m", "gld_throughput", "--", *program)
    assert (status, json.loads(out)[0]["metric"]) == (4, "gld_throughput") and "hello" in err
    given = " ".join(json.loads(arguments.read_text()))
    assert f"--metrics {LOADED}.per_second " in given and "--clock-control none" in given


@pytest.mark.parametrize(
    ("counters", "asked"),
    [
        ("dram__bytes_read Counter byte", "dram__bytes_read.sum,"),
        ("dram__bytes_op_read Counter byte", "dram__bytes_op_read.sum,"),
        ("dram__bytes_read\ndram__bytes_op_read", r"regex:^(dram__bytes_read|dram__bytes_op_read)\.sum$,"),
        ("==ERROR== no device", "dram__bytes_read.sum,"),
        ("sm__warps_active Counter warp", ""),
    ],
)
def test_a_counter_is_asked_for_by_the_name_that_the_gpu_has(ncu, counters, asked):
    arguments = ncu(f'{HEADER}"0","k","dram__bytes_op_read.sum","byte","64"', counters)
    table = lanescope.metrics([sys.executable, "-c", ""], ["dram_read_bytes", "a__b"])
    assert f"{asked}a__b" in json.loads(arguments.read_text())
    assert by_metric(table)["dram_read_bytes"]["ncu_metric"] == "dram__bytes_op_read.sum"
    assert (b"no counter for dram_read_bytes" in table.schema.metadata[b"notes"]) == (not asked)


def figures(table):
    return {
        row["metric"]: [row[key] for key in ("invocations", "min", "max", "avg")] for row in table.to_pylist()
    }


def test_summaries_are_weighted_by_their_launches(saved):
    table = saved(
        '"Process ID","Kernel Name","Grid Size","Invocations","Metric Name","Metric Unit",'
        '"Minimum","Maximum","Average"\n'
        '"7","k","(1, 1, 1)","1,000","a__b","ns","1.00","5.00","2.00"\n'
        '"7","k","(2, 1, 1)","3,000","a__b","ns","4.00","9.00","6.00"\n'
        '"(2, 1, 1)","k","7","1","a__b","ns","0.00","0.00","0.00"\n'
    )
    assert figures(table) == {"a__b": [4000, 1, 9, 5]}
    assert b"1 row whose cells do not fit" in table.schema.metadata[b"notes"]


def test_labels_are_told_apart_and_a_launch_counts_once(saved):
    text = """"ID","Process ID","Kernel Name","Section Name","Metric Name","Metric Unit","Metric Value","Rule"
"0","7","k","Light","Memory Throughput","%","80",
"0","7","k","Memory","Memory Throughput","byte/s","500",
"0","7","k","Light","Elapsed Cycles","cycle","90",
"0","7","k","Source","Elapsed Cycles","cycle","90",
"0","7","k","Light","SM Frequency","Ghz","1.50",
"0","7","k","Launch","Function Cache Configuration","","CachePreferNone",
"0","7","k","Occupancy","Achieved Occupancy","%","75 (70; 80)",
"0","7","k","Occupancy","","","","two
1,2 lines"
"GPU ID","GPU Name"
"0","A card"
"1","7","k","Light","SM Frequency","Mhz","500",
"1","7","k","Occupancy","Achieved Occupancy (sm__warps_active.avg.pct_of_peak_sustained_active)","%","25",
"""
    table = saved(text)
    assert figures(table) == {
        "Memory Throughput (Light)": [1, 80, 80, 80],
        "Memory Throughput (Memory)": [1, 500, 500, 500],
        "Elapsed Cycles (Light)": [1, 90, 90, 90],
        "SM Frequency": [2, 5e8, 1.5e9, 1e9],
        "achieved_occupancy": [2, 25, 75, 50],
    }
    assert b"Left out" not in table.schema.metadata[b"notes"]
    assert figures(saved(text, "dram__bytes.sum.per_second")) == {
        "dram__bytes.sum.per_second": [1, 500, 500, 500]
    }


def test_a_cell_may_span_lines_and_a_stray_quote_costs_no_row(saved):
    table = saved('"ID","Kernel Name","Range","a__b"\n"0","k","two\nlines","1"\n"oops\n"1","k","","3"\n')
    assert figures(table) == {"a__b": [2, 1, 3, 2]}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "rows", [["0.0,k,a__b,ns,1234.0", "1.0,k,a__b,ns,0.5"], ["0;k;a__b;ns;1.234", "1;k;a__b;ns;0,5"]]
)
def test_a_spreadsheets_copy_gives_the_same(tmp_path, rows, encoding):
    header = HEADER.replace('"', "").strip().replace(",", ";" if ";" in rows[0] else ",")
    (tmp_path / "a.csv").write_text("\n".join([header, *rows]), encoding, newline="\r\n")
    assert figures(lanescope.metrics(tmp_path / "a.csv")) == {"a__b": [2, 0.5, 1234, 617.25]}


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (HEADER.replace(",", ";") + "0;k;a__b;ns;1,234", "decimals or thousands"),
        (HEADER + "first,k,a__b,ns,1", "no value that can be used"),
    ],
)
def test_a_file_that_cannot_be_understood_is_refused(saved, text, said):
    with pytest.raises(lanescope.LanescopeError, match=said):
        saved(text)


def test_a_missing_permission_gets_the_fix(cli, ncu):
    ncu("==ERROR== ERR_NVGPUCTRPERM - The user does not have permission\n")
    status, _, err = cli("metrics", "--", sys.executable, "-c", "")
    assert status == 1 and "NVreg_RestrictProfilingToAdminUsers=0" in err and err.count("\n") == 1


def test_a_missing_ncu_gets_the_fix(cli, monkeypatch):
    monkeypatch.setattr(kernel_metrics, "find_ncu", lambda: None)
    status, _, err = cli("metrics", "--", sys.executable)
    assert status == 1 and "Install Nsight Compute" in err


@pytest.mark.parametrize(
    ("arguments", "status", "said"),
    [
        ([], 2, "either"),
        (["--from", TRIAD, "--", "true"], 2, "either"),
        (["--from", TRIAD, "-m", "gld_thruput"], 2, "gld_throughput"),
        (["--from", "absent.csv"], 1, "absent.csv: cannot be read"),
        (["--from", sys.executable], 1, "not the output of ncu"),
        (["--from", TRIAD, "--attach", TRIAD], 1, "only to a whole .lanes file"),
    ],
)
def test_bad_input_gets_its_cause(cli, arguments, status, said):
    result = cli("metrics", *arguments)
    assert result[0] == status and said in result[2]


@pytest.mark.parametrize(
    ("recorded", "measured", "matches"),
    [
        ("triad(float*, float const*)", "triad(float *, const float *)", True),
        ("triad(float*, float const*)", "_Z5triadPfPKf", True),
        ("triad", "triad(float *, const float *)", True),
        ("void at::native::fill<4, true>(int)", "void fill<(int)4, (bool)1>(int)", True),
        ("void at::native::fill<4, true>(int)", "void fill<2, 1>(int)", False),
        ("triad(float*)", "triad(double *)", False),
    ],
)
def test_attached_metrics_show_in_the_kernels_details(saved, tmp_path, recorded, measured, matches):
    sketch, path = Sketch(), tmp_path / "run.lanes"
    sketch.kernel(recorded, 0, 10)
    lanes_file.write(sketch.finish(), path)
    container.write_notes(path, {"bookmarks": [5]})
    path.chmod(0o600)
    for metric in ("a__b", "c__d"):
        table = saved(f'{HEADER}"0","{measured}","{metric}","%","75"', attach=path)
    trace = lanes_file.read(path)
    labels = {fact.label for fact in details(trace, find(trace, recorded))}
    assert ({"a__b", "c__d"} <= labels) == matches
    assert (b"lacks 1 measured kernel" in table.schema.metadata[b"notes"]) != matches
    assert container.read_notes(path) == {"bookmarks": [5]}
    assert os.name == "nt" or path.stat().st_mode & 0o777 == 0o600
