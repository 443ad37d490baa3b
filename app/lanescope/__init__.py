"""A timeline analyzer for GPU programs.

The names in `__all__` are the public interface. Every submodule is internal, and may change.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from lanescope.api import Trace, open
    from lanescope.errors import LanescopeError
    from lanescope.recording import record

__all__ = ["LanescopeError", "Trace", "open", "record"]

# Imported on first use, so that a recorded program or `--help` never pays for NumPy and Arrow.
_HOMES = {
    "LanescopeError": "lanescope.errors",
    "Trace": "lanescope.api",
    "open": "lanescope.api",
    "record": "lanescope.recording",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'lanescope' has no attribute {name!r}")
    globals()[name] = value = getattr(import_module(_HOMES[name]), name)
    return value
