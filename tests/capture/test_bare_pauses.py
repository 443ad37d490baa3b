"""CUPTI stays attached by default. With --bare-pauses it detaches and attaches, each only when that is safe.

The stand-in ends the program where the real libraries would deadlock or crash it, or invalidate a capture.
"""

import textwrap

import pytest

from lanescope_capture.launch.options import Options
from recorder_support import read_saved

BURST = """
    import ctypes, threading
    def burst(name):
        with nvtx.annotate("burst"):
            gpu.launch(name)
    def allocate(size):
        gpu.cupti.standin_allocate(ctypes.c_int64(size))
    gpu.start()
"""
SEVERAL_TRIES_S = 1.5


@pytest.fixture
def record_bare(record):
    return lambda code: record(code, "--bare-pauses")


@pytest.fixture
def bursts(record):
    def run(code, *options, bare=True):
        options = ["--capture-range", "burst", *options, *["--bare-pauses"] * bare]
        return record(textwrap.dedent(BURST) + textwrap.dedent(code), *options)

    return run


@pytest.mark.parametrize("bare", [True, False])
def test_graphs_after_a_bare_pause_have_a_warning_about_while_nodes(bursts, bare):
    run = bursts(
        """
        gpu.cupti.standin_add_graph_node(b"body")
        with nvtx.annotate("burst"):
            gpu.cupti.standin_launch_graph(7)
        """,
        bare=bare,
    )
    assert (run.names("kernel"), "WHILE node" in run.warnings) == ({"body": 1}, bare)


def test_by_default_cupti_stays_for_a_capture_range(bursts):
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


@pytest.mark.parametrize("apis", ["chosen", "none"])
def test_a_launch_under_way_as_recording_begins_is_not_called_unfinished(bursts, apis):
    run = bursts(
        """
        inside, go_on = threading.Event(), threading.Event()
        during_launch = ctypes.CFUNCTYPE(None)(lambda: (inside.set(), go_on.wait()))
        early = threading.Thread(target=gpu.driver.standin_launch_around, args=[b"early", during_launch])
        early.start(); inside.wait(); burst("a"); go_on.set(); early.join()
        """,
        *("--apis", apis),
        bare=False,
    )
    assert (run.names("kernel"), run.count("mark")) == ({"a": 1}, 0)
    assert run.warnings == "Only the capture range burst was recorded."


@pytest.mark.parametrize(
    ("options", "detaches"), [([], False), (["--no-bare-pauses"], False), (["--bare-pauses"], True)]
)
def test_cupti_detaches_in_a_pause_only_on_request(record, options, detaches):
    code = f"""
        gpu.start()
        assert not gpu.call_while(lambda: not gpu.tracing(), 60)
        gpu.launch("a"); gpu.pause()
        assert gpu.call_while(gpu.tracing, 60 if {detaches} else {SEVERAL_TRIES_S}) != {detaches}
        gpu.launch("between"); gpu.resume(); gpu.await_attached(); time.sleep(0.5); gpu.launch("b")
    """
    assert record(code, *options).names("kernel") == {"a": 1, "b": 1}


@pytest.mark.parametrize("bare", [False, True])
def test_cupti_is_detached_in_a_delay_only_on_request(record, bare):
    code = f"""
        gpu.start()
        assert gpu.call_while(gpu.detached if {bare} else gpu.attached, {SEVERAL_TRIES_S})
    """
    run = record(code, "--delay", "1h", *["--bare-pauses"] * bare)
    assert "recording was delayed or paused" in run.warnings


def test_cudaprofilerstart_is_seen_during_a_pause(record):
    code = f"""
        gpu.start(); gpu.pause()
        assert gpu.call_while(gpu.attached, {SEVERAL_TRIES_S})
        gpu.cupti.standin_profiler(True); gpu.resume()
        assert not gpu.call_while(lambda: not gpu.tracing(), 60)
        time.sleep(0.5)  # The recorder marks its first call only after it has turned tracing on.
        gpu.launch("a"); gpu.cupti.standin_profiler(False); gpu.launch("later")
    """
    assert record(code, "--capture-range", "cudaProfilerApi:1").names("kernel") == {"a": 1}


