import json
import shutil
import threading
from dataclasses import replace

import numpy as np
import pytest
from PySide6.QtCore import QMimeData, QPoint, QPointF, Qt, QUrl
from PySide6.QtGui import QDragEnterEvent, QDropEvent, QImage
from PySide6.QtWidgets import QApplication, QLabel

from lanescope.formats.lanes import container
from lanescope.support.errors import LanescopeError
from lanescope.ui import document
from lanescope.ui.dialogs.bookmark import BookmarkDialog
from lanescope.ui.dialogs.shortcuts import Shortcuts
from lanescope.ui.document import SAMPLE, FileSet
from lanescope.ui.state import Bookmark
from lanescope.ui.theme import DARK


@pytest.fixture
def chrome(tmp_path):
    event = {"ph": "X", "name": "work", "pid": 1, "tid": 2, "ts": 10, "dur": 5}
    (tmp_path / "trace.json").write_text(json.dumps([event]))
    return tmp_path / "trace.json"


def bookmark(user, name, note):
    user.press("B")
    dialog = user.window.findChild(BookmarkDialog)
    user.type(dialog.name, name)
    user.type(dialog.note, note)
    dialog.accept()
    user.window.activateWindow()
    user.settle()


def test_the_sample_says_what_it_is_opens_on_its_steps_and_is_never_written_to(new_user):
    before = SAMPLE.read_bytes()
    user = new_user().open(SAMPLE)
    assert "real recording" in user.banner
    assert {finding.line.line for finding in user.state.verdict.fixes} == {34, 43, 48}
    steps, (start_ns, end_ns) = user.state.steps, user.state.view
    shown = np.flatnonzero((steps.start >= start_ns) & (steps.end <= end_ns))
    assert [steps.phase_of(at) for at in shown] == ["steady"] * 3
    user.press("W")
    user.window.close()
    assert SAMPLE.read_bytes() == before


def test_a_colleague_who_gets_the_file_sees_bookmarks_pins_and_view(
    user, small, new_user, tmp_path, monkeypatch
):
    user.click(user.point("softmax"))
    bookmark(user, "slow", "look here")
    user.move(user.label("upload"))
    user.press("P")
    user.press("F")
    view = user.state.view
    user.window.close()
    monkeypatch.setenv("LANESCOPE_DATA_DIR", str(tmp_path / "colleague"))
    colleague = new_user().open(shutil.copy(small, tmp_path / "sent.lanes"))
    assert colleague.state.bookmarks == [Bookmark(700_000, 750_001, "slow", "look here")]
    assert (colleague.labels()[0], colleague.state.view) == ("upload (COPY)", view)
    panel = colleague.panel("Bookmarks")
    assert colleague.cells(panel.table) == [["slow", "700.000 µs", "50.001 µs", "look here"]]
    colleague.click_row(panel.table, 0)
    assert colleague.state.range == (700_000, 750_001)
    colleague.click_button(panel.delete)
    assert colleague.state.bookmarks == []


def test_notes_as_first_released_still_open(new_user, small):
    lanes = {"toggled": [], "hidden": ["/gpu:0/stream:13@100"], "pinned": ["/process:100/thread:1"]}
    lanes |= {"full_stacks": [], "order": {}, "flatten": False, "other_flatten": [], "filter": ""}
    marks = [{"start_ns": 5, "end_ns": 9, "name": "a", "note": "b"}]
    container.write_notes(small, {"bookmarks": marks, "lanes": lanes, "view": [0, 500], "range": [1, 2]})
    user = new_user().open(small)
    assert (user.state.bookmarks, user.state.view, user.state.range) == ([(5, 9, "a", "b")], (0, 500), (1, 2))
    assert user.labels() == ["Thread 1", "GPU 0: Test GPU", "Stream 7 (COMPUTE)", "Counters (2)", "app [100]"]
    assert not user.window.menus.actions["Flatten GPU Work"].isChecked()


def test_notes_that_make_no_sense_are_told_and_the_trace_opens(new_user, small):
    container.write_notes(small, {"bookmarks": [{"name": 3}]})
    user = new_user().open(small)
    assert "cannot be read" in user.banner
    assert user.state.trace.counts["kernel"] == 3


def test_looking_changes_no_file_and_an_import_keeps_its_notes_apart(user, small, chrome):
    user.open(chrome)
    before = small.read_bytes(), chrome.read_bytes()
    bookmark(user, "mine", "")
    user.open(small).open(chrome)
    assert [mark.name for mark in user.state.bookmarks] == ["mine"]
    assert (small.read_bytes(), chrome.read_bytes()) == before


def test_save_as_makes_a_lanes_file_with_the_notes(user, chrome, tmp_path, cli):
    user.open(chrome)
    bookmark(user, "mine", "")
    user.answer_file_dialog(tmp_path / "saved.lanes")
    user.press("Ctrl+Shift+S")
    assert user.window.windowTitle().startswith("saved.lanes")
    assert (
        json.loads(cli("events", tmp_path / "saved.lanes", "--format", "json")[1])[0]["duration_ns"] == 5000
    )
    assert container.read_notes(tmp_path / "saved.lanes")["bookmarks"][0]["name"] == "mine"


