"""The white point or a stain vector, from a click on the image."""

import numpy as np

from histolens.common.errors import HistoLensError
from histolens.slides import ImageLike, Window, open_image
from histolens.stains.vectors import Triple, triple, unit
from histolens.tissue.artefacts import find_artefacts
from histolens.tissue.density import BLACK_LEVEL, MIN_STAINED_DENSITY, White, optical_density

_GLASS_RADIUS, _STAIN_RADIUS = 4, 2
_MIN_GLASS_LEVEL = 100


def pick_white(image: ImageLike, row: float, column: float) -> White:
    """The colour of the glass around a full-resolution pixel."""
    colour = np.median(_around(image, row, column, _GLASS_RADIUS), axis=0)
    if colour.min() < _MIN_GLASS_LEVEL:
        raise HistoLensError("That spot is too dark to be glass. Click where there is no tissue.")
    return triple(colour)


def pick_vector(image: ImageLike, row: float, column: float, white: White) -> Triple:
    """The stain vector of the tissue around a full-resolution pixel."""
    colours = _around(image, row, column, _STAIN_RADIUS)
    density = np.median(optical_density(colours, white), axis=0)
    if density.sum() < MIN_STAINED_DENSITY:
        raise HistoLensError("That spot has almost no stain. Click on well-stained tissue.")
    if np.median(colours, axis=0).max() <= BLACK_LEVEL:
        raise HistoLensError("That spot is too dark to show a colour. Click on lighter tissue.")
    return triple(unit(density))


def _around(image: ImageLike, row: float, column: float, radius: int) -> np.ndarray:
    slide = open_image(image)
    if not (-0.5 <= row < slide.shape[0] and -0.5 <= column < slide.shape[1]):
        raise HistoLensError("That spot is outside the image.")
    top, left = round(row), round(column)
    window = Window(top, left, top + 1, left + 1).padded(radius).clipped(slide.window())
    return find_artefacts(slide).evenly_lit(slide.read(window), window).reshape(-1, 3)
