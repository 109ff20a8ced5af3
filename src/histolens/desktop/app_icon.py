"""The icon: a lens on a few stained cells."""

import io
from functools import cache

from PIL import Image, ImageDraw

_SIDE = 1024
_EOSIN, _HEMATOXYLIN, _GROUND = "#f4b3d0", "#4b2a86", "#0b6bcb"
_NUCLEI = (
    (410, 285, 62, 50),
    (570, 390, 50, 62),
    (290, 420, 52, 60),
    (435, 450, 44, 44),
    (370, 585, 58, 48),
    (535, 560, 50, 54),
)
"""Centres and radii, across and down."""


def icon_file(kind: str) -> bytes:
    """The icon as the content of a "PNG", "ICO" or "ICNS" file."""
    content = io.BytesIO()
    picture = _picture() if kind == "ICNS" else _picture().reduce(4)
    picture.save(content, kind)
    return content.getvalue()


@cache
def _picture() -> Image.Image:
    picture = Image.new("RGBA", (_SIDE, _SIDE))
    draw = ImageDraw.Draw(picture)
    draw.rounded_rectangle((48, 48, 976, 976), 200, _GROUND)
    draw.line((620, 620, 810, 810), "white", 120)
    draw.circle((810, 810), 59, "white")
    draw.circle((440, 440), 305, _EOSIN, "white", 56)
    for x, y, across, down in _NUCLEI:
        draw.ellipse((x - across, y - down, x + across, y + down), _HEMATOXYLIN)
    return picture
