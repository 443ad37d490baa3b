"""Cuts a long array into pieces by guess, so that they can be decoded at once."""

from collections.abc import Callable, Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

from lanescope.formats.jsontext.records import BOUNDARY
from lanescope.formats.source import Source

MAX_RECORD_BYTES = 64 * 10**6
_CUT_WINDOW = 1 << 15


class Extent(NamedTuple):
    """A piece that is still in its file. A worker reads it sooner than a pipe could bring it."""

    path: Path
    start: int
    stop: int

    def __bytes__(self) -> bytes:
        with self.path.open("rb") as file:
            file.seek(self.start)
            return file.read(self.stop - self.start)


def extents(source: Source, start: int, marker: bytes) -> Iterator[Extent]:
    # A name such as /dev/stdin would mean another file to a worker.
    path, size = source.path.resolve(), source.size
    while start < size:
        stop = min(start + source.block_bytes, size)
        while stop < min(size, start + MAX_RECORD_BYTES):
            window = Extent(path, stop, min(stop + 2 * _CUT_WINDOW, size))
            cut = likely_cut(bytes(window), marker)
            stop = window.stop if cut is None else stop + cut
            if cut is not None:
                break
        yield Extent(path, start, stop)
        start = stop


def decode_piece(decode: Callable[[bytes], Any], piece: bytes | Extent) -> Any:
    return decode(bytes(piece))


def likely_cut(block: bytes, marker: bytes) -> int | None:
    """Just after an early record: of those that could be cut off, the first that looks whole."""
    cuts = (boundary.start() + 1 for boundary in BOUNDARY.finditer(block))
    for start, end in pairwise(cuts):
        record = block[start:end]
        if start > _CUT_WINDOW or (marker in record and record.count(b"{") == record.count(b"}")):
            return start
    boundary = BOUNDARY.search(block)
    return boundary.start() + 1 if boundary else None