@pytest.mark.parametrize("bare", [False, True])
def test_cupti_detaches_after_the_last_wanted_range_only_on_request(record, bare):
    code = f"""
    burst("a")
    assert gpu.call_while(gpu.tracing, {SEVERAL_TRIES_S})
    burst("b")
    assert gpu.call_while(gpu.tracing, 60 if {bare} else {SEVERAL_TRIES_S}) != {bare}
    burst("c")
    """
    run = record(BURST + code, "--capture-range", "burst:1-2", *["--bare-pauses"] * bare)
    assert run.names("kernel") == {"a": 1, "b": 1}


@pytest.mark.parametrize("apis", ["chosen", "all", "none"])
def test_cupti_is_attached_only_around_what_is_recorded(bursts, apis):
    run = bursts(
        """
        for name in "abc":
            assert gpu.call_while(gpu.detached, 0.2)
            gpu.launch("untraced"); burst(name); gpu.launch("still traced")
            gpu.await_detached()
        """,
        *("--apis", apis),
    )
    assert [kernel["name"] for kernel in run.events("kernel")] == ["a", "b", "c"]
    assert [lane.label for lane in run.lanes("gpu")] == ["GPU 0: Stand-in GPU"]
    assert "CUPTI came back from 3 bare pauses" in run.warnings


def test_work_keeps_its_own_call_though_cupti_counts_from_one_again(bursts):
    run = bursts("for name in 'abc': burst(name); gpu.await_detached()")
    assert [kernel["launched_by"] for kernel in run.events("kernel")] == [
        it["id"] for it in run.events("api")
    ]


@pytest.mark.parametrize(
    ("obstacle", "removal"),
    [
        ("burst('a'); gpu.launch('persistent', ns=-1)", "gpu.cupti.standin_finish()"),
        ("burst('a'); gpu.driver.standin_keep_busy(False)", "gpu.cupti.standin_finish()"),
        ("burst('a'); gpu.capture(True)", "gpu.capture(False)"),
        (
            "burst('a'); own = gpu.create_context(); gpu.driver.standin_keep_busy(True)",
            "gpu.driver.cuCtxDestroy_v2(own)",
        ),
    ],
)
def test_cupti_stays_until_it_is_safe_to_detach(bursts, obstacle, removal):
    run = bursts(f"""
        {obstacle}
        assert gpu.call_while(gpu.tracing, {SEVERAL_TRIES_S})
        {removal}
        gpu.await_detached()
    """)
    assert (run.names("kernel"), run.count("mark")) == ({"a": 1}, 0)


@pytest.mark.parametrize(
    ("obstacle", "removal"),
    [
        ("gpu.launch('persistent', ns=-1)", "gpu.cupti.standin_finish()"),
        ("gpu.capture(True)", "gpu.capture(False)"),
        ("gpu.create_context(); gpu.driver.standin_keep_busy(True)", "gpu.cupti.standin_finish()"),
    ],
)
def test_cupti_stays_detached_until_it_is_safe_to_attach(record_bare, obstacle, removal):
    run = record_bare(f"""
        gpu.start(); gpu.pause(); gpu.await_detached()
        {obstacle}
        gpu.resume()
        assert gpu.call_while(gpu.detached, 0.5)
        {removal}
        gpu.await_attached(); gpu.launch("after")
    """)
    assert run.names("kernel") == {"after": 1}
    assert "came back from 1 bare pause" in run.warnings and "were missed" not in run.warnings


def test_a_capture_is_seen_through_pointers_from_before_the_driver_started(record_bare, native_target):
    assert record_bare([native_target, "capture"]).names("kernel") == {"after": 1}


def test_ranges_that_cupti_cannot_attach_for_are_reported_and_waited_for_only_once(bursts):
    run = bursts("""
        gpu.launch("persistent", ns=-1)
        # The test runs out of time if each of these waits.
        signal.alarm(60)
        for _ in range(100):
            burst("missed")
    """)
    assert run.count("kernel") == 0
    assert "were missed at times" in run.warnings and "Without --bare-pauses" in run.warnings
    assert "There is no GPU work: CUPTI was detached" in run.warnings


def test_a_short_range_attaches_cupti_after_a_try_has_failed(bursts):
    run = bursts("""
        gpu.launch("persistent", ns=-1); burst("missed"); gpu.cupti.standin_finish(); time.sleep(0.2)
        burst("a")
    """)
    assert run.names("kernel") == {"a": 1}


