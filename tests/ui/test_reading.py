"""Labels, colours and marks on the timeline, and the ways from one bar to another."""

from pathlib import Path

import pytest
from PySide6.QtCore import QPoint, QRect, Qt
from PySide6.QtGui import QGuiApplication

from formats.samples import naming, span, text_of
from lanescope.formats.lanes import lanes_file
from lanescope.model.kinds import Kind
from lanescope.model.relations import MAX_ARROWS
from lanescope.model.schema import UNRECORDED
from lanescope.model.table import Table
from lanescope.ui.dialogs.command_palette import CommandPalette
from lanescope.ui.timeline.bar_labels import fitted, shared_prefixes
from lanescope.ui.timeline.stack_chart import fitted_label
from sketch import Sketch, find

GEMM = "void blas::gemm<float, 128>(float const*, float*)"
MS = 1_000_000
ENGINE = "autograd::engine::evaluate_function: "
NEIGHBOURS = (
    "aten::item",
    "aten::mm",
    "cudaMalloc",
    "cudaStreamSynchronize",
    "cudaStreamQuery",
    "cudaStreamCreate",
    "step 11",
    "step 12",
)
NEIGHBOURS += (
    f"{ENGINE}AddBackward0",
    f"{ENGINE}ViewBackward0",
    "sgemm 256x128 nn",
    "sgemm 64x64 tn",
    "load_batch",
    "batch_norm_backward",
    "batch_norm_collect",
)


class Letters:
    """Font metrics in which each letter is 1 wide."""

    horizontalAdvance = len

    def elidedText(self, text, _, width):
        return text if len(text) <= width else text[: width - 1] + "…"


def opened(new_user, sketch, folder):
    lanes_file.write(sketch.finish(), folder / "run.lanes")
    user = new_user().open(folder / "run.lanes")
    user.press("Home")
    return user


def pixel(user, point):
    return user.canvas.grab().toImage().pixel(point) & 0xFFFFFF


@pytest.mark.parametrize(
    ("label", "width", "shown"),
    [
        ("aten::item", 10, "aten::item"),
        ("aten::item", 6, "…item"),
        ("cudaStreamSynchronize", 19, "…StreamSynchronize"),
        ("cudaStreamSynchronize", 13, "…Synchronize"),
        ("cudaStreamSynchronize", 5, "Sync…"),
        (f"{ENGINE}ViewBackward0", 16, "…ViewBackward0"),
        ("step 12", 4, "…12"),
        ("sgemm 256x128 nn", 12, "…256x128 nn"),
        ("sgemm 256x128 nn", 10, "256x128 nn"),
        ("sgemm 256x128 nn", 7, "256x…nn"),
        ("sgemm 64x64 tn", 4, "…tn"),
        ("batch_norm_backward", 16, "batch_norm_back…"),
        ("batch_norm_backward", 10, "…backward"),
        ("batch_norm_collect", 6, "colle…"),
        ("$array.py:333 __getitem__", 14, "…__getitem__"),
        ("torch/_tensor.py(576): backward", 7, "backwa…"),
        ("load_batch", 6, "load_…"),
        ("load_batch", 3, ""),
    ],
)
def test_a_narrow_bar_drops_only_a_prefix_that_it_shares(label, width, shown):
    assert fitted(Letters(), label, shared_prefixes(NEIGHBOURS), width) == shown


@pytest.mark.parametrize(
    ("label", "width", "shown"),
    [
        ("Tensor.backward", 15, "Tensor.backward"),
        ("Tensor.backward", 13, "Tensor.backw…"),
        ("Tensor.backward", 10, "…backward"),
        ("Texts.__getitem__ :21   return 1", 11, "__geti… :21"),
        ("finetune.py :48", 10, "finet… :48"),
    ],
)
def test_a_narrow_frame_names_its_method_rather_than_its_class(label, width, shown):
    assert fitted_label(Letters(), label, width) == shown


def test_ranges_in_the_default_colour_of_nvtx_are_coloured_by_name(new_user, tmp_path):
    sketch = Sketch()
    builder, colors = sketch.builder, {"forward": 0xFF0000FF, "backward": 0xFF0000FF, "chosen": 0xFFFF0000}
    for at, (name, argb) in enumerate(colors.items()):
        row = {"lane": sketch.thread(), "name": builder.name(name), "detail": builder.detail({}, color=argb)}
        builder.add(kind=Kind.RANGE, start=at * MS, end=(at + 1) * MS, **row)
    user = opened(new_user, sketch, tmp_path)
    forward, backward, chosen = (pixel(user, user.point(name)) for name in colors)
    assert forward != backward and {forward, backward} <= set(user.state.theme.ranges)
    assert chosen >> 16 > 2 * (chosen & 0xFF)


def test_an_older_capture_of_jax_shows_the_gpus_model(new_user):
    user = new_user().open(Path(__file__).parents[1] / "fixtures/everyday/ragged.lanes")
    assert "GPU 0: NVIDIA H200" in user.labels()


