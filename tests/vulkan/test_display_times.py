"""Display times, from the stand-in layer's display. programs/standin_display.h says how it behaves."""

import json
import os
import shutil
import subprocess
from itertools import pairwise

import pytest

import lanescope
import vulkan_support
from recorder_support import read_saved
from vulkan_support import faults

pytestmark = pytest.mark.usefixtures("display")

REFRESH_NS, CLOCK_ERROR_NS = 2_000_000, 100_000
MAILBOX, IMMEDIATE = ("--present_mode", 1), ("--present_mode", 0)


@pytest.fixture(scope="session")
def own_timing(tmp_path_factory):
    program = tmp_path_factory.mktemp("own_timing") / "own_timing"
    return vulkan_support.build("own_timing.cc", program, "-lvulkan", "-lxcb")


def vkcube(count, *options):
    if not shutil.which("vkcube"):
        pytest.skip("vkcube is not installed (vulkan-tools)")
    return "vkcube", "--c", count, "--width", 32, "--height", 32, *options


def lines(printed, word):
    return [tuple(map(int, it.split()[1:])) for it in printed.splitlines() if it.startswith(f"{word} ")]


def true_times(run):
    """By the number of its present, when each image with a result was shown, on the trace's clock."""
    clock = run.trace.meta["host_clock"]
    offset = clock["realtime_ns"][0] - clock["monotonic_raw_ns"][0] - run.trace.origin_unix_ns
    return {number: time + offset for number, time in lines(run.printed, "shown")[:-2] if time}


def check_times(run, shown):
    """Gives the rows of the frames report by the number of the present that ends each."""
    on_screen = run.events(["range", "mark"], "On screen")
    assert [it["start_ns"] for it in on_screen] == pytest.approx(list(shown.values()), abs=CLOCK_ERROR_NS)
    assert {it["lane"] for it in on_screen} == {"Swap chain 1"}
    frames = dict(enumerate(lanescope.Trace(run.trace).stats("frames").to_pylist(), 2))
    presents = dict(enumerate(run.events("present"), 1))
    latency = {number: shown[number] - presents[number]["start_ns"] for number in frames if number in shown}
    assert column(frames, "display_latency_ns") == pytest.approx(latency, abs=CLOCK_ERROR_NS)
    return frames


def column(frames, name):
    return {number: frame[name] for number, frame in frames.items() if frame[name] is not None}


def ticks(run):
    return [it["start_ns"] for it in run.events("mark", "VSync")]


def test_each_image_is_on_screen_until_the_next_and_replaced_ones_are_dropped(record, standin):
    standin("display")
    run = record(*vkcube(30, *MAILBOX))
    shown = true_times(run)
    frames = check_times(run, shown)
    assert run.warnings == "" and len(shown) == 24
    assert column(frames, "dropped") == {number: number % 7 == 0 for number in range(2, 29)}
    lengths = {number: end - start for (number, start), (_, end) in pairwise(shown.items()) if number > 1}
    assert column(frames, "displayed_ns") == pytest.approx(lengths, abs=CLOCK_ERROR_NS)
    assert len(column(frames, "cpu_ns")) == len(column(frames, "gpu_busy_ns")) == 29

    # A busy machine can keep an image up for too long to count the cycles.
    between = [range(a, b, REFRESH_NS) for a, b in pairwise(shown.values())]
    expected = [tick for cycles in between for tick in (cycles if len(cycles) <= 100 else cycles[:1])]
    assert ticks(run) == pytest.approx([*expected, shown[27]], abs=CLOCK_ERROR_NS)


def test_an_image_with_no_time_in_a_fifo_leaves_the_one_before_without_an_end(record, standin):
    standin("display")
    run = record(*vkcube(12))
    frames = check_times(run, true_times(run))
    assert list(column(frames, "displayed_ns")) == [2, 3, 4, 5, 8, 9]
    assert column(frames, "dropped") == dict.fromkeys([2, 3, 4, 5, 6, 8, 9, 10], False)
    assert run.warnings.startswith("No display time for 1 present of vkcube")


def test_times_go_on_with_a_new_swap_chain_after_a_failed_present(record, standin):
    standin("display resized")
    run = record(*vkcube(18, *MAILBOX))
    # The ninth's result was not ready when its swap chain was destroyed.
    shown = [time for number, time in true_times(run).items() if number != 9]
    found = run.events(["range", "mark"], "On screen")
    assert [it["start_ns"] for it in found] == pytest.approx(shown, abs=CLOCK_ERROR_NS)
    assert [it["kind"] for it in found[:8]] == ["range"] * 6 + ["mark", "range"] and run.warnings == ""


def test_many_results_at_once_stay_with_their_presents(record, standin):
    standin("display burst")
    run = record(*vkcube(82, *MAILBOX))
    check_times(run, true_times(run))


