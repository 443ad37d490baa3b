"""CUPTI leaves only under --bare-pauses, and then waits for a moment when that does no harm.

The stand-in ends the program where the real libraries would have deadlocked it or spoiled a graph.
"""

import textwrap

import pytest

from lanescope_capture.options import Options

BURST = """
    import ctypes
    def burst(name):
        with nvtx.annotate("burst"):
            gpu.launch(name)
    def allocate(size):
        gpu.cupti.standin_allocate(ctypes.c_int64(size))
    gpu.start()
"""
SEVERAL_TRIES_S = 1.5


@pytest.fixture
def bursts(record):
    def run(code, *options, bare=True):
        options = ["--capture-range", "burst", *options, *["--bare-pauses"] * bare]
        return record(textwrap.dedent(BURST) + textwrap.dedent(code), *options)

    return run


def test_cupti_stays_unless_it_is_asked_to_leave(bursts):
    run = bursts(
        f"""
        assert gpu.attached() and not gpu.tracing()
        allocate(1000); burst("a"); allocate(500); gpu.launch("between")
        assert gpu.call_while(gpu.tracing, {SEVERAL_TRIES_S})
        allocate(-1000); burst("b")
        """,
        bare=False,
    )
    assert run.names("kernel") == {"a": 1, "b": 1}
    assert run.counter("Allocated memory") == [1000, 1500, 500]
    assert run.warnings == "Only the capture range burst was recorded."


@pytest.mark.parametrize("apis", ["chosen", "all", "none"])
def test_cupti_is_there_only_around_what_is_recorded(bursts, apis):
    run = bursts(
        """
        for name in "abc":
            assert gpu.call_while(gpu.away, 0.2)
            gpu.launch("untraced"); burst(name); gpu.launch("still traced")
            gpu.await_leaving()
        """,
        *("--apis", apis),
    )
    assert [kernel["name"] for kernel in run.events("kernel")] == ["a", "b", "c"]
    assert [lane.label for lane in run.lanes("gpu")] == ["GPU 0: Stand-in GPU"]
    assert "CUPTI came back from 3 bare pauses" in run.warnings


def test_work_keeps_its_own_call_though_cupti_counts_from_one_again(bursts):
    run = bursts("for name in 'abc': burst(name); gpu.await_leaving()")
    assert [kernel["launched_by"] for kernel in run.events("kernel")] == [
        it["id"] for it in run.events("api")
    ]


@pytest.mark.parametrize(
    ("obstacle", "removal"),
    [
        ("burst('a'); gpu.launch('persistent', ns=-1)", "gpu.cupti.standin_finish()"),
        ("burst('a'); gpu.driver.standin_keep_busy()", "gpu.cupti.standin_finish()"),
        ("burst('a'); gpu.cupti.standin_capture(True)", "gpu.cupti.standin_capture(False)"),
    ],
)
def test_cupti_stays_until_it_is_safe_to_leave(bursts, obstacle, removal):
    run = bursts(f"""
        {obstacle}
        assert gpu.call_while(gpu.tracing, {SEVERAL_TRIES_S})
        {removal}
        gpu.await_leaving()
    """)
    assert (run.names("kernel"), run.count("mark")) == ({"a": 1}, 0)


@pytest.mark.parametrize(
    ("variable", "value", "code"),
    [
        ("STANDIN_CUPTI_VERSION", "23", ""),
        ("UNUSED", "", "gpu.cupti.standin_add_context()"),
        ("STANDIN_NO_LOCKS", "1", ""),
    ],
    ids=["an old CUPTI", "a context that cannot be asked", "a driver whose locks are not seen"],
)
def test_where_cupti_cannot_leave_a_pause_still_leaves_work_out(bursts, monkeypatch, variable, value, code):
    monkeypatch.setenv(variable, value)
    run = bursts(f"""
        {code}
        burst("a"); gpu.launch("between")
        assert gpu.call_while(gpu.tracing, {SEVERAL_TRIES_S})
        burst("b")
    """)
    assert run.names("kernel") == {"a": 1, "b": 1}


def test_a_kernel_that_waits_for_its_host_is_not_launched_while_cupti_leaves(bursts):
    run = bursts("""
        import threading
        def launch_just_then():
            while not gpu.cupti.standin_leaving() & 1 and not gpu.away():
                time.sleep(0.001)
            gpu.launch("waits for the host", ns=-1)
        burst("a")
        thread = threading.Thread(target=launch_just_then); thread.start()
        gpu.await_leaving(); thread.join(); gpu.cupti.standin_finish(); burst("b")
    """)
    assert run.names("kernel") == {"a": 1, "b": 1}


def test_a_thread_with_a_lock_from_before_the_gate_gets_through_it(bursts):
    run = bursts("""
        import threading
        burst("a"); time.sleep(0.3)
        threading.Thread(target=gpu.driver.standin_stay_in_driver, args=[600]).start()
        gpu.await_leaving(); burst("b")
    """)
    assert run.names("kernel") == {"a": 1, "b": 1}
    assert "came back from 2 bare pauses" in run.warnings


