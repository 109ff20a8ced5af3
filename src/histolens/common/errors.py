"""Failures that a user can understand and act on."""

import errno
import logging
import os
import sys
from functools import cache

from histolens.common.faults import kind_of

MAX_NAME = 255
_WINDOWS_MAX_PATH = 259
# A folder must leave room for a short name in it.
_WINDOWS_MAX_FOLDER = _WINDOWS_MAX_PATH - 12
_SHARING_VIOLATION, _LOCK_VIOLATION, _NAME_TOO_LONG = 32, 33, 206

LOG = logging.getLogger("histolens")


class HistoLensError(ValueError):
    """Bad input or a refused action. The message names the cause in a user's words."""


class DamagedFileError(HistoLensError):
    """A stored file is not as it was saved. One that is out of reach, or newer, is not damaged."""


class Cancelled(Exception):
    """Raised by a progress callback to stop the work that called it."""


def may_be_held(error: OSError) -> bool:
    """Whether the cause may be that another program has the file open.

    Windows mostly just denies access then. A Windows share says "busy" to other systems.
    """
    return error.errno == (errno.EACCES if os.name == "nt" else errno.EBUSY)


@cache
def longest_path() -> int:
    """The most characters in a file's path. Windows has its old limit unless that was lifted."""
    if sys.platform == "win32":
        import ctypes

        is_lifted = getattr(ctypes.windll.ntdll, "RtlAreLongPathsEnabled", lambda: 0)
        return 32_767 if is_lifted() & 0xFF else _WINDOWS_MAX_PATH
    return 4095


def too_long(path: str | os.PathLike[str], room: int = 0) -> str:
    """Why `path`, with `room` for more characters after it, is too long. Empty if it is not."""
    whole = os.path.abspath(path)  # noqa: PTH100
    if len(os.path.basename(whole)) > MAX_NAME:  # noqa: PTH119
        return f"The name has more than {MAX_NAME} characters"
    if (excess := len(whole) + room - longest_path()) > 0 and not whole.startswith("\\\\?\\"):
        return (
            f"The path is too long for this computer, by {excess} characters "
            "(use shorter names, or a folder nearer the top of the drive)"
        )
    return ""


def cause_of(error: OSError) -> str:
    """Why a file could not be used. Windows' own words often mislead, as "No such file" does."""
    code = getattr(error, "winerror", None)
    paths = [path for path in (error.filename2, error.filename) if isinstance(path, str)]
    room = _WINDOWS_MAX_PATH - _WINDOWS_MAX_FOLDER if code == _NAME_TOO_LONG else 0
    if reason := next(filter(None, (too_long(path, room) for path in paths)), ""):
        return reason
    if code in (_SHARING_VIOLATION, _LOCK_VIOLATION):
        return "Another program has it open (close it there, and try again)"
    if may_be_held(error) and any(map(os.path.isfile, paths)):
        return "Another program has it open (close it there, and try again), or it is protected"
    return error.strerror or str(error)


def is_expected(error: BaseException) -> bool:
    """Whether the cause lies in the input or the computer, and not in the program."""
    return isinstance(error, HistoLensError | OSError | MemoryError | Cancelled)


def describe(error: BaseException) -> str:
    """One sentence about any failure, for a status line or a report.

    An unexpected error also goes to `LOG`, from where the window and the command offer details.
    """
    if not is_expected(error):
        LOG.error("Unexpected error", exc_info=error)
        return f"Unexpected error in HistoLens ({kind_of(error)}). It is not something you did."
    if isinstance(error, OSError) and error.strerror:
        path = error.filename2 or error.filename
        return f"{cause_of(error)}: {path}" if path else cause_of(error)
    if isinstance(error, MemoryError):
        return "There is not enough free memory for this."
    return "Cancelled." if isinstance(error, Cancelled) else str(error) or kind_of(error)
