"""Names, filters, stacked bars and origins in the table panels."""

import json
import shutil
from pathlib import Path

import pytest

from lanescope.formats.lanes import lanes_file
from lanescope.ui.panels.plots import TimeAxis
from sketch import Sketch

MS = 1_000_000
SGEMM = "void cutlass::Kernel2<cutlass_80_simt_sgemm_256x128_8x4_nn_align1>(Params)"
MUL = "void at::native::vectorized_elementwise_kernel<4, at::native::MulFunctor<{}> >(int)"


@pytest.fixture
def training(new_user, tmp_path):
    """After 200 ms of start-up, 12 steps of 10 ms. Each ends with 4 ms in which the GPU is idle."""
    sketch = Sketch()
    sketch.kernel("init", MS // 10, MS, key=sketch.call("cudaLaunchKernel", 0, MS // 10))
    for step in range(12):
        begin = (200 + step * 10) * MS
        sketch.range(f"ProfilerStep#{step}", begin, begin + 10 * MS)
        sketch.range("aten::linear", begin, begin + 300)
        work = (
            (SGEMM, "aten::addmm", 9, 0, 3 * MS),
            (MUL.format("float"), "aten::mul", 10, 3 * MS, 5 * MS),
            (MUL.format("c10::Half"), "aten::mul_", 4, 5 * MS, 6 * MS),
        )
        for at, (name, operator, line, start, end) in enumerate(work):
            called = begin + 100 + at * 500
            sketch.range(operator, called - 10, called + 110)
            call = sketch.call("cudaLaunchKernel", called, called + 100, stack=f"main train.py:{line}")
            sketch.kernel(name, begin + 2000 + start, begin + 2000 + end, key=call)
    lanes_file.write(sketch.finish(), tmp_path / "training.lanes")
    return new_user().open(tmp_path / "training.lanes")


def test_a_name_from_statistics_filters_it_and_is_found_by_search(training):
    user, panel = training, training.panel("Statistics")
    names = ["sgemm 256x128 nn", "Mul (elementwise) [float]", "Mul (elementwise) [Half]"]
    assert user.column(panel.table, "Name") == [*names, "init"]
    user.type(panel.filter, "mul (")
    assert user.column(panel.table, "Name") == names[1:]
    assert user.column(panel.table, "Total") == ["24.00 ms", "12.00 ms"]
    assert panel.table.rows.full_text(0, panel.table.rows.keys.index("total_ns")) == "24.000000 ms"
    for _ in range(2):
        user.click_heading(panel.table, "Name")
    assert user.column(panel.table, "Name") == names[:0:-1]
    assert panel.notes.text().startswith("2 of 4 rows.")
    for name in names:
        user.window.search.field.clear()
        user.type(user.window.search.field, name)
        assert user.window.search.count.text() == "12 matches"


def test_long_notes_unfold_on_a_click_and_are_whole_where_there_is_room(training):
    user, notes = training, training.panel("Statistics").notes

    def is_whole():
        needed = notes.whole.heightForWidth(notes.whole.width())
        return notes.whole.isVisible() and needed <= notes.whole.visibleRegion().boundingRect().height()

    assert is_whole() and not notes.more.isVisible()
    words = 7 * notes.width() // (2 * notes.fontMetrics().horizontalAdvance("word "))  # Four lines.
    notes.setText("word " * words)
    assert not is_whole()
    user.settle().click_button(notes.more)
    assert is_whole()
    user.click_button(notes.more)
    assert not is_whole()
    user.canvas.setFocus()
    user.press("M")
    assert is_whole() and not notes.more.isVisible()


def test_a_start_and_an_end_have_one_unit(new_user, cli, tmp_path):
    sketch = Sketch()
    for step, (start, end) in enumerate([(0, MS // 2), (MS // 2, 2 * MS), (2 * MS, 3 * MS)]):
        sketch.range(f"ProfilerStep#{step}", start, end)
        sketch.kernel(
            "add", start + 200, start + 900, key=sketch.call("cudaLaunchKernel", start, start + 100)
        )
    lanes_file.write(sketch.finish(), tmp_path / "run.lanes")
    user = new_user().open(tmp_path / "run.lanes")
    panel = user.panel("Statistics")
    user.choose(panel.report, "Steps")
    assert user.cells(panel.table)[1][2:4] == ["0.500000 ms", "2.000000 ms"]
    assert "0.500000 ms  2.000000 ms" in cli("stats", tmp_path / "run.lanes", "--report", "steps")[1]


def test_a_narrow_time_axis_has_few_ticks(qapp):
    assert TimeAxis("bottom").tickValues(100_000, 1_100_000, 120) == [(500_000, [500_000, 1_000_000])]


def test_range_details_says_which_operator_and_line_launched_each_row(training):
    user = training
    user.state.set_range((210 * MS, 219 * MS))
    table = user.panel("Range Details").table
    assert [row[:3] for row in user.cells(table)] == [
        ["sgemm 256x128 nn", "aten::addmm", "train.py:9"],
        ["Mul (elementwise)", "aten::mul", "train.py:10"],
        ["Mul (elementwise)", "aten::mul_", "train.py:4"],
    ]
    user.click_heading(table, "Line")
    assert user.column(table, "Line") == ["train.py:4", "train.py:9", "train.py:10"]
    for _ in range(2):
        user.click_heading(table, "Operator")
    assert user.column(table, "Operator") == ["aten::mul_", "aten::mul", "aten::addmm"]


@pytest.mark.parametrize(("report", "whole_ms"), [("Idle time", 320 - 72.9), ("Critical path", 320)])
def test_the_stacked_bar_divides_the_whole_and_filters_by_a_click(training, report, whole_ms):
    user, panel = training, training.panel("Statistics")
    user.choose(panel.report, report)
    assert sum(part.ns for part in panel.parts.parts) == round(whole_ms * MS)
    assert all(user.column(panel.table, "Name"))
    first = next(panel.parts.pieces())
    user.click(first.area.center().toPoint(), panel.parts)
    assert all(first.name in name for name in user.column(panel.table, "Name"))
    assert 0 < panel.table.rows.length < len(panel.table.whole)
    user.choose(panel.report, "Kernels")
    assert not panel.parts.isVisible()


def test_idle_rows_name_the_start_up_and_lead_to_the_steady_state(new_user, cli, shared_traces, tmp_path):
    path = Path(shutil.copy(shared_traces / "everyday" / "finetune.lanes", tmp_path))
    rows = json.loads(cli("stats", path, "--report", "idle", "--format", "json")[1])
    steady = json.loads(cli("stats", path, "--report", "idle", "--range", "steady", "--format", "json")[1])
    assert sum(row["steady_idle_ns"] for row in rows) == sum(row["idle_ns"] for row in steady)
    assert all(row["end_ns"] - row["start_ns"] == row["max_ns"] for row in rows)
    user = new_user().open(path)
    panel, window = user.panel("Statistics"), user.state.steps.steady_window
    user.choose(panel.report, "Idle time")
    assert user.column(panel.table, "Name")[:3] == [
        "After the last step",
        "Unannotated host code",
        "Start-up",
    ]
    led_to_start_up = [
        at for at, row in enumerate(rows) if row["steady_idle_ns"] and row["end_ns"] < window.start
    ]
    assert led_to_start_up
    for at in led_to_start_up:
        panel.go_to(at)
        assert window.start < user.state.view[1] and user.state.view[0] < window.end
