"""Builds the recorder into the package. When that fails, the viewer still installs, with the reason."""

import importlib.util
import platform
import sys
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

_spec = importlib.util.spec_from_file_location("compile", Path(__file__).with_name("compile.py"))
assert _spec and _spec.loader
native = importlib.util.module_from_spec(_spec)
_spec.loader.exec_module(native)

LIBRARY = "liblanescope_recorder.so"
REASON = "recorder_missing.txt"
SUPPORTED = sys.platform == "linux" and platform.machine() in ("x86_64", "aarch64")


def build(output: Path, editable: bool) -> str:
    """Compiles with the first compiler that works, and returns the wheel's platform tag."""
    if not SUPPORTED:
        raise native.BuildError("it needs Linux on x86-64 or 64-bit Arm")
    choices = [
        (native.portable_compiler(), "manylinux_{}_{}".format(*native.GLIBC)),
        (native.system_compiler(), "linux"),
    ]
    failure = native.BuildError("no C++ compiler was found")
    # A checkout runs where it was built, and the system's compiler is quicker.
    for compiler, tag in reversed(choices) if editable else choices:
        if compiler:
            try:
                native.compile_recorder(compiler, output)
                return f"{tag}_{platform.machine()}"
            except native.BuildError as error:
                failure = error
    raise failure


class RecorderHook(BuildHookInterface):
    def dependencies(self) -> list[str]:
        return ["ziglang>=0.13"] if SUPPORTED else []

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        editable = version == "editable"
        self.scratch = tempfile.TemporaryDirectory()
        folder = Path(self.root, "capture", "lanescope_capture") if editable else Path(self.scratch.name)
        try:
            tag = build(folder / LIBRARY, editable)
        except (native.BuildError, OSError) as error:
            self.app.display_warning(f"The recorder was not built: {error}")
            (folder / REASON).write_text(str(error))
            made, stale = REASON, LIBRARY
        else:
            build_data.update(tag=f"py3-none-{tag}", pure_python=False)
            made, stale = LIBRARY, REASON
        (folder / stale).unlink(missing_ok=True)
        if not editable:
            build_data["force_include"][str(folder / made)] = f"lanescope_capture/{made}"

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self.scratch.cleanup()