def test_a_file_that_is_no_trace_gets_one_line_and_the_open_one_stays(user, tmp_path):
    (tmp_path / "notes.txt").write_text("shopping list")
    user.open(tmp_path / "notes.txt")
    assert "notes.txt" in user.banner
    assert user.state.trace.counts["kernel"] == 3


def test_damage_is_found_after_opening_and_is_not_saved_as_sound(new_user, small, tmp_path):
    small.write_bytes(small.read_bytes().replace(b"softmax", b"softmix"))
    user = new_user().open(small)
    assert "checksum" in user.banner
    user.answer_file_dialog(tmp_path / "copy.lanes")
    user.press("Ctrl+Shift+S")
    assert not (tmp_path / "copy.lanes").exists()


def test_opening_shows_progress_and_can_be_cancelled(user, chrome, monkeypatch):
    stopped = threading.Event()

    def endless(*_, progress, **__):
        try:
            while not stopped.wait(0.01):
                progress("Reading", 0.4)
        finally:
            stopped.set()

    monkeypatch.setattr(document, "open_traces", endless)
    user.window.document.open(FileSet((chrome,)))
    meter = user.window.status.loading
    user.qtbot.waitUntil(lambda: (meter.stage.text(), meter.bar.value()) == ("Reading", 40))
    user.click_button(meter.cancel)
    assert stopped.wait(10)
    assert not meter.isVisible()
    assert user.window.windowTitle().startswith("small.lanes")


def test_a_dropped_file_opens_and_the_last_one_is_under_recent(user, chrome):
    data = QMimeData()
    data.setUrls([QUrl.fromLocalFile(chrome)])
    how = (Qt.DropAction.CopyAction, data, Qt.MouseButton.LeftButton, Qt.KeyboardModifier.NoModifier)
    QApplication.sendEvent(user.window, QDragEnterEvent(QPointF(300, 200), *how))
    QApplication.sendEvent(user.window, QDropEvent(QPointF(300, 200), *how))
    assert user.settle().state.trace.event_count == 1
    recent = user.window.menus.recent
    recent.aboutToShow.emit()
    assert [action.text().split()[0] for action in recent.actions()] == ["trace.json", "small.lanes"]
    recent.actions()[1].trigger()
    assert user.settle().state.trace.counts["kernel"] == 3


def test_the_theme_and_the_panels_are_remembered(user, new_user):
    user.window.menus.actions["Dark"].trigger()
    user.window.docks["Event"].close()
    user.panel("Bookmarks")
    user.window.close()
    again = new_user().settle()
    assert again.state.theme is DARK
    assert [title for title, dock in again.window.docks.items() if dock.is_showing] == ["Bookmarks", "Source"]


def test_the_view_is_exported_as_a_picture(user, tmp_path):
    user.answer_file_dialog(tmp_path / "view.png")
    user.press("Ctrl+E")
    picture, point = QImage(str(tmp_path / "view.png")), user.point("softmax") + QPoint(0, 8)
    on_screen = user.canvas.grab().toImage().pixelColor(point)
    assert picture.pixelColor(user.canvas.mapToParent(point)) == on_screen != picture.pixelColor(900, 300)


def test_a_name_that_promises_another_format_is_refused(user, tmp_path):
    user.press("V")
    for name, export in (
        ("view.jpg", user.window.files.export_picture),
        ("rows.parquet", user.panel("Range Details").export),
    ):
        user.answer_file_dialog(tmp_path / name)
        export()
        assert name in user.settle().banner
        assert not (tmp_path / name).exists()


def test_a_live_view_outlasts_a_reading_that_fails(user, small, monkeypatch):
    trace, readings = user.state.trace, [True]

    def flaky(*_, **__):
        if (live := readings.pop(0) if readings else None) is None:
            raise LanescopeError("torn")
        return replace(trace, meta={"live": live})

    monkeypatch.setattr(document, "open_traces", flaky)
    monkeypatch.setattr(document, "_RETRY_DELAY_MS", 10)
    assert user.open(small).window.document.is_live
    readings += [None, False]
    user.qtbot.waitUntil(lambda: not user.window.document.is_live)
    assert user.banner == ""


def test_no_two_actions_share_a_key_and_the_list_has_them_all(user):
    keys = {
        name: action.shortcut().toString()
        for name, action in user.window.menus.actions.items()
        if action.shortcut().toString()
    }
    assert len(set(keys.values())) == len(keys)
    user.press("?")
    listed = "".join(label.text() for label in user.window.findChild(Shortcuts).findChildren(QLabel))
    assert [name for name in keys if name not in listed] == []


def test_released_panels_keep_their_keys(user):
    titles = ["Range Details", "Statistics", "Findings", "Clocks", "Bookmarks", "Trace", "Event", "SQL"]
    keys = [user.window.menus.actions[title].shortcut().toString() for title in titles]
    assert keys == [f"Ctrl+{number}" for number in range(1, 9)]