def test_the_drivers_counts_lead_no_further_than_the_layers_arrays(record, standin):
    standin("display inflated")
    run = record(*vkcube(12, *MAILBOX))
    check_times(run, true_times(run))
    assert run.warnings.startswith("No display time for 1 present of vkcube")


def test_a_full_queue_of_results_costs_the_program_only_one_swap_chain(record, standin):
    standin("display cramped")
    run = record(*vkcube(12, *MAILBOX))
    assert len(run.events("api", "vkCreateSwapchainKHR")) == 2 and len(lines(run.printed, "shown")) == 1
    assert run.count("present") == len(run.events("api", "vkQueuePresentKHR")) - 1
    assert "the driver gave none" in run.warnings


def test_a_variable_rate_has_ticks_only_where_an_image_appears(record, standin):
    standin("display variable")
    run = record(*vkcube(12, *MAILBOX))
    assert ticks(run) == pytest.approx(list(true_times(run).values()), abs=CLOCK_ERROR_NS)


def test_a_mode_that_tears_has_no_ticks(record, standin):
    standin("display")
    run = record(*vkcube(12, *IMMEDIATE))
    check_times(run, true_times(run))
    assert ticks(run) == []


@pytest.mark.parametrize(
    ("words", "presents", "warning"),
    [
        ("", 8, ""),
        ("display dequeued", 8, ""),
        ("display wild", 8, "No display time for 6 presents of vkcube"),
        ("display refusing", 8, ""),
        # The driver's queue of 256 results fills up, and no present may fail for it.
        ("display silent", 300, "No display time for 300 presents of vkcube"),
    ],
)
def test_no_time_is_invented(record, standin, words, presents, warning):
    standin(words)
    run = record(*vkcube(presents, *MAILBOX))
    assert (run.count("present"), run.count("range"), run.count("mark")) == (presents, 0, 0)
    assert not len(run.trace.tables["displays"]) and run.warnings.partition(" [")[0] == warning


def test_the_driver_need_not_be_asked(cli, standin):
    standin("display")
    assert cli("record", "--no-display-times", "--", *map(str, vkcube(8)))[0] == 0
    run = read_saved("run.lanes")
    assert (run.count("present"), len(run.trace.tables["displays"]), run.warnings) == (8, 0, "")


@pytest.mark.parametrize("how", ["ordered", "unordered"])
def test_a_program_that_times_its_presents_keeps_its_results(record, standin, own_timing, how):
    standin("display")
    run = record(own_timing, how)
    check_times(run, true_times(run))
    hour_ns = 3600 * 10**9
    given = [
        (number * (how == "unordered"), time and time + (7 if number < 20 else 8) * hour_ns)
        for number, time in lines(run.printed, "shown")[:-2]
    ]
    got = lines(run.printed, "got")
    assert (sorted(got) if how == "unordered" else got) == given and len(given) == 28


def test_a_result_that_never_comes_holds_up_no_later_one(record, standin, own_timing):
    standin("display forgetful")
    run = record(own_timing, "numbered")
    check_times(run, true_times(run))
    assert run.warnings.startswith("No display time for 5 presents")  # With every seventh.


def test_results_without_ids_are_not_matched_once_one_may_be_lost(record, standin, own_timing):
    standin("display")
    run = record(own_timing, "partial")
    check_times(run, {number: time for number, time in true_times(run).items() if number <= 3})
    assert run.warnings.startswith("No display time for 27 presents")


@pytest.mark.parametrize(("how", "results"), [("unmatched", 28), ("google", 0)])
def test_a_program_whose_results_cannot_be_read_is_left_alone(record, standin, own_timing, how, results):
    standin("display")
    run = record(own_timing, how)
    assert len(lines(run.printed, "got")) == results and not len(run.trace.tables["displays"])
    assert "No display time for 30 presents" in run.warnings and "timing itself" in run.warnings


def test_the_validation_layers_find_nothing(record, validation, standin, monkeypatch):
    standin("display")
    folder = vulkan_support.SHARED / "explicit_layer.d"
    monkeypatch.setenv("VK_LAYER_PATH", f"{folder}:{os.environ['VK_LAYER_PATH']}")
    monkeypatch.setenv("VK_INSTANCE_LAYERS", "VK_LAYER_KHRONOS_validation:VK_LAYER_TEST_standin")
    command = list(map(str, vkcube(30, *MAILBOX)))
    run = record(*command)
    assert faults(run.printed) <= faults(subprocess.check_output(command, text=True))
    version = json.loads((folder / "VkLayer_khronos_validation.json").read_text())["layer"]["api_version"]
    if int(version.split(".")[2]) >= 335:
        check_times(run, true_times(run))
    else:
        assert "validation layers before 1.4.335" in run.warnings and not lines(run.printed, "shown")
