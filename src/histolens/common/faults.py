"""What may be told of an unexpected error.

An error's own text can hold any name of an image, a patient or a folder, and so can the path of a
user's script. So nothing is scrubbed: the details are built from the code's names and versions.
"""

import os
import re
import site
import sys
import sysconfig
import traceback
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

_PACKAGE = Path(os.path.abspath(__file__)).parents[1]  # noqa: PTH100
_DISTRIBUTIONS = (
    *("napari-histolens", "napari", "numpy", "scipy", "opencv-python-headless", "tifffile"),
    *("openslide-bin", "vispy", "PyQt6", "PySide6", "torch", "transformers"),
)
_MOST_ERRORS, _MOST_FRAMES = 8, 40


class WorkerFault(Exception):  # noqa: N818
    """Stands in for an unexpected error of another process, whose traceback would not travel."""

    @classmethod
    def of(cls, error: BaseException) -> "WorkerFault":
        return cls(kind_of(error), _trace(error))


def fault_details(error: BaseException) -> str:
    """The kinds of `error` and its causes, where in the code they arose, and the versions in use.

    >>> details = fault_details(KeyError("patient 17.svs"))
    >>> "KeyError" in details, "patient" in details
    (True, False)
    """
    return f"{_trace(error)}\n\n{_system()}"


def kind_of(error: BaseException) -> str:
    """The name of the error's class, or of its nearest base that Python or a library defines."""
    if isinstance(error, WorkerFault):
        return error.args[0]
    for kind in type(error).__mro__:
        module = sys.modules.get(kind.__module__)
        if kind.__module__ == "builtins" and getattr(module, kind.__name__, None) is kind:
            return kind.__name__
        is_library = _library_path(getattr(module, "__file__", None) or "")
        if is_library and getattr(module, kind.__name__, None) is kind:
            return f"{kind.__module__}.{kind.__name__}"
    return BaseException.__name__


def causes(error: BaseException) -> list[BaseException]:
    """`error`, and then the errors that led to it."""
    found = [error]
    for each in found:
        earlier = [each.__cause__ or each.__context__]
        earlier += each.exceptions if isinstance(each, BaseExceptionGroup) else ()
        for cause in earlier:
            is_new = all(cause is not known for known in found)
            if cause is not None and is_new and len(found) < _MOST_ERRORS:
                found.append(cause)
    return found


def passed_through_histolens(error: BaseException) -> bool:
    """Whether HistoLens's own code was running when `error` or one of its causes arose."""
    places = (place for each in causes(error) for place in _places(each))
    return any(place.startswith(f"{_PACKAGE.name}/") for place in places)


def _trace(error: BaseException) -> str:
    parts = []
    for each in causes(error):
        if isinstance(each, WorkerFault):
            parts.append(each.args[1])
            continue
        number = each.errno if isinstance(each, OSError) else None
        title = kind_of(each) + (f" (errno {number})" if type(number) is int else "")
        parts.append("\n  ".join([title, *list(_places(each))[-_MOST_FRAMES:]]))
    return "\nafter ".join(parts)


def _places(error: BaseException) -> Iterator[str]:
    for frame, line in traceback.walk_tb(error.__traceback__):
        path = _library_path(frame.f_code.co_filename)
        yield f"{path}:{line} in {frame.f_code.co_name}" if path else "(other code)"


def _library_path(file: str) -> str:
    """A file of HistoLens, a library or Python, from its package down. Otherwise nothing."""
    path = Path(os.path.normpath(file))
    for folder, name in _library_folders():
        if path.is_relative_to(folder):
            return (name / path.relative_to(folder)).as_posix()
    return ""


@cache
def _library_folders() -> list[tuple[Path, Path]]:
    installed = map(Path, [*site.getsitepackages(), site.getusersitepackages()])
    # On Windows the list also has the environment itself, where a user may keep scripts.
    folders = [folder for folder in installed if folder.name.endswith("-packages")]
    folders.append(Path(sysconfig.get_path("stdlib")))
    return [(_PACKAGE, Path(_PACKAGE.name)), *((folder, Path()) for folder in folders)]


@cache
def _system() -> str:
    import platform
    from importlib import metadata

    # Whoever builds a kernel can put a name after its number.
    number = re.match(r"[\d.]*", platform.version() if os.name == "nt" else platform.release())
    lines = [
        f"{platform.system()} {number[0] if number else ''} {platform.machine()}",
        f"Python {platform.python_version()}",
    ]
    for name in _DISTRIBUTIONS:
        with suppress(metadata.PackageNotFoundError):
            lines.append(f"{name} {metadata.version(name)}")
    return "\n".join(lines)
