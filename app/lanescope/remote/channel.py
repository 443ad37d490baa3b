"""The messages that the two ends exchange over ssh's input and output."""

import struct
import threading
from collections.abc import Iterator
from contextlib import suppress
from enum import IntEnum
from typing import IO

GREETING = b"lanescope remote "
"""Begins the server's first line, which ends with VERSION. A login script may print before it."""
VERSION = b"1"
CHUNK_BYTES = 1 << 16
_HEADER = struct.Struct("<BI")


class Message(IntEnum):
    # From the client.
    REQUEST = 0  # JSON: the command, the options, whether to begin paused, and whether CUPTI stays attached
    INPUT = 1  # the program's input; empty at its end
    SIGNAL = 2  # its name
    RECEIVED = 3  # the capture is safe, so the server may delete its own
    # From the server.
    STARTED = 16  # where the server records to
    WANTS_INPUT = 17  # input goes one piece at a time, so that a signal never queues behind it
    OUTPUT = 18
    CAPTURE = 19  # a piece of the file; empty at its end
    EXITED = 20  # the program's status, in decimal
    FAILED = 21  # the cause


class Channel:
    """Any thread may send. When the connection is lost, sending does nothing and the messages end."""

    def __init__(self, incoming: IO[bytes], outgoing: IO[bytes]) -> None:
        self._incoming, self._outgoing, self._lock = incoming, outgoing, threading.Lock()

    def send(self, message: Message, data: bytes = b"") -> None:
        with self._lock, suppress(OSError, ValueError):
            self._outgoing.write(_HEADER.pack(message, len(data)) + data)
            self._outgoing.flush()

    def __iter__(self) -> Iterator[tuple[int, bytes]]:
        while len(header := self._incoming.read(_HEADER.size)) == _HEADER.size:
            message, size = _HEADER.unpack(header)
            if len(data := self._incoming.read(size)) < size:
                return
            yield message, data
