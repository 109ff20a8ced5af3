"""Pictures of cells for the canvas. Their cost depends on the screen, not on the slide."""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from histolens.annotations.counts.cell_exchange import NEGATIVE, POSITIVE, UNSCORED
from histolens.cells.counted_cells import Cells
from histolens.cells.hot_spots import HotSpot
from histolens.cells.nuclei import FRACTION_BITS, indices_in, places_in
from histolens.slides import Window

_MOST_OUTLINES, _MOST_DOTS = 12_000, 150_000
_OUTLINED_RADIUS = 3
"""In screen pixels. A smaller nucleus is a dot."""
_MARGIN = 40
_DARK, _HOT = (20, 20, 20, 255), (255, 215, 0, 255)


def draw_cells(
    cells: Cells,
    window: Window,
    removed: Sequence[tuple[float, float]] = (),
    hot_spot: HotSpot | None = None,
) -> np.ndarray:
    """uint8 RGBA over `window`: outlines or dots, the hand edits, and the hot spot's circle."""
    picture = np.zeros((*window.shape, 4), np.uint8)
    colours = [(*each, 255) for each in (NEGATIVE if cells.is_scored else UNSCORED, POSITIVE)]
    radii = cells.nuclei[:: len(cells) // 200 + 1].radii
    radius = float(np.median(radii)) / window.downsample if len(radii) else _OUTLINED_RADIUS
    shown = cells.nuclei.within(window)
    if radius >= _OUTLINED_RADIUS and len(shown) <= _MOST_OUTLINES:
        _outlines(picture, cells, window, colours, 1 if radius < 9 else 2)
    else:
        # An even sample in no order of colour, so that the mix that shows is the true one.
        shown = shown[:: len(shown) // _MOST_DOTS + 1]
        rows, columns = indices_in(window, cells.centres[shown])
        packed = np.array(colours, np.uint8).view(np.uint32).take(cells.positive[shown])
        plane, side = picture.view(np.uint32)[..., 0], min(max(round(1.5 * radius), 1), 3)
        for down, across in np.ndindex(side, side):
            plane[(rows - down).clip(0), (columns - across).clip(0)] = packed
    size = round(min(max(radius, 4), 14))
    for points, marker in (
        (cells.centres[list(cells.by_hand)], cv2.MARKER_DIAMOND),
        (np.reshape(removed, (-1, 2)), cv2.MARKER_TILTED_CROSS),
    ):
        for row, column in np.rint(places_in(window, points)).astype(int).tolist():
            for colour, width in (((255, 255, 255, 255), 3), (_DARK, 1)):
                cv2.drawMarker(picture, (column, row), colour, marker, size, width)
    if hot_spot is not None:
        turns = np.linspace(0, 2 * math.pi, 360)[:, None]
        ring = hot_spot.centre + hot_spot.radius * np.hstack([np.sin(turns), np.cos(turns)])
        ring = np.rint(places_in(window, ring)[:, ::-1]).astype(np.int32, order="C")
        for colour, width in ((_DARK, 5), (_HOT, 2)):
            cv2.polylines(picture, [ring], True, colour, width)
    return picture


def _outlines(
    picture: np.ndarray, cells: Cells, window: Window, colours: Sequence[object], width: int
) -> None:
    near = cells.nuclei.within(window.padded(math.ceil(_MARGIN / min(window.downsample, 1))))
    polygons, positive = cells.nuclei[near].polygons(window), cells.positive[near]
    for colour, chosen in zip(colours, (~positive, positive), strict=True):
        if chosen.any():
            cv2.polylines(picture, polygons[chosen], True, colour, width, shift=FRACTION_BITS)


def draw_density(density: np.ndarray) -> np.ndarray:
    """uint8 RGBA: from clear where there are no cells, through purple, to yellow at the most."""
    levels = cv2.convertScaleAbs(density, None, 255 / max(float(density.max()), 1e-9))
    picture = cv2.cvtColor(cv2.applyColorMap(levels, cv2.COLORMAP_INFERNO), cv2.COLOR_BGR2RGBA)
    picture[..., 3] = cv2.multiply(levels, 5)
    return picture
