"""These tests run on lavapipe, Mesa's Vulkan driver for the CPU. `scripts/run pytest` installs it.

With VK_DRIVER_FILES set, they run on the driver that it names.
"""

import json
import os
import shutil
import subprocess
import sys

import pytest

import vulkan_support
from recorder_support import read_saved

collect_ignore_glob = [] if sys.platform == "linux" else ["test_*.py"]


@pytest.fixture(autouse=True)
def lavapipe(tmp_path, monkeypatch):
    monkeypatch.setenv("VK_ICD_FILENAMES", os.environ.get("VK_DRIVER_FILES") or vulkan_support.lavapipe())
    monkeypatch.setenv("XDG_RUNTIME_DIR", str(tmp_path))
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def validation(monkeypatch):
    """Puts the validation layers below the recorder's. They print what they find on stdout."""
    manifest = vulkan_support.SHARED / "explicit_layer.d/VkLayer_khronos_validation.json"
    if not manifest.exists():
        pytest.skip("the validation layers are not installed (vulkan-validationlayers)")
    monkeypatch.setenv("VK_INSTANCE_LAYERS", "VK_LAYER_KHRONOS_validation")
    if json.loads(manifest.read_text())["layer"]["api_version"] >= "1.4":
        monkeypatch.setenv("VK_LAYER_VALIDATE_SYNC", "1")
    else:
        monkeypatch.setenv("VK_LAYER_ENABLES", "VK_VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION_EXT")


@pytest.fixture(scope="session")
def scenes(tmp_path_factory):
    return vulkan_support.build_scenes(tmp_path_factory.mktemp("scenes"))


@pytest.fixture(scope="session")
def standin_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("standin")
    library = vulkan_support.build("standin_layer.cc", folder / "standin.so", "-shared", "-fPIC")
    layer = {"name": "VK_LAYER_TEST_standin", "type": "GLOBAL", "library_path": library, "description": ""}
    layer |= {"api_version": "1.3.0", "implementation_version": "1"}
    (folder / "standin.json").write_text(json.dumps({"file_format_version": "1.1.2", "layer": layer}))
    return folder


@pytest.fixture
def standin(standin_folder, monkeypatch):
    """Makes lavapipe look like another driver. programs/standin_layer.cc lists the words."""
    monkeypatch.setenv("VK_LAYER_PATH", str(standin_folder))
    monkeypatch.setenv("VK_INSTANCE_LAYERS", "VK_LAYER_TEST_standin")
    return lambda words: monkeypatch.setenv("STANDIN_VULKAN", words)


@pytest.fixture
def display(monkeypatch):
    if not shutil.which("Xvfb"):
        pytest.skip("Xvfb is not installed (xvfb)")
    command = ["Xvfb", "-displayfd", "1", "-nolisten", "tcp", "-screen", "0", "640x640x24"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        try:
            monkeypatch.setenv("DISPLAY", f":{int(server.stdout.readline())}")
            yield
        finally:
            server.terminate()


@pytest.fixture
def record(tmp_path):
    """Records a program. The result has its stdout as `printed`."""
    from lanescope.api import recording
    from lanescope_capture.launch.options import Options, SourceMode

    def run(*command, status=0, **options):
        if not shutil.which(command[0]):
            pytest.skip(f"{command[0]} is not installed")
        with (tmp_path / "stdout").open("w") as stdout:
            chosen = Options(source=SourceMode.NONE, **options)
            result, _ = recording.run(
                list(map(str, command)), "run.lanes", chosen, True, stdout=stdout.fileno()
            )
        assert result.exit_status == status
        found = read_saved(os.fspath(result))
        found.printed = (tmp_path / "stdout").read_text()
        return found

    return run