def test_a_pause_is_hatched_on_its_own_host_and_a_gap_is_not(new_user, tmp_path):
    paused = Sketch("paused")
    for sketch in (paused, Sketch("other", paused.builder)):
        for start in (0, 40 * MS, 99 * MS):
            sketch.range("work", start, start + MS)
    paused.builder.add_table(
        "unrecorded", Table.of(UNRECORDED, start=[45 * MS], end=[95 * MS], lane=paused.host)
    )
    user = opened(new_user, paused, tmp_path)
    image, geometry = user.canvas.grab().toImage(), user.canvas.placement

    def marks(host, time_ms):
        x, y = round(geometry.x_of(time_ms * MS)), user.label(host).y()
        return sum(image.pixelColor(x + dx, y).lightness() < 225 for dx in range(32))

    assert marks("paused", 52) >= 3 and marks("paused", 12) == marks("other", 52) == 0


def test_j_returns_to_the_kernel_of_a_graph_that_it_came_from(new_user, tmp_path):
    sketch = Sketch()
    key, last = sketch.call("cudaGraphLaunch", 0, 1000), MAX_ARROWS + 5
    for at in range(last + 1):
        sketch.kernel(f"node{at}", (at + 1) * MS, (at + 2) * MS, key=key)
    user = opened(new_user, sketch, tmp_path)
    for name in ("node7", f"node{last}"):
        user.state.select(find(user.state.trace, name))
        user.press("J")
        assert user.selected == "cudaGraphLaunch"
        user.press("J")
        assert user.selected == name


def test_a_range_is_tinted_and_leaves_the_rest_as_it_was(user):
    inside, outside = user.point(GEMM, 250_000) + QPoint(0, 9), user.point("softmax", 745_000) + QPoint(0, 9)
    before = pixel(user, inside), pixel(user, outside)
    user.state.set_range((200_000, 300_000))
    assert pixel(user, inside) != before[0] and pixel(user, outside) == before[1]


def test_a_tall_lane_keeps_its_name_while_it_scrolls(new_user, tmp_path):
    sketch = Sketch()
    for depth in range(60):
        sketch.range(f"level {depth}", depth * MS, (200 - depth) * MS)
    user = opened(new_user, sketch, tmp_path)
    user.move(user.label("Thread 1"))
    user.press("R")

    def name_at(top):
        return user.canvas.grab(QRect(0, top, user.canvas.gutter, 20)).toImage()

    before = name_at(user.label("Thread 1").y() - 10)
    user.wheel(QPoint(500, 100), -5)
    assert user.canvas.scrollbar.value() == 300 and name_at(user.canvas.placement.list_top) == before


def test_matches_are_marked_on_the_overview(user):
    user.type(user.window.search.field, "softmax")
    image = user.window.timeline.overview.grab().toImage()
    marked = [
        x / image.width()
        for x in range(image.width())
        if image.pixel(x, 2) & 0xFFFFFF == user.state.theme.match
    ]
    assert (marked[0], marked[-1]) == pytest.approx((0.70, 0.75), abs=0.005)


def test_arrow_keys_go_to_the_parent_the_child_and_the_neighbour(new_user, tmp_path):
    sketch = Sketch()
    for name, start, end in (("step", 0, 9), ("forward", 1, 4), ("backward", 5, 8), ("layer", 6, 7)):
        sketch.range(name, start * MS, end * MS)
    user, seen = opened(new_user, sketch, tmp_path), []
    user.click(user.point("step"))
    for key in ("Down", "Right", "Down", "Up", "Left", "Up", "Up"):
        user.press(key)
        seen.append(user.selected)
    assert seen == ["forward", "backward", "layer", "backward", "forward", "step", "step"]


def test_a_bars_menu_acts_on_that_bar(user):
    def choose(text):
        user.click(user.point(GEMM, 150_000), button=Qt.MouseButton.RightButton)
        user.choose_in_menu(text)

    choose("Copy Name")
    assert QGuiApplication.clipboard().text() == GEMM
    choose("Go to Launch")
    assert user.selected == "cudaLaunchKernel"
    choose("Find All of This Name")
    assert [user.state.trace.name_of(event) for event in user.state.highlights] == [GEMM]
    choose("Zoom to Event")
    assert user.state.view == pytest.approx((100_000, 400_000), abs=10_000)
    choose("Statistics of This Name")
    assert user.window.docks["Statistics"].is_showing


def test_the_palette_runs_a_command_by_some_of_its_words(user):
    user.press("Ctrl+K")
    user.type(user.window.findChild(CommandPalette).field, "dark")
    user.press("Return")
    assert user.window.settings.get("theme", "") == "dark"


def test_the_palette_finds_the_roofline_and_says_when_nothing_matches(user):
    user.press("Ctrl+K")
    palette = user.window.findChild(CommandPalette)
    user.type(palette.field, "roofz")
    user.press("Return")
    assert palette.list.topLevelItem(0).text(0) == "No command matches"
    user.press("Backspace")
    user.press("Return")
    assert user.window.docks["Statistics"].panel.report.currentText() == "Efficiency"


def test_a_lane_can_be_counted_as_a_device(new_user, tmp_path):
    events = [naming("process", "QPU 0", 2), span("main", 0, 100, None), span("solve", 10, 20, None, 2)]
    (path := tmp_path / "trace.json").write_bytes(text_of(events))
    user = new_user()
    user.open(path)
    user.click(user.label("QPU 0 [2]"), button=Qt.MouseButton.RightButton)
    user.choose_in_menu("Count as a Device")
    user.settle()
    assert user.state.trace.events.kind[find(user.state.trace, "solve")] == Kind.KERNEL
    assert "GPU 2: QPU 0" in user.labels()
