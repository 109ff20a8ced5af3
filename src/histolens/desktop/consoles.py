"""Running without a console."""

import os
import subprocess
import sys
from pathlib import Path
from typing import Any

UNSEEN: dict[str, Any] = {
    "stdin": subprocess.DEVNULL,
    "creationflags": getattr(subprocess, "CREATE_NO_WINDOW", 0),
}
"""Options of `subprocess` with which a child flashes no console, and waits for no answer."""


def give_missing_streams() -> None:
    """Under `pythonw` there is nowhere to print, and libraries that try would fail."""
    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:
            setattr(sys, name, Path(os.devnull).open("w", encoding="utf-8", errors="replace"))  # noqa: SIM115
