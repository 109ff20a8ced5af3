"""Where results that can be worked out again are kept, and under what names."""

import hashlib
from functools import cache
from importlib import metadata
from pathlib import Path

from histolens.common.files import user_folder

_REVISION = 3
"""Raised when the same inputs come to give other results, so that the cache is not used."""


def cache_folder(name: str) -> Path:
    """The folder for one kind of result, which may not exist yet."""
    return user_folder() / "results" / name


def cache_key(*inputs: object) -> str:
    """A hash that changes with any of the `inputs`, and with the version of HistoLens."""
    return hashlib.sha256(ascii((_REVISION, _version(), inputs)).encode()).hexdigest()[:24]


@cache
def _version() -> str:
    return metadata.version("napari-histolens")
