"""Small choices that are remembered between runs."""

from contextlib import suppress
from pathlib import Path
from typing import Any, ClassVar

from pydantic import JsonValue

from histolens.common.errors import HistoLensError
from histolens.common.files import user_folder, write_bytes
from histolens.common.stored import Stored


class _Preferences(Stored):
    FORMAT: ClassVar[str] = "settings file"

    values: dict[str, JsonValue]


def _path() -> Path:
    return user_folder() / "settings.json"


def remembered() -> dict[str, Any]:
    """All remembered values by key, unchecked."""
    try:
        return _Preferences.load(_path()).values
    except HistoLensError:
        return {}


def recall(key: str, default: Any = None) -> Any:
    """The value last remembered under `key`, if it has the type of `default`."""
    value = remembered().get(key, default)
    return value if default is None or isinstance(value, type(default)) else default


def remember(key: str, value: JsonValue) -> None:
    """Keep `value` for the next run. A failure to write is ignored."""
    values = remembered()
    if key not in values or values[key] != value:
        with suppress(HistoLensError, OSError):
            _path().parent.mkdir(parents=True, exist_ok=True)
            content = _Preferences(values=values | {key: value}).to_bytes()
            write_bytes(_path(), content, durable=False)
