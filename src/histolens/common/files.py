"""Files that are either whole or absent."""

import os
import re
import secrets
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import TypeAlias, TypeVar

from platformdirs import user_data_dir

from histolens.common.errors import (
    DamagedFileError,
    HistoLensError,
    cause_of,
    may_be_held,
    too_long,
)

PathLike: TypeAlias = str | os.PathLike[str]
Answer = TypeVar("Answer")

_PARTIAL = re.compile(r"\.[0-9a-f]{12}\.partial")
_DAY_SECONDS = 86_400
_PAUSES_SECONDS = (0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.4, 0.5)
_FORBIDDEN = re.compile(r'[<>:"/\\|?*\x00-\x1f]')
_DEVICE = re.compile(r"(con|prn|aux|nul|conin\$|conout\$|(com|lpt)[0-9¹²³]) *(\.|$)", re.IGNORECASE)
_SAFE_NAME_BYTES = 150
"""It leaves room for endings within the 255 that file systems allow."""


def patiently(action: Callable[[], Answer]) -> Answer:
    """Do something to a file, trying for two seconds while another program holds it.

    On Windows a virus scanner, a sync client or another window that only reads a file keeps it
    from being replaced or deleted.
    """
    for pause in _PAUSES_SECONDS:
        try:
            return action()
        except OSError as error:
            if not may_be_held(error):
                raise
        time.sleep(pause)
    return action()


def delete_file(path: Path) -> None:
    """Delete a file, if it is there."""
    patiently(lambda: path.unlink(missing_ok=True))


@contextmanager
def atomic_path(path: PathLike, *, durable: bool = True) -> Iterator[Path]:
    """Yield a hidden temporary path that replaces `path` once the block has succeeded.

    `durable` waits for the disk, so that the file survives a power cut. Leave it on for
    anything that cannot be computed again.
    """
    target = Path(path)
    if problem := too_long(target) or _forbidden(target.name):
        raise HistoLensError(f"Could not write {target}: {problem}.")
    _clear_stale_partials(target.parent, int(time.time() // _DAY_SECONDS))
    partial = target.with_name(f".{secrets.token_hex(6)}.partial")
    try:
        yield partial
        if durable:
            with patiently(lambda: partial.open("r+b")) as written:
                os.fsync(written.fileno())
        patiently(lambda: partial.replace(target))
    except OSError as error:
        raise HistoLensError(f"Could not write {target}: {cause_of(error)}.") from error
    finally:
        with suppress(OSError):
            delete_file(partial)


def _forbidden(name: str) -> str:
    if os.name == "nt" and (_FORBIDDEN.search(name) or _DEVICE.match(name)):
        return f"Windows does not allow this name (try “{safe_name(name)}”)"
    return ""


@lru_cache(4096)
def _clear_stale_partials(folder: Path, day: int) -> None:
    """Delete what killed writers left, once a `day`. A younger file may still be in use."""
    with suppress(OSError):
        for path in folder.glob(".????????????.partial"):
            with suppress(OSError):
                is_stale = time.time() - path.stat().st_mtime > _DAY_SECONDS
                if is_stale and _PARTIAL.fullmatch(path.name):
                    path.unlink()


def write_bytes(path: PathLike, content: bytes, *, durable: bool = True) -> None:
    """Write a whole file atomically."""
    with atomic_path(path, durable=durable) as partial:
        partial.write_bytes(content)


def read_bytes(path: PathLike, limit: int) -> bytes:
    """A whole file of at most `limit` bytes, or an error that says what is wrong with it."""
    source = Path(path)
    try:
        if source.stat().st_size > limit:
            raise HistoLensError(f"{source.name} is over the limit of {limit / 1e6:,.0f} MB.")
        content = patiently(source.read_bytes)
    except OSError as error:
        raise unreadable(source, error) from error
    if not content:
        raise DamagedFileError(f"{source.name} is empty.")
    return content


def unreadable(path: Path, error: OSError) -> HistoLensError:
    """The report of a file that is missing, forbidden or on a disk that has gone."""
    return HistoLensError(f"Could not read {path}: {cause_of(error)}.")


def real_path(path: PathLike) -> Path:
    """The absolute path with its links followed, where the drive can tell: virtual ones may not."""
    try:
        return Path(os.path.realpath(path))
    except OSError:
        return Path(path).absolute()


def user_folder() -> Path:
    """Where settings and work outside any project are kept. `HISTOLENS_HOME` overrides it."""
    return Path(os.environ.get("HISTOLENS_HOME") or user_data_dir("HistoLens", appauthor=False))


def new_folder(parent: Path, name: str) -> Path:
    """Create `name` in `parent`, or `name-2` and so on, so that nothing there is replaced."""
    name = safe_name(name)
    number, folder = 1, parent / name
    while True:
        try:
            folder.mkdir()
        except FileExistsError:
            number += 1
            folder = parent / f"{name}-{number}"
        except OSError as error:
            raise HistoLensError(f"Could not create {folder}: {cause_of(error)}.") from error
        else:
            return folder


def safe_name(text: str) -> str:
    """`text` as a file name that every system allows, also with a suffix after it.

    >>> safe_name("HE 1/2"), safe_name("Aux.png"), safe_name("Reader A, M.D. ")
    ('HE 1-2', '_Aux.png', 'Reader A, M.D')
    """
    name = _FORBIDDEN.sub("-", text)
    while len(name.encode(errors="surrogatepass")) > _SAFE_NAME_BYTES:
        name = name[: min(len(name) - 1, _SAFE_NAME_BYTES)]
    name = name.rstrip(". ")
    return f"_{name}" if not name or _DEVICE.match(name) else name
