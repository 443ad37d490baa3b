"""The capture dialog, running real programs under the real recorder."""

import re
import sys

import pytest

from lanescope.ui.dialogs.typed_command import read_command

pytestmark = pytest.mark.skipif(sys.platform == "darwin", reason="macOS cannot record")

WATCHED = """
import os, time, nvtx
def stage(name):
    while not os.path.exists(name):
        time.sleep(0.01)
    with nvtx.annotate(name):
        time.sleep(0.01)
    print("did", name)
for name in ("first", "second", "third", "never"):
    stage(name)
"""


def fill(user, program, arguments="", folder=""):
    user.press("Ctrl+R")
    dialog = user.window.files.capture_dialog
    user.type(dialog.command, f"{program} {arguments}".strip())
    user.type(dialog.folder, str(folder))
    user.click_button(dialog.gpu)
    return dialog


def run(user, dialog):
    with user.qtbot.waitSignal(dialog.ended, timeout=60_000):
        user.click_button(dialog.start)
    user.qtbot.waitUntil(lambda: not user.settle().window.document.is_live, timeout=30_000)


def names(user):
    trace = user.state.trace
    return {trace.name_of(event) for event in range(trace.event_count)}


def test_a_capture_runs_as_asked_opens_itself_and_is_remembered(new_user, tmp_path):
    (tmp_path / "job.py").write_text(
        "import os, sys, nvtx\nwith nvtx.annotate(os.environ['LABEL']):\n    print(sys.argv[1:], os.getcwd())"
    )
    user = new_user()
    dialog = fill(user, sys.executable, "job.py 'two words' $HOME", tmp_path)
    user.type(dialog.environment, "LABEL=a = b")
    run(user, dialog)
    assert f"['two words', '$HOME'] {tmp_path}" in dialog.output.toPlainText()
    assert "a = b" in names(user)
    assert user.window.document.source.title.startswith("job-")
    assert not dialog.isVisible()
    again = new_user()
    again.press("Ctrl+R")
    assert again.window.files.capture_dialog.capture() == dialog.capture()
    assert not dialog.capture().gpu


def test_the_timeline_grows_while_the_program_runs_and_pauses_and_stops(new_user, tmp_path):
    (tmp_path / "job.py").write_text(WATCHED)
    user = new_user()
    dialog = fill(user, sys.executable, "job.py", tmp_path)

    def release(stage):
        user.qtbot.wait(500)  # A pause reaches the target a moment after the click.
        (tmp_path / stage).touch()
        user.wait(lambda: f"did {stage}" in dialog.output.toPlainText())

    user.click_button(dialog.start)
    release("first")
    user.wait(lambda: "first" in names(user))
    assert user.window.document.is_live
    user.click(user.point("first"))
    assert user.selected == "first"
    user.click_button(dialog.pause)
    release("second")
    user.click_button(dialog.pause)
    release("third")
    user.wait(lambda: "third" in names(user))
    assert user.selected == "first"
    assert not user.window.close()
    toolbar = user.window.toolbar
    assert re.fullmatch(r"Stop +\d+:\d\d", toolbar.record.text()) and not toolbar.record.text().endswith(
        " 0:00"
    )
    with user.qtbot.waitSignal(dialog.ended, timeout=60_000):
        user.click_button(toolbar.widgetForAction(toolbar.record))
    user.wait(lambda: not user.window.document.is_live)
    assert toolbar.record.text() == "Record"
    assert names(user) & {"first", "second", "third", "never"} == {"first", "third"}


def test_full_speed_while_paused_is_offered_only_with_gpu_timings(new_user, tmp_path):
    user = new_user()
    dialog = fill(user, "true")
    assert not dialog.bare_pauses.isEnabled()
    user.click_button(dialog.gpu)
    assert "--bare-pauses" not in dialog.capture().record_arguments(tmp_path)
    user.click_button(dialog.bare_pauses)
    assert "--bare-pauses" in dialog.capture().record_arguments(tmp_path)


