"""What the recorder assumes of CUPTI beyond its documentation."""

import sys

import pytest

from gpu_support import PROGRAMS, build, needs_gpu, record
from lanescope.doctor.recorder import ONE_MEMSET

pytestmark = [needs_gpu, pytest.mark.usefixtures("in_own_folder")]
LATE = ["--capture-range", "counted"]
SUBSCRIBE_V2 = """
path = next(line.split()[-1] for line in open("/proc/self/maps") if "/libcupti.so" in line)
callback = c.CFUNCTYPE(None)(lambda: None)
assert c.CDLL(path).cuptiSubscribe_v2(c.byref(c.c_void_p()), callback, None, None) == 0
"""


@pytest.fixture(scope="session")
def graph_loop(tmp_path_factory):
    return build(PROGRAMS / "graph_loop.cu", tmp_path_factory.mktemp("cuda"), "-arch=native")


@pytest.mark.parametrize(
    ("made", "options"),
    [
        ("early", []),
        ("inside", LATE),
        ("early", LATE),
        ("launched", LATE),
        ("launched", [*LATE, "--no-stacks"]),
        ("early", [*LATE, "--no-stacks", "--apis", "none"]),
    ],
)
def test_a_while_node_is_counted_in_full_while_cupti_is_attached(graph_loop, made, options):
    run = record(graph_loop, made, options=options)
    assert (run.count("kernel", "body"), "WHILE node" in run.warnings) == (30, False)


@pytest.mark.parametrize(("made", "count"), [("early", 3), ("launched", 3), ("inside", 30)])
def test_a_while_node_from_a_bare_pause_is_undercounted_and_warned_of(graph_loop, made, count):
    run = record(graph_loop, made, options=[*LATE, "--bare-pauses"])
    assert (run.count("kernel", "body"), "WHILE node" in run.warnings) == (count, True)


def test_a_profiler_gets_cupti_through_its_v2_call():
    """Needs CUPTI 13. Run it also with LANESCOPE_CUPTI naming 13.3 or later."""
    run = record(sys.executable, "-c", ONE_MEMSET.replace("raise SystemExit", "assert not ") + SUBSCRIBE_V2)
    assert (run.count("memset"), "took over CUPTI" in run.warnings) == (1, True)
