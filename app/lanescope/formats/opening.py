"""Opens files and folders as one timeline."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from lanescope.errors import LanescopeError
from lanescope.formats.reading import read_trace
from lanescope.model.trace import Trace
from lanescope.progress import Progress, silent


def open_traces(
    paths: Sequence[Path],
    *,
    align: str = "auto",
    offsets: Mapping[str, int] | None = None,
    progress: Progress = silent,
    verify: bool = True,
) -> Trace:
    if len(paths) != 1:
        raise LanescopeError("give one trace to open")
    return read_trace(paths[0], progress, verify=verify)
