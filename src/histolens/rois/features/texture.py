"""Local texture, averaged over patches: stain, nuclei, fibres, clefts and lumina."""

from collections.abc import Iterator, Sequence
from functools import cache

import cv2
import numpy as np

from histolens.rois.map_grids import PATCH
from histolens.slides.resampling import halved

TEXTURE_HALO = 32
"""How far a measure looks around a pixel."""
LEVELS = 4
"""Texture is measured at full size and at each halving down to the size of a patch."""

AMOUNTS = slice(0, 18)
"""How much there is of each stain, of glass, and of nuclei and gaps of each size."""
ENERGIES = slice(18, 60)
"""The strength of edges, blobs, ridges, holes and clefts at each level."""
DIRECTIONS = slice(60, 72)
"""Threes: the direction of edges as a vector, and their strength."""
COMPARTMENTS = slice(72, 84)
"""Fours: the share of nuclei or of cytoplasm, and its two stains and grain."""
MEASURES = COMPARTMENTS.stop
HEMATOXYLIN, COUNTERSTAIN, GLASS, PALE, CLUSTERS = range(5)
FINE_EDGES = ENERGIES.start + 15

_HALVINGS = PATCH.bit_length() - 1
# Sobel's second derivatives: (xx + yy) / 2, (xx - yy) / 2 and xy.
_HESSIAN = np.array(
    [
        [[1, 0, 1], [0, -4, 0], [1, 0, 1]],
        [[0, -2, 0], [2, 0, 2], [0, -2, 0]],
        [[1, 0, -1], [0, 0, 0], [-1, 0, 1]],
    ],
    np.float32,
)


def texture_measures(channels: Sequence[np.ndarray]) -> np.ndarray:
    """(MEASURES, rows / PATCH, columns / PATCH) from `DetectorInput.channels`."""
    hematoxylin, _, density = channels
    # The root evens out the contrast of pale and of dark tissue.
    pyramids = [_pyramid(hematoxylin), _pyramid(np.sqrt(_positive(density + np.float32(0.02))))]
    halves = [halved(channel) for channel in channels]
    amounts = _amounts(*halves, *(pyramid[2] for pyramid in pyramids))
    energies, directions = [], []
    for level in range(LEVELS):
        for pyramid in pyramids:
            across, down = slopes(pyramid[level])
            edges = magnitude(across, down)
            energies += [_per_patch(edges, level), *_shapes(pyramid[level], level)]
            if level in (1, 2):
                directions += [
                    _per_patch(plane, level) for plane in _direction(across, down, edges)
                ]
    for level, plane in enumerate(_pyramid(halves[1], 2), 1):
        energies.append(_per_patch(magnitude(*slopes(plane)), level))
    return np.array([*amounts, *energies, *directions, *_compartments(*halves)])


def magnitude(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The length of a vector. OpenCV's own rounds differently from one run to the next."""
    squared = cv2.accumulateSquare(second, first * first)
    return np.sqrt(squared, out=squared)


def slopes(plane: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The gradient across and down."""
    return cv2.Sobel(plane, -1, 1, 0), cv2.Sobel(plane, -1, 0, 1)


def curvatures(plane: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The lower and the higher eigenvalue of the Hessian."""
    mean, spread = _hessian(plane)
    return mean - spread, mean + spread


@cache
def disc(diameter: int) -> np.ndarray:
    """A structuring element."""
    offsets = np.arange(diameter) - diameter // 2
    return (np.hypot(*np.meshgrid(offsets, offsets)) < diameter / 2 - 0.2).view(np.uint8)


def _amounts(
    hematoxylin: np.ndarray, counterstain: np.ndarray, density: np.ndarray, *quarters: np.ndarray
) -> Iterator[np.ndarray]:
    """From the channels at half size, and hematoxylin and density at a quarter."""
    for plane in hematoxylin, counterstain, _step(density, 0.2, -5), _step(density, 0.5, -4):
        yield _per_patch(plane, 1)
    # Openings and closings tell small nuclei and gaps from large ones.
    for plane in quarters:
        for diameter in 3, 7:
            for operation in cv2.MORPH_OPEN, cv2.MORPH_CLOSE:
                yield _per_patch(cv2.morphologyEx(plane, operation, disc(diameter)), 2)
    for plane in hematoxylin, counterstain:
        for level in 0.35, 0.7, 1.1:
            yield _per_patch(_step(plane, level, 3), 1)


def _compartments(
    hematoxylin: np.ndarray, counterstain: np.ndarray, density: np.ndarray
) -> Iterator[np.ndarray]:
    """From the channels at half size. Eroded compartments leave out their mixed edges."""
    nuclei = _step(hematoxylin, 0.6, 4)
    cytoplasm = (1 - nuclei) * _step(density, 0.25, 6)
    grain = magnitude(*slopes(hematoxylin))
    for share in cytoplasm, cv2.erode(cytoplasm, None), cv2.erode(nuclei, None):
        yield _per_patch(share, 1)
        yield from (_per_patch(share * plane, 1) for plane in (hematoxylin, counterstain, grain))


def _hessian(plane: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean of its eigenvalues, and how far they lie from that."""
    mean, *deviations = (cv2.filter2D(plane, -1, kernel) for kernel in _HESSIAN)
    return mean, magnitude(*deviations)


def _shapes(plane: np.ndarray, level: int) -> Iterator[np.ndarray]:
    """How much each patch is a blob, a ridge, a hole and a cleft."""
    mean, spread = _hessian(plane)
    hollow = _positive(mean)
    for bend in np.subtract(hollow, mean, out=mean), hollow:
        # As far as the two eigenvalues differ it is a line, and the rest of the bend is round.
        line = _per_patch(np.minimum(bend, spread), level)
        yield from (_per_patch(bend, level) - line, 2 * line)


def _positive(plane: np.ndarray) -> np.ndarray:
    return cv2.threshold(plane, 0, 0, cv2.THRESH_TOZERO)[1]


def _direction(across: np.ndarray, down: np.ndarray, edges: np.ndarray) -> list[np.ndarray]:
    """The gradient at twice its angle, so that the two sides of a fibre add up, and its size."""
    size = edges + np.float32(1e-3)
    return [(across * across - down * down) / size, 2 * across * down / size, size]


def _step(plane: np.ndarray, level: float, slope: float) -> np.ndarray:
    """A soft threshold, from 0 to 1."""
    ramp = cv2.addWeighted(plane, slope, plane, 0, 0.5 - slope * level)
    return ramp.clip(0, 1, out=ramp)


def _pyramid(plane: np.ndarray, count: int = LEVELS) -> list[np.ndarray]:
    levels = [plane]
    while len(levels) < count:
        levels.append(halved(cv2.GaussianBlur(levels[-1], (3, 3), 0)))
    return levels


def _per_patch(plane: np.ndarray, level: int) -> np.ndarray:
    return halved(plane, _HALVINGS - level)
