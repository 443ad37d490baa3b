"""The roofline, and the colours of categories."""

import pytest
from PySide6.QtCore import QEvent, QPoint, Qt
from PySide6.QtGui import QHelpEvent
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QToolTip

from lanescope.formats.categories import Category
from lanescope.formats.lanes import lanes_file
from lanescope.model.kinds import Kind
from lanescope.ui.lanes import kernel_categories
from lanescope.ui.lanes.palette import category_color
from lanescope.ui.legend import Legend
from sketch import Sketch

SQUARE = [[1000, 1000], [1000, 1000]]


@pytest.fixture
def shaped(tmp_path):
    """A product of 2 GFLOP and 6 MB in 4 µs, and a sum of 1 MFLOP and 12 MB in 6 µs."""
    sketch = Sketch()
    for name, dtype, kernel, at, length in (
        ("aten::mm", "bfloat16", "nameless", 2000, 4000),
        ("aten::add", "float32", "elementwise_kernel", 8000, 6000),
    ):
        arguments = {"shapes": SQUARE, "dtypes": [dtype] * 2}
        sketch.event(Kind.RANGE, sketch.thread(), name, at - 2000, at - 1000, args=arguments)
        sketch.kernel(kernel, at, at + length, key=sketch.call("cudaLaunchKernel", at - 1900, at - 1100))
    sketch.lanes.gpu(sketch.host, 0, "NVIDIA H100 80GB HBM3")
    lanes_file.write(sketch.finish(), tmp_path / "shaped.lanes")
    return tmp_path / "shaped.lanes"


def test_a_narrow_roofline_keeps_its_right_side_and_its_labels(new_user, shaped):
    user = new_user().open(shaped)
    panel = user.panel("Statistics")
    user.choose(panel.report, "Efficiency")
    for width in (240, 500):
        panel.roofline.setFixedWidth(width)
        user.settle()
        assert width - 30 < panel.roofline.getViewBox().sceneBoundingRect().right() < width
        box = panel.roofline.getViewBox().sceneBoundingRect().adjusted(-1, -1, 1, 1)
        assert panel.roofline.labels
        assert all(box.contains(label.sceneBoundingRect()) for label in panel.roofline.labels)
    assert panel.roofline.getPlotItem().titleLabel.text.endswith("FLOP/byte")


def test_a_point_stands_at_its_rate_and_leads_to_its_kernel(new_user, shaped):
    user = new_user().open(shaped)
    panel = user.panel("Statistics")
    user.choose(panel.report, "Efficiency")
    plot, box = panel.roofline, panel.roofline.getViewBox()
    product = plot.position_of(1).toPoint()
    place = box.mapSceneToView(plot.mapToScene(product))
    assert (10 ** place.x(), 10 ** place.y()) == pytest.approx((2e9 / 6e6, 500e12), rel=0.1)
    QApplication.sendEvent(
        plot.viewport(), QHelpEvent(QEvent.Type.ToolTip, product, plot.mapToGlobal(product))
    )
    assert "500 TFLOP/s, 50.5% of the peak" in QToolTip.text()
    QToolTip.hideText()

    user.click_heading(panel.table, "Peak share")
    user.click(product + QPoint(0, 60), plot.viewport())
    assert user.selected is None
    user.click(product, plot.viewport())
    assert user.selected == "nameless"
    assert user.column(panel.table, "Name")[panel.table.currentIndex().row()] == "aten::mm"
    QTest.mouseDClick(plot.viewport(), Qt.MouseButton.LeftButton, pos=plot.position_of(0).toPoint())
    assert user.state.view == pytest.approx((8000, 14000), abs=200)

    user.choose(panel.report, "Operators")
    assert not plot.isVisible() and user.column(panel.table, "Name") == ["aten::add", "aten::mm"]


@pytest.mark.parametrize("is_large", [False, True])
def test_a_kernel_has_the_colour_of_its_category(new_user, shaped, monkeypatch, is_large):
    if is_large:
        monkeypatch.setattr(kernel_categories, "_MOST_EVENTS", 1)
    user = new_user().open(shaped)
    user.press("Home")
    image, theme = user.canvas.grab().toImage(), user.state.theme
    product, total = (
        image.pixelColor(user.point(name, time_ns)).rgb() & 0xFFFFFF
        for name, time_ns in (("nameless", 5800), ("elementwise_kernel", 13800))
    )
    assert user.window.findChild(Legend).entries["Elementwise"] == (total,)
    assert total == category_color(theme, Category.ELEMENTWISE)
    assert product in (theme.kernels if is_large else [category_color(theme, Category.MATMUL)])


def test_the_legend_has_the_colour_of_every_range(new_user, tmp_path):
    sketch, names = Sketch(), ("load", "forward", "backward", "update")
    for at, name in enumerate(names):
        sketch.range(name, at * 1000, at * 1000 + 900)
    lanes_file.write(sketch.finish(), path := tmp_path / "ranges.lanes")
    user = new_user().open(path)
    user.press("Home")
    image, legend = user.canvas.grab().toImage(), user.window.findChild(Legend).grab().toImage()
    bars = {image.pixel(user.point(name, at * 1000 + 800)) for at, name in enumerate(names)}
    assert len(bars) > 1
    assert bars <= {legend.pixel(x, legend.height() // 2) for x in range(legend.width())}


def test_shapes_stand_beside_the_name_and_are_whole_in_the_tooltip(new_user, shaped):
    user = new_user().open(shaped)
    panel = user.panel("Statistics")
    user.choose(panel.report, "Efficiency")
    assert user.cells(panel.table)[0][:2] == ["aten::add", "1000×1000, 1000×1000"]
    assert panel.table.rows.full_text(0, 1) == "[[1000, 1000], [1000, 1000]]"
    assert panel.exported().column_names.index("shapes") == 11


def test_only_the_terminals_table_moves_the_shapes(cli, shaped):
    released = "name,gpu_busy_ns,peak_share,bandwidth_share,bound,share,flops_per_second,bytes_per_second,"
    released += "intensity,count,dtype,shapes,"
    report = ("stats", shaped, "--report", "efficiency")
    assert cli(*report, "--format", "csv")[1].replace('"', "").startswith(released)
    assert cli(*report)[1].split()[:2] == ["Name", "Shapes"]
