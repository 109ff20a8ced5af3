"""How a detector file names a model's folder without its path, which may name people."""

import os
import re
from contextlib import suppress
from pathlib import Path, PureWindowsPath

from histolens.common.errors import HistoLensError
from histolens.common.files import safe_name, user_folder, write_bytes
from histolens.common.seals import Seal

_STORED = re.compile(r"folder:([0-9a-f-]{33}):(.*)", re.DOTALL)


def stored_name(model: str) -> str:
    """`model` as a file holds it. The path of a folder is noted in the user's own folder."""
    if not _is_path(model):
        return model
    key = Seal.of_user("model").on(model)
    with suppress(OSError, HistoLensError):
        if not (note := _note(key)).exists():
            note.parent.mkdir(parents=True, exist_ok=True)
            write_bytes(note, os.fsencode(model))
    return f"folder:{key}:{short_name(model)}"


def restored_name(model: str) -> str:
    """The path of a stored folder, if this user noted it. Otherwise `model`."""
    if stored := _STORED.fullmatch(model):
        with suppress(OSError):
            return os.fsdecode(_note(stored[1]).read_bytes())
    return model


def short_name(model: str) -> str:
    """The hub name, or the folder's own name."""
    if stored := _STORED.fullmatch(model):
        return stored[2]
    return PureWindowsPath(model).name if _is_path(model) else model


def local_folder(model: str) -> Path | None:
    """The folder of a model, or None for a hub name."""
    if not _STORED.fullmatch(model) and Path(model).is_dir():
        return Path(model)
    if not (_is_path(model) or _STORED.fullmatch(model)):
        return None
    copy = user_folder() / "models" / safe_name(short_name(model).strip(".") or "model")
    if not copy.is_dir():
        raise HistoLensError(
            f"The model {short_name(model)} is in no such folder on this computer. "
            f"Copy its folder to {copy}."
        )
    return copy


def _is_path(model: str) -> bool:
    """Whether it is an absolute path, of any system."""
    return bool(PureWindowsPath(model).root)


def _note(key: str) -> Path:
    return user_folder() / "model-paths" / key
