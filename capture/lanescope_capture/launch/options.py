"""What to record."""

import os
import re
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from enum import StrEnum
from pathlib import Path
from typing import Any

from lanescope_capture.launch.errors import CaptureError
from lanescope_capture.spool import layout
from lanescope_capture.spool.control import Control

CUDA_PROFILER = "cudaProfilerApi"
LONGEST_RANGE_NAME = layout.RANGE_NAME_BYTES - 1
_NEWER_OPTIONS = ("bare_pauses", "stacks", "source", "vulkan", "vulkan_draws", "shapes", "display_times")


class Apis(StrEnum):
    CHOSEN = "chosen"
    ALL = "all"
    NONE = "none"


class SourceMode(StrEnum):
    """How much of the user's files a recording holds. Checksums are stored in any case."""

    NONE = "none"
    LINES = "lines"
    FULL = "full"

    @classmethod
    def of(cls, source: bool, full_source: bool) -> "SourceMode":
        if full_source and not source:
            raise CaptureError("the full source and no source cannot both be stored")
        return cls.FULL if full_source else cls.LINES if source else cls.NONE


@dataclass(frozen=True)
class CaptureRange:
    """Occurrences `first` to `last`, from 1, of an NVTX range or of CUDA_PROFILER. 0 means each one."""

    name: str
    first: int = 0
    last: int = 0

    @classmethod
    def parse(cls, text: str) -> "CaptureRange":
        """From `NAME`, `NAME:100` or `NAME:100-105`."""
        counted = re.fullmatch(r"(.*):(\d{1,9})(?:-(\d{1,9}))?", text, re.DOTALL)
        chosen = cls(counted[1], int(counted[2]), int(counted[3] or counted[2])) if counted else cls(text)
        if not 0 < len(chosen.name.encode(errors="replace")) <= LONGEST_RANGE_NAME:
            raise CaptureError(f"a capture range needs a name of 1 to {LONGEST_RANGE_NAME} bytes")
        if counted and not 1 <= chosen.first <= chosen.last:
            raise CaptureError(f"{text!r} is no capture range: count upwards from 1, as in step:100-105")
        return chosen

    def __str__(self) -> str:
        return f"{self.name}:{self.first}-{self.last}" if self.first else self.name


@dataclass(frozen=True)
class Options:
    gpu: bool = True
    apis: Apis = Apis.CHOSEN
    delay_ns: int = 0
    duration_ns: int | None = None
    capture_range: CaptureRange | None = None
    keep_last_ns: int | None = None
    torch_ops: bool = False
    bare_pauses: bool = False
    """Detach CUPTI while nothing is recorded. This rewrites pointers in the driver."""
    stacks: bool = True
    source: SourceMode = SourceMode.LINES
    vulkan: bool = True
    vulkan_draws: bool = False
    shapes: bool = True
    """Whether PyTorch's operators have them, with `torch_ops`."""
    display_times: bool = True
    """Whether the Vulkan layer asks the driver for them."""

    def control_page(self, cupti_folders: Iterable[Path]) -> Control:
        """These options as the recorder reads them."""
        folders = b"".join(os.fsencode(folder) + b"\n" for folder in cupti_folders)
        page = Control(
            apis=layout.Apis[self.apis.name],
            torch_ops=self.torch_ops,
            bare_pauses=self.bare_pauses,
            stacks=self.stacks,
            vulkan_draws=self.vulkan_draws,
            display_times=self.display_times,
            pruner=os.getpid() if self.keep_last_ns else 0,
            cupti_folders=folders[: layout.CUPTI_FOLDERS_BYTES - 1],
        )
        if self.capture_range:
            name = self.capture_range.name
            page.trigger = layout.Trigger.CUDA_PROFILER if name == CUDA_PROFILER else layout.Trigger.NVTX
            page.range_name = name.encode(errors="replace")
            page.first, page.last = self.capture_range.first, self.capture_range.last
        return page

    def to_dict(self) -> dict[str, Any]:
        """Omits newer options at their defaults: an older Lanescope on the host refuses unknown options."""
        defaults = {name: getattr(Options, name) for name in _NEWER_OPTIONS}
        return {name: value for name, value in asdict(self).items() if (name, value) not in defaults.items()}

    @classmethod
    def from_dict(cls, fields: dict[str, Any]) -> "Options":
        chosen = fields["capture_range"] and CaptureRange(**fields["capture_range"])
        typed: dict[str, Any] = {"apis": Apis(fields["apis"]), "capture_range": chosen}
        typed["source"] = SourceMode(fields.get("source", cls.source))
        return cls(**fields | typed)

    def __post_init__(self) -> None:
        if self.delay_ns < 0:
            raise CaptureError("the delay cannot be negative")
        if any(time is not None and time <= 0 for time in (self.duration_ns, self.keep_last_ns)):
            raise CaptureError("the time to record or keep must be longer than zero")
        if self.vulkan_draws and not (self.gpu and self.vulkan):
            raise CaptureError("draws cannot be timed without recording Vulkan and the GPU")
        if self.capture_range and self.capture_range.name == CUDA_PROFILER:
            if not self.gpu:
                raise CaptureError(f"the capture range {CUDA_PROFILER} cannot be seen without the GPU")
            if self.bare_pauses:
                raise CaptureError(
                    f"the capture range {CUDA_PROFILER} cannot be seen in a bare pause; use an NVTX range"
                )
