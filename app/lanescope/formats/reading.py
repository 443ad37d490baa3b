"""Reads one file, in whichever format its content shows it to be."""

from pathlib import Path

from lanescope.errors import LanescopeError
from lanescope.formats import lanes_file
from lanescope.model.trace import Trace
from lanescope.progress import Progress, silent


def read_trace(path: Path, progress: Progress = silent, *, verify: bool = True) -> Trace:
    """Every failure is a `LanescopeError` that names the file. `verify` is for `.lanes` checksums."""
    try:
        return lanes_file.read(path, progress, verify=verify)
    except OSError as error:
        raise LanescopeError(f"{path}: {error.strerror or error}") from error
    except LanescopeError as error:
        raise LanescopeError(f"{path}: {error}") from error