def test_cupti_stays_where_the_driver_was_started_through_pointers_that_cannot_be_found(record_bare):
    run = record_bare(f"""
        gpu.cupti = gpu.ctypes.CDLL(os.environ["STANDIN_FOLDER"] + "/libcupti.so.13")
        gpu.capture(True); gpu.capture(False); gpu.driver.cuInit(0); gpu.launch("a"); gpu.pause()
        assert gpu.call_while(gpu.tracing, {SEVERAL_TRIES_S})
        gpu.capture(True); gpu.resume(); time.sleep(0.3)
    """)
    assert run.names("kernel") == {"a": 1} and "cannot all be intercepted" in run.warnings


def test_a_lock_from_before_the_barrier_does_not_block_attaching(record_bare):
    run = record_bare("""
        gpu.start(); gpu.pause(); gpu.await_detached(); time.sleep(0.2)
        signal.alarm(20)
        gpu.resume(); gpu.driver.standin_load_module(400); gpu.await_attached(); gpu.launch("after")
    """)
    assert run.names("kernel") == {"after": 1}


def test_cupti_detaches_and_attaches_beside_a_queue_that_is_never_empty(record_bare):
    run = record_bare("""
        def keep_full(check):
            while check():
                gpu.driver.standin_queue(10, 400)
        signal.alarm(60)
        gpu.start(); gpu.pause(); keep_full(lambda: not gpu.detached())
        gpu.driver.standin_queue(400, 400); gpu.resume(); keep_full(gpu.detached); gpu.launch("after")
    """)
    assert run.names("kernel") == {"after": 1}


def test_the_drivers_own_threads_are_not_waited_for(bursts):
    run = bursts("""
        burst("a"); time.sleep(0.35); gpu.driver.standin_start_driver_thread()
        gpu.await_detached(); burst("b")
    """)
    assert run.names("kernel") == {"a": 1, "b": 1}


@pytest.mark.parametrize(
    ("variable", "value", "code", "said"),
    [
        ("STANDIN_CUPTI_VERSION", "23", "", "CUDA 12.6 or later"),
        ("UNUSED", "", "gpu.driver.standin_add_pointer_into_cupti()", "cannot all be intercepted"),
        ("UNUSED", "", "gpu.cupti.standin_add_context()", "Recording was paused"),
        ("STANDIN_NO_LOCKS", "1", "", "cannot all be intercepted"),
    ],
    ids=["an old CUPTI", "two pointers into CUPTI", "a context that was not seen", "locks that are not seen"],
)
def test_where_cupti_cannot_detach_a_pause_still_leaves_work_out(
    record_bare, monkeypatch, variable, value, code, said
):
    monkeypatch.setenv(variable, value)
    run = record_bare(f"""
        gpu.start(); gpu.launch("a")
        {code}
        gpu.pause()
        assert gpu.call_while(gpu.tracing, {SEVERAL_TRIES_S})
        gpu.launch("between"); gpu.resume(); time.sleep(0.5); gpu.launch("b")
    """)
    assert run.names("kernel") == {"a": 1, "b": 1} and said in run.warnings


@pytest.mark.parametrize(("fault", "attaches"), [("STANDIN_NO_LOCKS", False), ("STANDIN_NO_CALLBACKS", True)])
def test_a_driver_that_fails_a_check_for_attaching_is_reported(bursts, monkeypatch, fault, attaches):
    monkeypatch.setenv(fault, "1")
    run = bursts(f"burst('a'); assert gpu.detached() != {attaches}")
    assert (run.count("kernel"), run.names("range")) == (0, {"burst": 1})
    assert "the driver failed the checks for attaching CUPTI" in run.warnings


@pytest.mark.parametrize(
    "call", ["gpu.launch('waits for the host', ns=-1)", "gpu.driver.standin_stay_in_cupti(1)"]
)
@pytest.mark.parametrize(
    "change", ["begin(); gpu.await_detached()", "gpu.await_detached(); begin(); burst('b')"]
)
def test_a_call_that_begins_just_as_cupti_attaches_or_detaches_waits(bursts, call, change):
    run = bursts(f"""
        def call_just_then(was_detached):
            while not gpu.attaching_or_detaching() and gpu.detached() == was_detached:
                time.sleep(0.001)
            {call}
        def begin():
            threads.append(threading.Thread(target=call_just_then, args=[gpu.detached()])); threads[0].start()
        threads = []
        burst("a")
        {change}
        threads[0].join(); gpu.cupti.standin_finish()
    """)
    assert run.names("kernel")["a"] == 1


