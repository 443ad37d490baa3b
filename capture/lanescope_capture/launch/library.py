"""Finds the recorder, and makes the environment that loads it into a program."""

import os
from collections.abc import Mapping
from pathlib import Path

from lanescope_capture import system
from lanescope_capture.launch import requests
from lanescope_capture.launch.errors import CaptureError
from lanescope_capture.launch.naming import SPOOL_VARIABLE
from lanescope_capture.launch.options import Options
from lanescope_capture.launch.this_system import this_system

CUDA_VARIABLE = "CUDA_INJECTION64_PATH"
_VULKAN_VARIABLE = "LANESCOPE_VULKAN"
_PACKAGE = Path(__file__).resolve().parents[1]
_NAME = this_system.RECORDER


def recorder_path() -> Path:
    if not this_system.CAN_RECORD:
        raise CaptureError("recording needs Linux or Windows; record there and open the file here")
    if not (_PACKAGE / _NAME).exists():
        note = _PACKAGE / "recorder_missing.txt"
        reason = note.read_text() if note.exists() else f"{_NAME} is missing"
        raise CaptureError(f"the recorder was not built when Lanescope was installed: {reason}")
    return _PACKAGE / _NAME


def cupti_folders() -> list[Path]:
    """Where the recorder looks for CUPTI when the target has none: the toolkit, then our environment."""
    return this_system.cupti_folders()


def is_foreign(injected: str | None) -> bool:
    return bool(injected) and Path(injected or "").name != _NAME


def _cublas_variables(base: Mapping[str, str]) -> dict[str, str]:
    """cuBLASLt then opens a range around each product, and describes it to its logger."""
    wanted = {"CUBLASLT_NVTX_LEVEL": "1", "CUBLASLT_LOG_MASK": "2", "CUBLASLT_LOG_FILE": os.devnull}
    for name in (*wanted, "CUBLASLT_LOG_LEVEL"):
        if name in base and base[name] != wanted.get(name):
            raise CaptureError(f"--cublas-shapes needs cuBLASLt's logger for itself; unset {name}")
    return wanted


def target_environment(base: Mapping[str, str], spool: Path, options: Options) -> dict[str, str]:
    recorder = str(recorder_path())
    if options.bare_pauses and not this_system.HAS_BARE_PAUSES:
        raise CaptureError("--bare-pauses works only on Linux")
    environment = {**base, SPOOL_VARIABLE: str(spool), "NVTX_INJECTION64_PATH": recorder}
    environment.update(system.clock_variables())
    environment.pop(requests.VARIABLE, None)
    if is_foreign(base.get(CUDA_VARIABLE)):
        if options.gpu:
            raise CaptureError(
                f"another profiler is attached ({CUDA_VARIABLE} names {Path(base[CUDA_VARIABLE]).name}); "
                "run without it, or unset that variable"
            )
    elif options.gpu:
        environment[CUDA_VARIABLE] = recorder
    else:
        environment.pop(CUDA_VARIABLE, None)
    environment.pop(_VULKAN_VARIABLE, None)
    if options.gpu and options.vulkan:
        environment |= {_VULKAN_VARIABLE: "1", **this_system.vulkan_variables(base, _PACKAGE / "share")}
    if options.cublas_shapes:
        environment |= _cublas_variables(base)
    # For startup/sitecustomize.py, and the recorder.
    for name, value, wanted in (
        ("LANESCOPE_STACKS", recorder, options.stacks),
        ("LANESCOPE_TORCH_OPS", "shapes" if options.shapes else "names", options.torch_ops),
        ("LANESCOPE_CUBLAS_SHAPES", "1", options.cublas_shapes),
    ):
        environment.pop(name, None)
        if wanted:
            environment[name] = value
    if options.stacks or options.torch_ops:
        environment["PYTHONPATH"] = os.pathsep.join(
            filter(None, [str(_PACKAGE / "launch" / "startup"), base.get("PYTHONPATH")])
        )
    return environment
