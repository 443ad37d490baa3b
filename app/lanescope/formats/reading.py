"""Reads one file, in whichever format its content shows it to be."""

import json
import re
from importlib import import_module
from pathlib import Path

from lanescope.errors import LanescopeError
from lanescope.formats import lanes_file, spool
from lanescope.formats.source import Source
from lanescope.model.trace import Trace
from lanescope.progress import Progress, silent


def read_trace(path: Path, progress: Progress = silent, *, verify: bool = True) -> Trace:
    """Every failure is a `LanescopeError` that names the file. `verify` is for `.lanes` checksums."""
    try:
        if spool.is_spool(path):
            return spool.read(path, progress)
        source = Source(path)
        head = source.head()
        if lanes_file.is_lanes(head):
            return lanes_file.read(path, progress, verify=verify)
        if head.startswith(b"SQLite format 3\0"):
            return import_module("lanescope.formats.sqlite.reader").read(source, progress)
        if re.match(r"\s*[\[{]", head.decode(json.detect_encoding(head), "replace")):
            return import_module("lanescope.formats.chrome.reader").read(source, progress)
        raise LanescopeError("it is not a trace in any format that Lanescope reads")
    except OSError as error:
        raise LanescopeError(f"{path}: {error.strerror or error}") from error
    except LanescopeError as error:
        raise LanescopeError(f"{path}: {error}") from error
