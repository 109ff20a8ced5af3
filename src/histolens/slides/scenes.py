"""Paths that name one scene of a file, as `slide.czi#2` does. Scenes count from 1."""

import os
import re
from pathlib import Path

from histolens.common.files import PathLike

_SCENE = re.compile(r"(.+\.\w+)#([0-9]{1,6})")
_SUFFIX = re.compile(r"((\.ome)?\.\w+)?$", re.IGNORECASE)


def scene_path(file: PathLike, scene: int | None) -> Path:
    """The path of a scene, which opens like that of a file.

    >>> scene_path("slide.czi", 2).name, scene_path("slide.czi", None).name
    ('slide.czi#2', 'slide.czi')
    """
    return Path(file) if scene is None else Path(f"{os.fspath(file)}#{scene}")


def split_scene(path: PathLike) -> tuple[Path, int | None]:
    """The file that a path refers to, and the scene in it, if it names one."""
    whole = Path(path)
    found = _SCENE.fullmatch(whole.name)
    if found is None or os.path.lexists(whole):
        return whole, None
    return whole.with_name(found[1]), int(found[2])


def scene_name(name: str, scene: int | None) -> str:
    """What a scene of the file `name` is called in lists, and in the names of its outputs.

    >>> scene_name("case 1/slide.ome.tif", 2)
    'case 1/slide (scene 2).ome.tif'
    """
    return name if scene is None else _SUFFIX.sub(rf" (scene {scene})\g<0>", name, count=1)
