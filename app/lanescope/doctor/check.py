"""The result of one check."""

from enum import StrEnum
from typing import NamedTuple


class Status(StrEnum):
    OK = "ok"
    WARNING = "warning"
    MISSING = "missing"


class Check(NamedTuple):
    check: str
    status: Status
    finding: str
    fix: str | None = None
    value: int | None = None
    """The finding's figure, in `unit`."""
    unit: str | None = None
