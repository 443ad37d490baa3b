"""What is known while CUPTI holds its buffers back for a kernel that runs long, or for ever."""

import signal

from recorder_support import eventually, read_saved, read_spool, running

STALLS = """
    gpu.start()
    for _ in range(50):
        gpu.launch("before")
    gpu.launch("long", ns=-1); gpu.launch("queued", ns=-1)
    {more}
    print("ready", flush=True)
    input()
    gpu.cupti.standin_finish()
    gpu.launch("after")
"""
LISTED = {"Unfinished: long": 1, "Unfinished: queued": 1}


def once_listed(process):
    process.stdout.readline()
    eventually(lambda: read_spool("run.lanes").count("mark") == len(LISTED))
    return read_spool("run.lanes")


def test_a_long_kernel_is_listed_while_it_runs_and_timed_when_it_ends(script):
    with running("--", *script(STALLS.format(more=""))) as process:
        live = once_listed(process)
        process.communicate("\n")
    assert (live.names("kernel"), live.names("mark")) == ({"before": 50}, LISTED)
    run = read_saved("run.lanes")
    assert run.names("kernel") == {"before": 50, "long": 1, "queued": 1, "after": 1}
    assert run.events("kernel", "long")[0]["duration_ns"] > 400_000_000
    assert (run.count("mark"), run.warnings) == (0, "")


def test_a_hung_job_that_is_killed_keeps_what_finished_and_what_did_not(script):
    with running("--", *script(STALLS.format(more=""))) as process:
        once_listed(process)
        process.send_signal(signal.SIGTERM)
        process.wait()
    run = read_saved("run.lanes")
    assert (run.names("kernel"), run.names("mark")) == ({"before": 50}, LISTED)


def test_work_behind_it_on_another_stream_is_not_called_unfinished(script):
    with running("--", *script(STALLS.format(more="gpu.launch('elsewhere', stream=8)"))) as process:
        assert once_listed(process).names("mark") == LISTED
        eventually(lambda: read_spool("run.lanes").count("kernel", "elsewhere"))
        process.communicate("\n")
    run = read_saved("run.lanes")
    assert (run.names("kernel"), run.names("mark")) == ({"before": 50, "elsewhere": 1, "after": 1}, LISTED)


def test_a_persistent_kernel_does_not_use_up_the_buffers(record):
    run = record("""
        gpu.start(); gpu.launch("persistent", ns=-1)
        time.sleep(1)
        for _ in range(60):
            for _ in range(4000):
                gpu.launch("beside it", stream=8)
            time.sleep(0.03)
    """)
    assert (run.names("kernel"), run.names("mark")) == ({"beside it": 240_000}, {"Unfinished: persistent": 1})
    assert "Dropped" not in run.warnings
