"""Workers, crashes, bad disks and damaged spools."""

import random
import shutil
import signal
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
import pytest

from lanescope.formats import spool
from lanescope.support.errors import LanescopeError
from lanescope_capture.launch.options import Options
from lanescope_capture.launch.session import Session
from lanescope_capture.spool import rows
from lanescope_capture.spool.layout import Type
from recorder_support import Recorded, read_spool, running


def kept_spool(command):
    with Session(command, Path("run.lanes"), Options(), force=False) as session:
        session.record()
    return session.spool


def test_every_kind_of_worker_gets_its_lanes_and_all_its_records(record, script):
    script("gpu.start(); gpu.launch(sys.argv[1]); nvtx.mark(sys.argv[1])", "child.py")
    run = record("""
        import multiprocessing, subprocess
        def work(name):
            gpu.start(); gpu.launch(name); nvtx.mark(name)
        if __name__ == "__main__":
            nvtx.push_range("parent")
            for method in ("fork", "spawn"):
                worker = multiprocessing.get_context(method).Process(target=work, args=[method])
                worker.start(); worker.join()
            subprocess.run(f"{sys.executable} child.py shell; true", shell=True)
            work("before exec")
            if not os.fork():
                nvtx.mark("forked after CUDA"); nvtx.pop_range(); os._exit(0)
            os.wait()
            try:
                os.execv("/no/such/program", ["x"])
            except OSError:
                gpu.launch("after a failed exec")
            nvtx.pop_range()
            os.execv(sys.executable, [sys.executable, "child.py", "after exec"])
    """)
    names = Counter(["fork", "spawn", "shell", "before exec", "after exec"])
    assert run.names("kernel") == names + Counter(["after a failed exec"])
    assert run.names("mark") == names + Counter(["forked after CUDA"])
    # The sixth is multiprocessing's resource tracker.
    assert (len(run.lanes("process")), run.names("range"), run.warnings) == (6, {"parent": 1}, "")
    assert len({kernel["launched_by"] for kernel in run.events("kernel")} - {None}) == 6


@pytest.mark.parametrize("cause", [signal.SIGKILL, signal.SIGSEGV])
def test_a_crash_keeps_earlier_work_and_says_how_far(record, cause):
    code = f"gpu.start(); gpu.launch('k'); time.sleep(0.6); nvtx.mark('last'); os.kill(os.getpid(), {cause})"
    run = record(code, status=128 + cause)
    assert (run.count("kernel"), run.count("mark")) == (1, 1)
    assert f"{cause.name} (status {128 + cause})" in run.warnings and "complete up to" in run.warnings


def test_200_kills_at_random_moments(script, native_target):
    folder = kept_spool(
        script(f"""
            import random, subprocess
            from concurrent.futures import ThreadPoolExecutor
            def kill_one(seed):
                with subprocess.Popen([{native_target!r}, "tick"], stdout=subprocess.PIPE) as child:
                    if seed % 8:  # The others may die while the recorder starts.
                        child.stdout.peek()
                    time.sleep(random.Random(seed).uniform(0, 0.4 if seed % 8 else 0.05))
                    child.kill()
                    return f"{{child.pid}} {{len(child.stdout.read())}}\\n"
            open("ticks", "w").writelines(ThreadPoolExecutor(12).map(kill_one, range(200)))
        """)
    )
    run, found = read_spool(folder), defaultdict(list)
    events = run.events(["kernel", "mark"])
    for event, lane in zip(events, run.trace.lanes_of(np.array([it["id"] for it in events])), strict=True):
        owner = run.trace.lanes[lane].process or run.trace.lanes[lane].parent
        found[run.trace.lanes[owner].number, event["kind"]].append(event)
    promised = 0
    for pid, ticks in np.loadtxt("ticks", int).tolist():
        marks, kernels = found[pid, "mark"], found[pid, "kernel"]
        assert len(marks) in (ticks, ticks + 1)
        assert [round(kernel["duration_ns"], -3) for kernel in kernels] == list(
            range(1000, 1000 * len(kernels) + 1, 1000)
        )
        for status in folder.glob(f"{pid}-*/status"):
            complete_ns = rows.of_type(rows.whole_rows(status), rows.Type.PROGRESS)["start"].max(initial=0)
            # A kernel has ended within a millisecond of the mark after it.
            due = sum(run.trace.origin_unix_ns + mark["start_ns"] + 10**6 < complete_ns for mark in marks[1:])
            assert len(kernels) >= due
            promised += due
    assert promised > 200 and "killed, crashed" in run.warnings
    shutil.rmtree(folder)


