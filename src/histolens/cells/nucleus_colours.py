"""The optical density in and around each nucleus, on the image's own pixels."""

import math
from dataclasses import replace

import cv2
import numpy as np

from histolens.cells.nuclei import CORNERS, Nuclei, places_in
from histolens.slides import Slide, Window
from histolens.tissue.artefacts import find_artefacts
from histolens.tissue.density import PURE_WHITE, optical_density, total_density

_RINGS = 0.9 * np.sqrt((np.arange(5) + 0.5) / 5)
"""Rings of equal area. They stop short of the rim, which is blurred with what lies outside."""
_AROUND = 1.5
_SCALES = np.append(_RINGS, _AROUND).astype(np.float32)[:, None, None]
_AT_ONCE = 20_000
_OVERVIEW_SIDE = 512


def under_white(slide: Slide, window: Window) -> np.ndarray:
    """The uint8 pixels of `window` as they would be under even, white light."""
    artefacts = find_artefacts(slide)
    rgb = artefacts.evenly_lit(slide.read(window), window)
    return cv2.transform(rgb, np.diag(255 / np.array(artefacts.white)))


def overview_densities(slide: Slide) -> tuple[Window, np.ndarray]:
    """A coarse grid over the whole image, and its optical densities."""
    window = slide.overview(_OVERVIEW_SIDE)
    return window, optical_density(under_white(slide, window), PURE_WHITE)


def with_colours(nuclei: Nuclei, rgb: np.ndarray, window: Window) -> Nuclei:
    """`nuclei` with the densities that they have in `rgb`, which is `window` under white."""
    densities, surroundings = np.empty((2, len(nuclei), 3), np.float32)
    for start in range(0, len(nuclei), _AT_ONCE):
        part = slice(start, start + _AT_ONCE)
        corners = nuclei.corners[part, None].astype(np.float32) / np.float32(window.downsample)
        places = places_in(window, nuclei.centres[part])[:, None, None] + corners * _SCALES
        rows, columns = np.moveaxis(places.reshape(len(places), -1, 2), 2, 0).copy()
        colours = cv2.remap(rgb, columns, rows, cv2.INTER_NEAREST, None, cv2.BORDER_REPLICATE)
        inside, around = np.split(optical_density(colours, PURE_WHITE), [-CORNERS], 1)
        densities[part] = np.einsum("npc->nc", inside) / inside.shape[1]
        # The darker half may be other nuclei.
        clearer = total_density(around).argsort(1)[:, : CORNERS // 2, None]
        surroundings[part] = np.take_along_axis(around, clearer, 1).mean(1)
    return replace(nuclei, densities=densities, surroundings=surroundings)


def measured(slide: Slide, nuclei: Nuclei, downsample: float) -> Nuclei:
    """Nuclei that lie near each other, with their colours read from the slide."""
    if not len(nuclei):
        return nuclei
    reach = math.ceil(_AROUND * float(np.abs(nuclei.corners).max())) + 1
    (top, left), (bottom, right) = nuclei.centres.min(0), nuclei.centres.max(0)
    window = Window(int(top), int(left), int(bottom) + 1, int(right) + 1).padded(reach)
    window = window.at(downsample).clipped(slide.window())
    return with_colours(nuclei, under_white(slide, window), window)
