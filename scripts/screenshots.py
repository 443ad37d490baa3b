"""Redraws the pictures in docs/images, from real recordings: uv run scripts/screenshots.py"""

import os
import shutil
import tempfile
import time
from pathlib import Path

from PySide6.QtWidgets import QWidget

from lanescope.analysis.findings import verdict_of
from lanescope.ui.application import application
from lanescope.ui.dialogs.compare import CompareWindow
from lanescope.ui.document import SAMPLE, FileSet
from lanescope.ui.main_window import MainWindow
from lanescope.ui.panels.findings import Findings
from lanescope.ui.snapshot import save_png
from lanescope.ui.tasks import Task

ROOT = Path(__file__).parents[1]


def settle(window: QWidget) -> None:
    quiet = 0
    while quiet < 30:
        application().processEvents()
        time.sleep(0.01)
        quiet = 0 if any(task.busy for task in window.findChildren(Task)) else quiet + 1


def opened(path: Path, theme: str) -> MainWindow:
    window = MainWindow()
    window.views.restyle(theme=theme)
    window.resize(1280, 720)
    window.docks.reset()
    window.document.open(FileSet((path,)))
    window.show()
    settle(window)
    window.banner.hide()
    return window


def shoot(window: QWidget, name: str) -> None:
    settle(window)
    save_png(window.grab(), ROOT / "docs" / "images" / f"{name}.png")


def finetune(folder: Path, theme: str) -> MainWindow:
    """A copy of its own, so that no picture starts from another's saved view."""
    return opened(Path(shutil.copy(SAMPLE, Path(tempfile.mkdtemp(dir=folder), "finetune.lanes"))), theme)


def shoot_first_screen(folder: Path) -> None:
    shoot(finetune(folder, "dark"), "window")
    window = finetune(folder, "light")
    panel = window.docks["Findings"].load()
    assert isinstance(panel, Findings) and window.state.verdict is not None
    row = [finding.cause for finding in window.state.verdict.main_findings].index("data-loading")
    panel.table.selectRow(row)
    shoot(window, "findings")


def shoot_comparison(folder: Path) -> None:
    before, after = (
        Path(
            shutil.copy(ROOT / f"tests/analysis/fixtures/launch-bound.{twin}.lanes", folder / f"{name}.lanes")
        )
        for twin, name in (("faulty", "before"), ("mended", "after"))
    )
    window = opened(before, "light")
    window.files.compare_with(FileSet((after,)))
    settle(window)
    (compare,) = window.findChildren(CompareWindow)
    shoot(compare, "compare")


def shoot_lines(folder: Path) -> None:
    window = finetune(folder, "light")
    for title in ("Flame Graph", "Source"):
        window.docks[title].bring_up()
    end_ns = window.state.scene.first_view[1]
    window.state.fit(end_ns - 160_000_000, end_ns)
    shoot(window, "lines")


def shoot_what_if(folder: Path) -> None:
    window = finetune(folder, "light")
    for finding in verdict_of(window.state.trace).fixes:
        window.state.ask_what_if(finding)
    window.docks["Source"].bring_up()
    shoot(window, "whatif")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.environ.update(QT_QPA_PLATFORM="offscreen", QT_SCALE_FACTOR="2", LANESCOPE_DATA_DIR=scratch)
        application()
        shoot_first_screen(Path(scratch))
        shoot_comparison(Path(scratch))
        shoot_lines(Path(scratch))
        shoot_what_if(Path(scratch))
