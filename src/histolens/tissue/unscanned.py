"""Areas that show no specimen: margins, black fill, and the surround of an eyepiece."""

import cv2
import numpy as np

from histolens.slides import Window
from histolens.tissue.density import BLACK_LEVEL

_PROBE_LINES = 64
_SURROUND_LEVEL, _SURROUND_TINT = 45, 14
"""A phone's camera lifts the dark around an eyepiece this far, and leaves it about grey."""
_RIM = 0.014
"""The surround fades into the picture over this share of its width."""
_LEAST_FILL_CELLS = 48
_LEAST_MARGIN = 0.015


def frame_of(rgb: np.ndarray) -> Window:
    """The rectangle inside any black or pure white margin, so that a margin changes nothing."""
    frame = Window.whole(rgb.shape)
    corners = rgb[0, 0].tolist(), rgb[-1, -1].tolist()
    if all(BLACK_LEVEL < sum(corner) / 3 < 254 for corner in corners):
        return frame
    top, bottom = _span(rgb)
    left, right = _span(rgb[top:bottom].swapaxes(0, 1))
    return Window(top, left, bottom, right)


def black_areas(cells: np.ndarray) -> np.ndarray:
    """Where a small uint8 RGB picture is black fill or a surround, and not black ink or stain."""
    found = np.zeros(cells.shape[:2], np.uint8)
    dark = cv2.inRange(cells, (0,) * 3, (_SURROUND_LEVEL,) * 3)
    if cv2.countNonZero(dark) < _LEAST_FILL_CELLS:
        return found.view(bool)
    corners = [(row, column) for row in (0, -1) for column in (0, -1)]
    grey = [at for at in corners if dark[at] and np.ptp(cells[at]) <= _SURROUND_TINT]
    if len(grey) > 2:
        areas = cv2.connectedComponents(dark)[1]
        surround = np.isin(areas, [areas[at] for at in grey])
        rim = 2 * round(_RIM * max(dark.shape)) + 1
        found |= cv2.dilate(surround.view(np.uint8), disc(rim))
    black = cv2.inRange(cells, (0,) * 3, (BLACK_LEVEL // 2,) * 3)
    _, areas, sizes, _ = cv2.connectedComponentsWithStats(black)
    left, top, width, height, area = sizes.T
    at_edge = (left * top == 0) | (left + width == dark.shape[1]) | (top + height == dark.shape[0])
    # Missing tiles are rectangles. A black nucleus is round, and smaller than an outer margin.
    fill = (area > 0.95 * width * height) | (
        (at_edge | (area > 0.5 * width * height)) & (area > _LEAST_MARGIN * dark.size)
    )
    fill[0] = False
    fill &= area >= _LEAST_FILL_CELLS
    return (found | cv2.dilate(fill.view(np.uint8).take(areas), None)).view(bool)


def disc(diameter: int) -> np.ndarray:
    """A round structuring element."""
    return cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (diameter, diameter))


def _span(rgb: np.ndarray) -> tuple[int, int]:
    """The first row that is not margin, and the one after the last."""
    probe = np.ascontiguousarray(rgb[:, :: max(rgb.shape[1] // _PROBE_LINES, 1)])
    grey = cv2.cvtColor(probe, cv2.COLOR_RGB2GRAY)
    live = np.flatnonzero(((grey > BLACK_LEVEL) & (grey < 255)).any(1))
    if not len(live):
        return 0, len(rgb)
    top, bottom = int(live[0]), int(live[-1]) + 1
    # The probe can miss the tip of a small piece of tissue, so the rows beyond are checked whole.
    while top and not _is_margin(rgb[top - 1]):
        top -= 1
    while bottom < len(rgb) and not _is_margin(rgb[bottom]):
        bottom += 1
    return top, bottom


def _is_margin(row: np.ndarray) -> bool:
    grey = cv2.cvtColor(np.ascontiguousarray(row[None]), cv2.COLOR_RGB2GRAY)
    return not ((grey > BLACK_LEVEL) & (grey < 255)).any()
