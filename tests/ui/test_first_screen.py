"""What the window shows of a trace before any click."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from PySide6.QtCore import QPoint
from PySide6.QtGui import QFontMetrics, QTextDocumentFragment

from lanescope.formats.lanes import lanes_file
from lanescope.model.kinds import Kind
from lanescope.ui.lanes.tree import NodeType
from lanescope.ui.timeline.gutter import shortened_name
from sketch import Sketch

FINETUNE = Path(__file__).parents[1] / "fixtures" / "everyday" / "finetune.lanes"
MS = 1_000_000


def opened(new_user, sketch, folder):
    lanes_file.write(sketch.finish(), folder / "run.lanes")
    user = new_user().open(folder / "run.lanes")
    user.press("Home")
    user.canvas.repaint()
    return user.settle()


def gpu_labels(user):
    (labels,) = user.canvas.notes.labels.values()
    return sorted(labels, key=lambda label: label.start_ns)


def test_finetune_opens_on_its_causes_and_lines_and_a_click_leads_to_one(new_user, tmp_path):
    user = new_user()
    user.window.resize(1280, 720)
    user.window.docks.reset()
    window, state = user.open(Path(shutil.copy(FINETUNE, tmp_path))).window, user.state
    verdict = QTextDocumentFragment.fromHtml(window.verdict.text()).toPlainText()
    assert "reading values back at finetune.py:27" in verdict
    assert window.docks["Source"].is_showing and state.line.line == 27
    assert ((state.steps.start >= state.view[0]) & (state.steps.end <= state.view[1])).sum() == 3
    assert 0.2 < window.docks["Findings"].height() / window.height() < 0.36
    places = {(label.state, label.place) for label in gpu_labels(user)}
    # The loader, and the forward and backward passes.
    assert {("idle", "finetune.py:33"), ("busy", "finetune.py:38"), ("busy", "finetune.py:39")} <= places

    table = window.docks["Findings"].panel.table
    row = user.column(table, "Where").index("finetune.py:33")
    user.click_row(table, row)
    assert (state.finding.cause, state.line.line) == ("data-loading", 33)


def test_a_cause_that_comes_only_in_some_steps_is_brought_on_screen(new_user, tmp_path):
    user = new_user().open(Path(shutil.copy(FINETUNE.with_name("ragged.lanes"), tmp_path)))
    user.canvas.repaint()
    assert "Compilation" in [label.title for label in gpu_labels(user.settle())]


def test_steps_that_are_typical_only_in_their_sum_are_passed_over(new_user, tmp_path):
    sketch, start = Sketch(), 0
    for step, length in enumerate([100, 100, 130, 70, 100, 130, 70, 99, 102, 100, 130, 70, 99]):
        end = start + length * MS
        sketch.range(f"ProfilerStep#{step}", start, end)
        sketch.kernel("add", start + 200, end, key=sketch.call("cudaLaunchKernel", start, start + 100))
        start = end
    assert opened(new_user, sketch, tmp_path).state.typical_view == (700 * MS, 1001 * MS)


def test_the_largest_kernels_lead_to_their_bars(user):
    table = user.panel("Event").kernels.table
    assert user.column(table, "Share") == ["54.5%", "36.4%", "9.1%"]
    user.click_row(table, 1)
    assert user.selected == "relu" and not table.isVisible()


def test_busy_stretches_are_named_by_their_work_and_the_line_that_tells_them_apart(new_user, tmp_path):
    sketch, loop = Sketch(), "<module> train.py:30 > main train.py"
    for at in range(100):
        stack = f"{loop}:{20 if at < 40 else 21} > layer model.py:{at % 7 + 1}"
        name = "volta_sgemm_128x64_nn" if at < 40 else "first" if at % 4 else "second"
        key = sketch.call("cudaLaunchKernel", at * 1000, at * 1000 + 500, stack=stack)
        sketch.kernel(name, (at + 1) * MS, (at + 2) * MS, key=key)
    first, second = (
        label for label in gpu_labels(opened(new_user, sketch, tmp_path)) if label.state == "busy"
    )
    assert (first.start_ns, first.end_ns, first.place) == (
        MS,
        41 * MS,
        "train.py:20",
    ) and "sgemm" in first.title
    assert second[:5] == (41 * MS, 101 * MS, "busy", "first 75%", "train.py:21")


def test_a_gpu_that_is_mostly_idle_looks_so(new_user, tmp_path):
    sketch = Sketch()
    start, name = np.arange(20_000) * 10_000, sketch.builder.name("k")
    sketch.builder.add(kind=Kind.KERNEL, lane=sketch.stream(), name=name, start=start, end=start + 1000)
    user = opened(new_user, sketch, tmp_path)
    band, image = user.state.layout.bands[0], user.canvas.grab().toImage()
    top = user.canvas.placement.top_of(band)
    column = [image.pixelColor(400, y) for y in range(top, top + band.shape.plot)]
    blue = sum(pixel.blue() - pixel.red() > 60 for pixel in column)
    assert blue / band.shape.plot == pytest.approx(0.1, abs=0.03)
    assert user.hover(user.label("GPU 0"))["Busy"].startswith("10.0%")


def test_ranks_open_as_one_row_each_that_fill_the_height(new_user, tmp_path):
    builder = None
    for rank, busy_ms in enumerate((9, 9, 3)):
        sketch = Sketch(f"node{rank}", builder)
        builder = sketch.builder
        sketch.range("all", 0, 10 * MS)
        sketch.kernel("k", 0, busy_ms * MS)
    user = opened(new_user, sketch, tmp_path)
    assert user.labels() == ["node0", "node1", "node2"]
    assert user.state.layout.height > 0.85 * user.canvas.height()
    user.state.set_view(0, 10 * MS)
    shares = [user.hover(user.label(name) + QPoint(500, 0))["Compute"] for name in user.labels()]
    assert shares == ["90% of this view", "90% of this view", "30% of this view"]


@pytest.mark.parametrize(("start_ns", "length_ns"), [(13 * MS, MS), (950 * MS, 1000)])
def test_streams_that_only_start_up_or_barely_work_share_one_lane(new_user, tmp_path, start_ns, length_ns):
    sketch = Sketch()
    for stream in (13, 29):
        sketch.copy("Memcpy HtoD", start_ns, start_ns + length_ns, 100, stream=stream)
    for at in range(900, 1000):
        sketch.kernel("k", at * MS, (at + 1) * MS)
    assert opened(new_user, sketch, tmp_path).labels()[1:3] == ["Stream 7 (COMPUTE)", "2 quiet streams"]


def test_a_panel_is_enlarged_and_gets_its_old_place_back(user):
    docks = user.window.docks
    before = docks["Findings"].geometry()
    user.press("M")
    assert docks["Findings"].width() == user.window.width() and not docks["Event"].is_showing
    assert docks["Findings"].height() > 2 * before.height()
    user.press("Ctrl+2")
    user.press("M")
    assert docks["Statistics"].geometry() == before and docks["Event"].is_showing


def test_the_profilers_overhead_is_one_folded_lane(new_user, tmp_path):
    sketch = Sketch()
    sketch.kernel("k", 0, MS, key=sketch.call("cudaLaunchKernel", 0, 1000))
    for tid in (1, 2, 3):
        sketch.event(Kind.OVERHEAD, sketch.thread(tid), f"flush {tid}", tid * 200_000, tid * 200_000 + 90_000)
    user = opened(new_user, sketch, tmp_path)
    assert user.labels()[-3:] == ["app [100]", "Thread 1", "Profiler overhead"]
    assert len({user.point(f"flush {tid}").y() for tid in (1, 2, 3)}) == 1
    assert user.hover(user.point("flush 2"))["title"] == "flush 2"


def test_a_process_that_holds_only_overhead_leaves_no_empty_group(new_user, tmp_path):
    sketch = Sketch()
    sketch.kernel("k", 0, MS, key=sketch.call("cudaLaunchKernel", 0, 1000))
    profiler = sketch.lanes.thread(sketch.lanes.process(sketch.host, -1, "Profiler"), 0, "")
    sketch.event(Kind.OVERHEAD, profiler, "flush", 200_000, 300_000)
    user = opened(new_user, sketch, tmp_path)
    assert user.labels()[-3:] == ["app [100]", "Thread 1", "Profiler overhead"]
    assert user.hover(user.point("flush"))["title"] == "flush"


def test_a_gpu_that_only_copies_gets_one_line_for_each_stream(new_user, tmp_path):
    sketch = Sketch()
    sketch.range("step", 0, MS)
    sketch.copy("Memcpy HtoD", 1000, MS, 100, key=sketch.call("cudaMemcpyAsync", 100, 200))
    sketch.kernel("k", 1000, MS, gpu=1, key=sketch.call("cudaLaunchKernel", 300, 400))
    bands = opened(new_user, sketch, tmp_path).state.layout.bands
    assert [len(band.shape.strips) for band in bands if band.node.label.startswith("Stream")] == [1, 2]


@pytest.mark.parametrize(("depth", "shown"), [(4, 4), (5, 2)])
def test_deep_ranges_leave_room_for_the_stack_chart(new_user, tmp_path, depth, shown):
    sketch = Sketch()
    for level in range(depth):
        sketch.range(f"level {level}", level, MS - level)
    sketch.sample(" > ".join(f"f{level} train.py:{level + 1}" for level in range(5)), 0, MS)
    shape = opened(new_user, sketch, tmp_path).state.layout.bands[-1].shape
    assert (len(shape.strips), shape.capped_rows, shape.chart.rows) == (shown, depth - shown, 5)


def test_a_trace_without_stacks_does_not_open_on_an_empty_source(new_user, small, tmp_path):
    user = new_user().open(Path(shutil.copy(FINETUNE, tmp_path)))
    assert user.window.docks["Source"].is_showing
    assert user.open(small).window.docks["Event"].is_showing


def test_the_findings_line_is_shown_whole(new_user, tmp_path):
    user = new_user().open(Path(shutil.copy(FINETUNE, tmp_path)))
    table = user.window.docks["Source"].panel.table
    row = table.currentIndex().row()
    lines = user.cells(table)[row][2].split("\n")
    whole = "return sum(p.grad.norm().item() ** 2 for p in model.parameters()) ** 0.5"
    assert "".join("".join(lines).split()) == whole.replace(" ", "")
    assert max(map(QFontMetrics(table.rows.font).horizontalAdvance, lines)) < table.columnWidth(2)
    assert table.rowHeight(row) > table.rowHeight(row - 1)
    user.click_row(table, row - 2)
    assert table.rowHeight(row) == table.rowHeight(row + 1)


def test_a_fix_that_gains_nothing_alone_has_its_cost_beside_it(new_user, tmp_path):
    user = new_user().open(Path(shutil.copy(FINETUNE.with_name("vision.lanes"), tmp_path)))
    rows = user.cells(user.window.docks["Findings"].panel.table)
    assert rows[1] == ["2. Checkpoints", "vision.py:30", "10.4 ms", "0 ns"]
    table = user.window.docks["Findings"].panel.table
    wanted = sum(table.fontMetrics().horizontalAdvance(text) + 14 for text in table.rows.headings[2:])
    table.setFixedWidth(wanted + 240)
    user.settle()
    assert table.horizontalHeader().length() <= table.viewport().width()


def test_with_no_gpu_work_the_ranges_stand_in_for_the_findings(new_user, small, tmp_path):
    sketch = Sketch()
    sketch.range("parse", 0, MS)
    user = opened(new_user, sketch, tmp_path)
    docks = user.window.docks
    assert docks["Statistics"].is_showing and user.column(docks["Statistics"].panel.table, "Name") == [
        "parse"
    ]
    user.open(small)
    assert docks["Findings"].is_showing


def test_a_gpu_is_not_called_idle_outside_its_own_recording(new_user, tmp_path):
    early = Sketch("early")
    late = Sketch("late", early.builder)
    early.kernel("k", 0, 6 * MS)
    late.kernel("k", 8 * MS, 10 * MS)
    for sketch, file in ((early, "early.json"), (late, "late.json")):
        sketch.builder.lanes[sketch.host].attrs["file"] = file
    labels = opened(new_user, late, tmp_path).canvas.notes.labels.values()
    assert [[label[:3] for label in own if label.state != "busy"] for own in labels] == [
        [(6 * MS, 10 * MS, "unrecorded")],
        [(0, 8 * MS, "unrecorded")],
    ]


@pytest.mark.parametrize(
    ("node_type", "label", "short"),
    [
        (NodeType.GPU, "GPU 0: NVIDIA H100 80GB HBM3", "GPU 0: H100 80GB HBM3"),
        (NodeType.GPU, "GPU 0: NVIDIA GeForce RTX 4090", "GPU 0: RTX 4090"),
        (NodeType.GPU, "GPU 0: llvmpipe (LLVM 15.0.6, 256 bits)", "GPU 0: llvmpipe"),
        (NodeType.PROCESS, "python3.12 train.py [7]", "train.py [7]"),
        (NodeType.EVENTS, "Thread-1 (_pin_memory_loop) [9]", "_pin_memory_loop [9]"),
        (NodeType.EVENTS, "thread 2910249 (pt_main_thread)", "2910249 (pt_main_thread)"),
    ],
)
def test_a_long_lane_name_keeps_what_tells_it_apart(qapp, node_type, label, short):
    metrics = QFontMetrics(qapp.font())
    assert shortened_name(metrics, label, node_type, metrics.horizontalAdvance(label)) == label
    assert shortened_name(metrics, label, node_type, metrics.horizontalAdvance(short)) == short
