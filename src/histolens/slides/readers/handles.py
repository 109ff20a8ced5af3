"""A file that a native library holds open."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any


class FileHandle:
    """Opens the file again after a fork, or after it was dropped."""

    def __init__(self, path: Path, opener: Callable[[Path], Any]) -> None:
        self.path, self._opener = path, opener
        self._open: tuple[int, Any] | None = None

    def get(self) -> Any:
        """The library's object for the file, shared by all threads."""
        current = self._open
        if current is None or current[0] != os.getpid():
            current = self._open = os.getpid(), self._opener(self.path)
        return current[1]

    def drop(self) -> None:
        """The file closes once no thread is reading it any more."""
        self._open = None
