"""The standard features: local texture, pooled over ever wider surroundings."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Self, TypeAlias

import cv2
import numpy as np

from histolens.common.progress import Progress
from histolens.common.threads import thread_map
from histolens.rois.covering import measured
from histolens.rois.detector_input import DetectorInput
from histolens.rois.features import texture
from histolens.rois.map_grids import PATCH, aligned, blurred, doubled
from histolens.slides import Window
from histolens.slides.resampling import halved

POOLING = (0.7, 0.9, 1.0, 1.2)
"""The blur of each level, in its own cells. Each level has half the size of the one before."""
HALO = 48
"""How far the features look around a patch, in patches."""

_OUTLINED = (texture.HEMATOXYLIN, texture.COUNTERSTAIN, texture.GLASS, texture.FINE_EDGES)
_ENCLOSING = (texture.HEMATOXYLIN, texture.GLASS, texture.PALE, texture.CLUSTERS)
_ENCLOSURE_DIAMETERS = (5, 11, 21)
_ENCLOSURES = 4 * len(_ENCLOSING) * len(_ENCLOSURE_DIAMETERS)
_MEASURES = range(texture.MEASURES)
_KINDS = {
    "amount": len(_MEASURES[texture.AMOUNTS]),
    "energy": len(_MEASURES[texture.ENERGIES]),
    "compartment": len(_MEASURES[texture.COMPARTMENTS]),
    "direction": len(_MEASURES[texture.DIRECTIONS]) // 3 * 2,
    "outline": 3 * len(_OUTLINED),
}
_DESCRIBED = sum(_KINDS.values())
"""How many features every level has. The first has the enclosures too."""

_Describer: TypeAlias = Callable[[np.ndarray], Iterator[np.ndarray]]


@dataclass(frozen=True)
class Features:
    """Planes (count, rows, columns) over one window. Each level has half the size of the last."""

    window: Window
    """The area and grid of the first level."""
    levels: Sequence[np.ndarray]

    @property
    def count(self) -> int:
        """How many features describe each place."""
        return sum(map(len, self.levels))

    @property
    def level_of_each(self) -> np.ndarray:
        """The level that each feature belongs to."""
        return np.repeat(range(len(self.levels)), [len(planes) for planes in self.levels])

    def at(self, places: np.ndarray) -> np.ndarray:
        """The features (places, count) at flat indices into the first level."""
        first, *wider = self.levels
        rows, columns = np.divmod(places, self.window.shape[1])
        found = [first.reshape(len(first), -1).take(places, axis=1).T]
        for halvings, planes in enumerate(wider, 1):
            height, width = planes.shape[1:]
            (near_rows, down), (near_columns, across) = (
                _taps(*axis, halvings) for axis in ((rows, height), (columns, width))
            )
            cells = (near_rows[:, :, None] * width + near_columns[:, None]).reshape(-1, 9)
            weights = (down[:, :, None] * across[:, None]).reshape(-1, 1, 9)
            found.append((weights @ planes.reshape(len(planes), -1).T.copy().take(cells, 0))[:, 0])
        return np.hstack(found)

    def projected(self, matrix: np.ndarray, bias: np.ndarray) -> np.ndarray:
        """features · matrix + bias, as (rows, columns, outputs), for up to 128 outputs."""
        blocks = np.split(matrix, np.cumsum([len(planes) for planes in self.levels[:-1]]))
        # This is linear, so each level is weighted while it is still small.
        coarser = None
        for planes, block in zip(self.levels[::-1], blocks[::-1], strict=True):
            total = np.tensordot(planes.astype(np.float32, copy=False), block, (0, 0))
            total += bias if coarser is None else doubled(coarser).reshape(total.shape)
            coarser = total
        return total

    def kept_around(self, area: Window) -> Self:
        """A compact copy, in half precision, that still covers `area`."""
        part = _around(area, self.window, len(self.levels))
        levels = [
            planes[:, *_slices(part, self.window, level)].astype(np.float16)
            for level, planes in enumerate(self.levels)
        ]
        return type(self)(part, levels)


def standard_features(
    detector_input: DetectorInput, area: Window, progress: Progress, halo: int = HALO
) -> Features:
    """The features of at least `area`, as on the whole slide unless `halo` is made smaller."""
    patches = (
        area.at(detector_input.scale * PATCH).padded(halo).clipped(detector_input.slide.window())
    )
    window = aligned(patches, 2 ** (len(POOLING) - 1))
    part = _around(area, window, len(POOLING))
    pyramid = [_texture_in(detector_input, window, progress)]
    for level, sigma in enumerate(POOLING):
        if level:
            # The planes have even sides, so they are halved as one tall picture.
            count, _, width = pyramid[-1].shape
            pyramid.append(halved(pyramid[-1].reshape(-1, width)).reshape(count, -1, width // 2))
        for plane in pyramid[level]:
            blurred(plane, sigma, out=plane)
    shapes = [part.at(part.downsample * 2**level).shape for level in range(len(POOLING))]
    levels = [
        np.empty((_DESCRIBED + _ENCLOSURES * (not level), *shape), np.float32)
        for level, shape in enumerate(shapes)
    ]

    def fill(level: int, describe: _Describer, reach: int, found: np.ndarray) -> None:
        inner, outer = (each.at(part.downsample * 2**level) for each in (part, window))
        near = inner.padded(reach).clipped(outer)
        planes = describe(pyramid[level][:, *near.slices_in(outer)])
        for target, plane in zip(found, planes, strict=True):
            target[:] = plane[inner.slices_in(near)]

    jobs = [(0, _enclosures, max(_ENCLOSURE_DIAMETERS), levels[0][_DESCRIBED:])]
    jobs += [(level, _describe, 1, found[:_DESCRIBED]) for level, found in enumerate(levels)]
    list(thread_map(lambda job: fill(*job), jobs))
    return Features(part, levels)


def feature_kinds() -> list[str]:
    """What each of the standard features measures, in their order."""
    level = [kind for kind, count in _KINDS.items() for _ in range(count)]
    return level + ["enclosure"] * _ENCLOSURES + level * (len(POOLING) - 1)


def _taps(places: np.ndarray, size: int, halvings: int) -> tuple[np.ndarray, np.ndarray]:
    """The three cells of a coarser row that `doubled` draws each place from, and their weights."""
    cells = (places >> halvings)[:, None] + np.arange(-1, 2)
    weights = np.eye(3, dtype=np.float32)
    for _ in range(halvings):
        weights = cv2.resize(weights, None, fx=1, fy=2, interpolation=cv2.INTER_LINEAR)
    return cells.clip(0, size - 1), weights[2**halvings + places % 2**halvings]


def _around(area: Window, window: Window, levels: int) -> Window:
    """The part of `window` that interpolation from the coarsest level needs to cover `area`."""
    step = 2 ** (levels - 1)
    return aligned(area.at(window.downsample).padded(step + 1), step).clipped(window)


def _slices(part: Window, window: Window, level: int) -> tuple[slice, slice]:
    downsample = window.downsample * 2**level
    return part.at(downsample).slices_in(window.at(downsample))


def _texture_in(detector_input: DetectorInput, window: Window, progress: Progress) -> np.ndarray:
    def measure(patches: Window) -> np.ndarray:
        rgb = detector_input.read(patches.at(detector_input.scale))
        return texture.texture_measures(detector_input.channels(rgb))

    halo = texture.TEXTURE_HALO // PATCH
    return measured(measure, texture.MEASURES, halo, detector_input, window, progress)


def _describe(pooled: np.ndarray) -> Iterator[np.ndarray]:
    """The features of one level."""
    directions, compartments = pooled[texture.DIRECTIONS], pooled[texture.COMPARTMENTS]
    yield from pooled[texture.AMOUNTS]
    # In logarithms, a ratio of two textures is a weighted sum.
    yield from np.log(pooled[texture.ENERGIES] + np.float32(0.01))
    for at in range(0, len(compartments), 4):
        share, contents = compartments[at], compartments[at + 1 : at + 4]
        yield share
        yield from contents / (share + np.float32(0.02))
    nuclei = pooled[texture.HEMATOXYLIN]
    band_cosine = cv2.Sobel(nuclei, -1, 2, 0) - cv2.Sobel(nuclei, -1, 0, 2)
    band_sine = 2 * cv2.Sobel(nuclei, -1, 1, 1)
    for cosine, sine, size in zip(*(directions[at::3] for at in range(3)), strict=True):
        size = size + np.float32(0.02)
        yield texture.magnitude(cosine, sine) / size
        # Epithelial nuclei stand across the band that they form, and stromal ones lie along it.
        yield (cosine * band_cosine + sine * band_sine) / size
    for measure in _OUTLINED:
        yield from texture.curvatures(pooled[measure])
        yield texture.magnitude(*texture.slopes(pooled[measure]))


def _enclosures(pooled: np.ndarray) -> Iterator[np.ndarray]:
    """What is near a place and what surrounds it, which tells a lumen from open glass."""
    for measure in _ENCLOSING:
        for disc in map(texture.disc, _ENCLOSURE_DIAMETERS):
            most, least = cv2.dilate(pooled[measure], disc), cv2.erode(pooled[measure], disc)
            yield from (most, least, cv2.erode(most, disc), cv2.dilate(least, disc))