def test_cupti_does_not_detach_while_a_thread_is_inside_it(bursts):
    run = bursts("""
        def stay_in_cupti():
            while not gpu.detached():
                gpu.driver.standin_stay_in_cupti(20)
        burst("a")
        threads = [threading.Thread(target=stay_in_cupti) for _ in range(4)]
        for thread in threads:
            thread.start()
        gpu.await_detached()
    """)
    assert run.names("kernel") == {"a": 1}


def test_a_thread_with_a_lock_from_before_the_barrier_gets_through_it(bursts):
    run = bursts("""
        burst("a"); time.sleep(0.1)
        threading.Thread(target=gpu.driver.standin_stay_in_driver, args=[900]).start()
        gpu.await_detached(); burst("b")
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
def test_after_the_duration_cupti_detaches_or_the_user_is_told_of_its_cost(script, cli, bare):
    command = script(f"""
        gpu.start(); gpu.launch("k")
        assert not gpu.call_while(gpu.attached, 60)
        assert gpu.detached() == {bare}
    """)
    status, _, errors = cli("record", "--duration", "4s", *["--bare-pauses"] * bare, "--", *command)
    assert (status, read_saved("run.lanes").names("kernel")) == (0, {"k": 1})
    assert ("CUPTI stays attached" in errors, "--bare-pauses detaches it" in errors) == (not bare, not bare)


@pytest.mark.parametrize(
    ("code", "duration"),
    [("nvtx.mark('no CUDA'); time.sleep(1.5)", "1s"), ("gpu.start(); gpu.launch('k')", "1h")],
)
def test_no_cost_is_claimed_for_a_program_without_cuda_or_one_that_has_ended(record, code, duration):
    assert "CUPTI stays attached" not in record(code, "--duration", duration).warnings


def test_children_that_are_forked_as_cupti_detaches_can_take_locks_and_load_libraries(record_bare, native):
    large = native("large_variables.cc", "large_variables.so")
    run = record_bare(f"""
        gpu.ctypes.CDLL("{large}")
        gpu.start(); gpu.launch("a"); gpu.pause(); children = []
        while not gpu.detached():
            if not (child := os.fork()):
                signal.alarm(20)
                gpu.driver.standin_load_module(0)
                import _sqlite3
                os._exit(0)
            children.append(child); time.sleep(0.02)
        assert not any(os.waitpid(child, 0)[1] for child in children)
    """)
    assert run.names("kernel") == {"a": 1}


def test_a_bare_pause_counts_once_however_many_processes_it_has(bursts, script):
    other = script(
        "gpu.start(); print(flush=True); gpu.call_while(gpu.detached, 60); time.sleep(0.2)", "other.py"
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


def test_a_failed_exec_in_a_bare_pause_does_not_break_the_next(bursts):
    run = bursts(
        """
        try:
            os.execv("/nowhere", ["nothing"])
        except OSError:
            burst("a")
        gpu.await_detached()
        """,
    )
    assert run.names("kernel") == {"a": 1}


@pytest.mark.parametrize("ending", ["sys.exit()", "os._exit(0)"])
def test_a_program_that_ends_in_a_bare_pause_does_not_attach_cupti(bursts, ending):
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
            gpu.await_detached()
            allocate(7000)
        """,
    )
    assert run.counter("Change in allocated memory") == [0, 5, 25, 0, -1000, -999]
    assert "Allocated memory" not in [lane.name for lane in run.lanes("counter")]


def test_a_stream_keeps_the_name_it_got_in_a_bare_pause(record, native_target):
    run = record([native_target, "bursts", "2"], "--capture-range", "burst", "--bare-pauses")
    assert ["first" in lane.label for lane in run.lanes("stream")] == [True, False]
    # XLA's name for a GPU does not replace its model.
    (gpu,) = (lane for lane in run.lanes("gpu") if "xla_device" in lane.attrs)
    assert gpu.name == gpu.attrs["model"]


@pytest.mark.parametrize("bare", [False, True])
def test_an_older_host_is_sent_bare_pauses_only_when_they_are_wanted(bare):
    sent = Options(bare_pauses=bare).to_dict()
    assert ("bare_pauses" in sent, Options.from_dict(sent).bare_pauses) == (bare, bare)


def test_bare_pauses_are_refused_with_a_capture_range_that_needs_cupti(cli):
    status, _, errors = cli("record", "--bare-pauses", "--capture-range", "cudaProfilerApi", "--", "true")
    assert status == 2 and "bare pause" in errors