def test_the_saved_default_of_an_older_release_does_not_ask_for_bare_pauses(new_user):
    user = new_user()
    user.window.settings.set("capture/bare_pauses", True)
    assert not fill(user, "true").bare_pauses.isChecked()


@pytest.mark.parametrize(
    ("command", "title"),
    [
        ("python -u 'my runs/app.py' --config other.py", "app"),
        ("CUDA_VISIBLE_DEVICES=1 python3 -m torch.distributed.run --nproc-per-node 2 train.py", "train"),
        ("python -m package.main", "package.main"),
        ("./build/solver -m 3 '>' 'a;'", "solver"),
    ],
)
def test_a_capture_is_named_after_its_script(command, title):
    assert read_command(command).title == title


def test_the_two_fields_of_an_older_release_become_one_command(new_user, tmp_path):
    user = new_user()
    user.window.settings.set("capture/program", "/my tools/python")
    user.window.settings.set("capture/arguments", "job.py 'two words'")
    user.press("Ctrl+R")
    dialog = user.window.files.capture_dialog
    assert dialog.capture().record_arguments(tmp_path)[-3:] == ["/my tools/python", "job.py", "two words"]
    dialog.command.clear()
    user.type(dialog.command, "A=1 B='x y' job C=2")
    assert dialog.capture().variables() == {"A": "1", "B": "x y"}
    assert dialog.capture().record_arguments(tmp_path)[-3:] == ["--", "job", "C=2"]


def test_a_missing_program_is_named(new_user):
    user = new_user()
    dialog = fill(user, "no-such-program")
    run(user, dialog)
    (line,) = dialog.output.toPlainText().splitlines()
    assert "no-such-program" in line
    assert dialog.isVisible()
    assert "Nothing was recorded" in dialog.status.text()


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        (("",), "Type a command"),
        (("A=1",), "Type a command"),
        (("true", "| tee log"), "needs a shell"),
        (("true", "'open"), "no closing quotation"),
        (("true", "", "/no/where"), "/no/where"),
    ],
)
def test_wrong_fields_are_caught_before_anything_starts(new_user, fields, cause):
    user = new_user()
    dialog = fill(user, *fields)
    user.click_button(dialog.start)
    assert cause in dialog.status.text()
    assert not dialog.recorder.is_running


@pytest.mark.parametrize(
    ("choice", "stored"),
    [
        ("Store my lines that are in stacks", 4),
        ("Store my whole files", 12),
        ("Store no source", 0),
        (None, 0),
    ],
)
def test_the_dialog_chooses_stacks_and_source(new_user, tmp_path, choice, stored):
    (tmp_path / "job.py").write_text("import time\ntime.sleep(0.2)\n" + "# more\n" * 10)
    user = new_user()
    dialog = fill(user, sys.executable, "job.py", tmp_path)
    user.choose(dialog.source, choice) if choice else user.click_button(dialog.stacks)
    run(user, dialog)
    assert len(user.state.trace.tables["source_lines"]) == stored
    assert bool(len(user.state.trace.samples)) == bool(choice)


@pytest.mark.parametrize(
    ("choice", "flags"),
    [
        ("No shapes", set()),
        ("Shapes of PyTorch's operators", {"--torch-ops"}),
        ("Shapes of cuBLAS's products", {"--cublas-shapes"}),
    ],
)
def test_shapes_are_recorded_as_chosen_and_only_with_gpu_timings(new_user, tmp_path, choice, flags):
    def asked():
        return {"--torch-ops", "--cublas-shapes"} & set(dialog.capture().record_arguments(tmp_path))

    user = new_user()
    dialog = fill(user, "true")
    user.click_button(dialog.gpu)
    user.choose(dialog.shapes, choice)
    assert asked() == flags
    user.click_button(dialog.gpu)
    assert not asked() and not dialog.shapes.isEnabled()


@pytest.mark.parametrize(("saved", "shapes"), [(None, "none"), ("unknown", "none"), ("cublas", "cublas")])
def test_the_choice_of_shapes_is_restored(new_user, saved, shapes):
    user = new_user()
    if saved:
        user.window.settings.set("capture/shapes", saved)
    assert fill(user, "true").capture().shapes == shapes
