"""Opens a SQLite file, and reads it as the tool that its tables point to."""

import sqlite3
from contextlib import closing

from lanescope.errors import LanescopeError
from lanescope.formats.source import Source
from lanescope.formats.sqlite.cupti import ACTIVITY, CuptiReader
from lanescope.formats.sqlite.database import Database
from lanescope.formats.sqlite.nsight import NsightReader
from lanescope.formats.sqlite.nvprof import NvprofReader
from lanescope.model.builder import TraceBuilder
from lanescope.model.trace import Trace
from lanescope.progress import Progress


def read(source: Source, progress: Progress) -> Trace:
    builder = TraceBuilder()
    try:
        with source.as_plain_file(progress) as path, closing(Database(path, progress)) as database:
            reader = _reader_for(database)(database, builder)
            reader.read()
    except sqlite3.Error as error:
        raise LanescopeError(source.fault or f"it is a damaged SQLite file: {error}") from error
    if source.fault:
        builder.warn(f"The file is incomplete: {source.fault}.")
    if database.damaged:
        tables = ", ".join(sorted(database.damaged))
        builder.warn(f"The file is damaged or cut short, so rows are missing from {tables}.")
    reader.tally.report(builder)
    trace = builder.finish(progress)
    if database.damaged and not trace.event_count:
        raise LanescopeError(source.fault or "it is a SQLite file that is damaged or cut short")
    return trace


def _reader_for(database: Database) -> type[CuptiReader]:
    if "StringTable" in database.tables or "_id_" in {
        column for name in database.tables if name.startswith(ACTIVITY) for column in database.columns(name)
    }:
        return NvprofReader
    if database.tables & {"StringIds", "NVTX_EVENTS"} or any(
        name.startswith(ACTIVITY) for name in database.tables
    ):
        return NsightReader
    if any(name.startswith("rocpd_") for name in database.tables):
        raise LanescopeError(
            "it is a ROCm database, which Lanescope does not read; "
            "record with `rocprofv3 --output-format json`, or export it as Chrome JSON"
        )
    raise LanescopeError("it is a SQLite file, but not from Nsight Systems or nvprof")
