"""Files that are either whole or absent."""

import os
import re
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import TypeAlias

from platformdirs import user_data_dir

from histolens.common.errors import DamagedFileError, HistoLensError

PathLike: TypeAlias = str | os.PathLike[str]

_PARTIAL = re.compile(r"\.[0-9a-f]{12}\.partial")
_DAY_SECONDS = 86_400


@contextmanager
def atomic_path(path: PathLike, *, durable: bool = True) -> Iterator[Path]:
    """Yield a hidden temporary path that replaces `path` once the block has succeeded.

    `durable` waits for the disk, so that the file survives a power cut. Leave it on for
    anything that cannot be computed again.
    """
    target = Path(path)
    _clear_stale_partials(target.parent, int(time.time() // _DAY_SECONDS))
    partial = target.with_name(f".{secrets.token_hex(6)}.partial")
    try:
        yield partial
        if durable:
            with partial.open("r+b") as written:
                os.fsync(written.fileno())
        partial.replace(target)
    except OSError as error:
        raise HistoLensError(f"Could not write {target}: {error.strerror or error}.") from error
    finally:
        with suppress(OSError):
            partial.unlink()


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
        content = source.read_bytes()
    except OSError as error:
        raise HistoLensError(f"Could not read {source}: {error.strerror or error}.") from error
    if not content:
        raise DamagedFileError(f"{source.name} is empty.")
    return content


def user_folder() -> Path:
    """Where settings and work outside any project are kept. `HISTOLENS_HOME` overrides it."""
    return Path(os.environ.get("HISTOLENS_HOME") or user_data_dir("HistoLens", appauthor=False))


def new_folder(parent: Path, name: str) -> Path:
    """Create `name` in `parent`, or `name-2` and so on, so that nothing there is replaced."""
    number, folder = 1, parent / name
    while True:
        try:
            folder.mkdir()
        except FileExistsError:
            number += 1
            folder = parent / f"{name}-{number}"
        except OSError as error:
            raise HistoLensError(f"Could not create {folder}: {error.strerror}.") from error
        else:
            return folder


def safe_name(text: str) -> str:
    """`text` without the characters that some system forbids in a file name."""
    return re.sub(r'[<>:"/\\|?*\x00-\x1f]', "-", text)
