"""Failures that a user can understand and act on."""


class HistoLensError(ValueError):
    """Bad input or a refused action. The message names the cause in a user's words."""


class DamagedFileError(HistoLensError):
    """A stored file is not as it was saved. One that is out of reach, or newer, is not damaged."""


class Cancelled(Exception):
    """Raised by a progress callback to stop the work that called it."""


def describe(error: BaseException) -> str:
    """One sentence about any failure, for a status line or a report."""
    if isinstance(error, HistoLensError):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return f"{error.strerror}: {error.filename}" if error.filename else error.strerror
    if isinstance(error, MemoryError):
        return "There is not enough free memory for this."
    return f"Unexpected {type(error).__name__}: {error}"
