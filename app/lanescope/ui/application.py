"""Starts Qt."""

import sys

from PySide6.QtWidgets import QApplication

_SWITCH_SECONDS = 0.0005


def application() -> QApplication:
    existing = QApplication.instance()
    if isinstance(existing, QApplication):
        return existing
    # A frame makes hundreds of NumPy calls, and each may wait this long for a busy worker's lock.
    sys.setswitchinterval(_SWITCH_SECONDS)
    app = QApplication(["lanescope"])
    app.setApplicationName("Lanescope")
    app.setDesktopFileName("lanescope")
    app.setStyle("Fusion")
    return app