def test_the_spool_outlives_lanescope_and_the_target_runs_on(script, cli):
    code = "gpu.start(); gpu.launch('before'); print(flush=True); input(); gpu.launch('after'); print('fine')"
    with running("--", *script(code)) as process:
        process.stdout.readline()
        process.kill()
        assert process.communicate("\n")[0] == "fine\n"
    assert "unfinished recording" in cli("record", "-o", "run.lanes", "--", "true")[2]
    for path in ("run.lanes", "run.lanes.spool"):
        run = read_spool(path)
        assert run.names("kernel") == {"before": 1, "after": 1}
        assert "recovered from its spool" in run.warnings


def damage(path, chance):
    data = bytearray(path.read_bytes())
    at = chance.randrange(len(data.rstrip(b"\0")))
    match chance.choice(["cut", "flip", "flip", "zero", "scramble", "delete"]):
        case "cut":
            del data[at:]
        case "flip":
            data[at] ^= 1 << chance.randrange(8)
        case "zero":
            data[at : at + 512] = bytes(len(data[at : at + 512]))
        case "scramble":
            data[at : at + 100] = chance.randbytes(len(data[at : at + 100]))
        case "delete":
            return path.unlink()
    path.write_bytes(data)


def test_a_damaged_spool_never_gives_a_silently_wrong_event(script, native_target):
    folder = kept_spool([native_target, "storm", "2", "40"])

    def contents():
        run = Recorded(spool.read_folder(folder, live=False))
        events = [event for event in run.events() if not run.args(event).get("unfinished")]
        return run, [
            (it["kind"], it["name"], run.trace.origin_unix_ns + it["start_ns"], it["duration_ns"])
            for it in events
        ]

    _, whole = contents()
    files = [path for path in sorted(folder.rglob("*")) if path.is_file() and any(path.read_bytes())]
    for seed in range(80):
        chance = random.Random(seed)
        path = chance.choice(files)
        original = path.read_bytes()
        damage(path, chance)
        try:
            run, events = contents()
        except LanescopeError as error:
            pytest.fail(f"{seed}: {error}")
        assert events == whole or "damaged" in run.warnings or "cut short" in run.warnings, (seed, path)
        for kind, name, start_ns, duration_ns in set(events) - set(whole):
            # Lost clock readings move times a little.
            assert any(
                kind == it[0]
                and name in (it[1], "(name lost)")
                and abs(start_ns - it[2]) < 10**5
                and abs(duration_ns - it[3]) < 100
                for it in whole
            ), (seed, path)
        path.write_bytes(original)


FLOOD = "nvtx.mark('first')\n{}\nfor _ in range(49_999): nvtx.mark('m')"


def assert_all_counted(run, cause):
    assert f"Dropped {50_000 - run.count('mark'):,} records" in run.warnings and cause in run.warnings
    assert "damaged" not in run.warnings


def test_a_spool_that_cannot_grow_drops_and_counts(record):
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))"
    assert_all_counted(record(FLOOD.format(limit)), "could not grow")


def test_a_slow_disk_drops_and_counts(record, script, native):
    slow = f"LD_PRELOAD={native('slow_disk.cc', 'slow_disk.so')}"
    assert_all_counted(record(["env", slow, *script(FLOOD.format(""))]), "too slow")


def test_long_names_are_whole_up_to_the_limit_and_then_cut_with_a_warning(record, native):
    run = record([native("long_names.c", "long_names")])
    assert list(run.names("mark")) == ["n" * 32_768, "é" * 5000, "w" * 32_768]
    assert "The recorder cut 2 names" in run.warnings


@pytest.mark.parametrize("stamp", [2**62 + 2**61, -(2**62)])
def test_one_wild_time_does_not_cost_the_recording(script, native, stamp):
    folder = kept_spool([str(native("long_names.c", "long_names"))])
    (path,) = folder.glob("*/cpu.0")
    window = rows.load(path).copy()
    at = (window["type"] == Type.MARK).argmax()
    window["start"][at] = stamp
    window["check"][at] = rows.checksums(window)[at]
    path.write_bytes(window.tobytes())
    run = Recorded(spool.read_folder(folder, live=False))
    assert run.count("mark") == 2
    assert "Left out 1 event stamped years from the others" in run.warnings