@pytest.mark.parametrize("bare", [False, True])
def test_work_that_outlasts_its_range_keeps_its_time(bursts, bare):
    code = """
        with nvtx.annotate("burst"):
            gpu.launch("long", ns=-1)
        gpu.launch("behind it")
        time.sleep(0.9)
        gpu.cupti.standin_finish()
    """
    (kernel,) = bursts(code, bare=bare).events(["kernel", "mark"])
    assert (kernel["name"], kernel["duration_ns"] >= 900_000_000) == ("long", True)


@pytest.mark.parametrize("bare", [False, True])
def test_cupti_stops_or_leaves_when_the_duration_is_over(record, bare):
    code = f"""
        gpu.start(); gpu.launch("k")
        assert not gpu.call_while(gpu.attached, 60)
        assert gpu.away() == {bare}
    """
    assert record(code, "--duration", "2s", *["--bare-pauses"] * bare).names("kernel") == {"k": 1}


def test_a_child_that_is_forked_during_a_hold_is_not_held(bursts):
    run = bursts("""
        import threading
        burst("a"); gpu.driver.standin_keep_busy()
        held_since = [time.monotonic()]
        def call():
            while True:
                held_since[0] = time.monotonic()
                gpu.cupti.standin_synchronize(7); time.sleep(0.001)
        threading.Thread(target=call, daemon=True).start()
        while time.monotonic() - held_since[0] < 0.03:
            time.sleep(0.001)
        if not (child := os.fork()):
            signal.alarm(4)
            gpu.cupti.standin_synchronize(7)
            os._exit(0)
        assert os.waitpid(child, 0)[1] == 0
    """)
    assert run.names("kernel") == {"a": 1}


def test_a_program_that_makes_no_calls_is_left_alone(bursts):
    run = bursts(f"burst('a'); time.sleep({SEVERAL_TRIES_S}); burst('b')")
    assert "came back from 1 bare pause " in run.warnings


def test_a_graph_capture_that_began_in_a_bare_pause_keeps_cupti_until_it_ends(bursts):
    run = bursts(
        f"""
        gpu.cupti.standin_capture(True); burst("a"); gpu.cupti.standin_make_node(True)
        assert gpu.call_while(gpu.tracing, {SEVERAL_TRIES_S})
        gpu.cupti.standin_capture(False); gpu.cupti.standin_make_node(False)
        gpu.await_leaving()
        """,
    )
    assert run.names("kernel") == {"a": 1}


def test_a_bare_pause_counts_once_however_many_processes_it_has(bursts, script):
    other = script(
        "gpu.start(); print(flush=True); gpu.call_while(gpu.away, 60); time.sleep(0.2)", "other.py"
    )
    run = bursts(
        f"""
        import subprocess
        with subprocess.Popen({other}, stdout=subprocess.PIPE) as other:
            other.stdout.readline()
            with nvtx.annotate("burst"):
                gpu.launch("a"); other.wait()
        """,
    )
    assert "came back from 1 bare pause " in run.warnings


def test_a_failed_exec_in_a_bare_pause_does_not_spoil_the_next(bursts):
    run = bursts(
        """
        try:
            os.execv("/nowhere", ["nothing"])
        except OSError:
            burst("a")
        gpu.await_leaving()
        """,
    )
    assert run.names("kernel") == {"a": 1}


@pytest.mark.parametrize("ending", ["sys.exit()", "os._exit(0)"])
def test_a_program_that_ends_in_a_bare_pause_does_not_bring_cupti_back(bursts, ending):
    run = bursts(f"gpu.launch('persistent', ns=-1); time.sleep(0.3); {ending}")
    assert "has not reached the capture range" in run.warnings and "killed" not in run.warnings


def test_after_a_bare_pause_only_the_change_in_memory_is_known(bursts):
    run = bursts(
        """
        allocate(1000)
        for changes in [(5, 20), (-1000, 1)]:
            with nvtx.annotate("burst"):
                for change in changes:
                    allocate(change)
            gpu.await_leaving()
            allocate(7000)
        """,
    )
    assert run.counter("Change in allocated memory") == [0, 5, 25, 0, -1000, -999]
    assert "Allocated memory" not in [lane.name for lane in run.lanes("counter")]


def test_a_stream_keeps_the_name_it_got_in_a_bare_pause(record, native_target):
    run = record([native_target, "bursts", "2"], "--capture-range", "burst", "--bare-pauses")
    assert ["first" in lane.label for lane in run.lanes("stream")] == [True, False]


@pytest.mark.parametrize("bare", [False, True])
def test_an_earlier_host_hears_of_bare_pauses_only_when_they_are_wanted(bare):
    sent = Options(bare_pauses=bare).to_dict()
    assert ("bare_pauses" in sent, Options.from_dict(sent).bare_pauses) == (bare, bare)


def test_bare_pauses_are_refused_where_cupti_has_to_listen(cli):
    status, _, errors = cli("record", "--bare-pauses", "--capture-range", "cudaProfilerApi", "--", "true")
    assert status == 2 and "bare pause" in errors
