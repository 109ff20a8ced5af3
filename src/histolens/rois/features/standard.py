"""The standard features: local texture, pooled over ever wider surroundings."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Self

import cv2
import numpy as np

from histolens.common.progress import Progress
from histolens.common.threads import thread_map
from histolens.rois.detector_input import DetectorInput
from histolens.rois.features import texture
from histolens.rois.map_grids import PATCH, aligned, blurred, doubled
from histolens.slides import Window
from histolens.slides.resampling import halved

POOLING = (0.7, 0.9, 1.0, 1.2)
"""The blur of each level, in its own cells. Each level has half the size of the one before."""
HALO = 48
"""How far the features look around a patch, in patches."""

_BLOCK = 512
_OUTLINED = (texture.HEMATOXYLIN, texture.COUNTERSTAIN, texture.GLASS, texture.FINE_EDGES)
_ENCLOSING = (texture.HEMATOXYLIN, texture.GLASS, texture.PALE, texture.CLUSTERS)
_ENCLOSURE_DIAMETERS = (5, 11, 21)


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
        columns = []
        for halvings, planes in enumerate(self.levels):
            for plane in planes:
                for _ in range(halvings):
                    plane = doubled(plane)
                columns.append(plane.take(places))
        return np.array(columns).T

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
            pyramid.append([halved(plane) for plane in pyramid[-1]])
        for plane in pyramid[level]:
            plane[:] = blurred(plane, sigma)

    def stacked(level: int) -> np.ndarray:
        planes = chain(_describe(pyramid[level]), () if level else _enclosures(pyramid[0]))
        inner, shape = _slices(part, window, level), part.at(part.downsample * 2**level).shape
        return np.fromiter((plane[inner] for plane in planes), np.dtype((np.float32, shape)))

    return Features(part, list(thread_map(stacked, range(len(POOLING)))))


def feature_kinds() -> list[str]:
    """What each of the standard features measures, in their order."""
    measures = range(texture.MEASURES)
    counts = {
        "amount": len(measures[texture.AMOUNTS]),
        "energy": len(measures[texture.ENERGIES]),
        "compartment": len(measures[texture.COMPARTMENTS]),
        "direction": len(measures[texture.DIRECTIONS]) // 3 * 2,
        "outline": 3 * len(_OUTLINED),
    }
    level = [kind for kind, count in counts.items() for _ in range(count)]
    enclosures = ["enclosure"] * (4 * len(_ENCLOSING) * len(_ENCLOSURE_DIAMETERS))
    return level + enclosures + level * (len(POOLING) - 1)


def _around(area: Window, window: Window, levels: int) -> Window:
    """The part of `window` that interpolation from the coarsest level needs to cover `area`."""
    step = 2 ** (levels - 1)
    return aligned(area.at(window.downsample).padded(step + 1), step).clipped(window)


def _slices(part: Window, window: Window, level: int) -> tuple[slice, slice]:
    downsample = window.downsample * 2**level
    return part.at(downsample).slices_in(window.at(downsample))


def _texture_in(
    detector_input: DetectorInput, window: Window, progress: Progress
) -> list[np.ndarray]:
    found = np.empty((texture.MEASURES, *window.shape), np.float32)
    pixels = window.at(detector_input.scale)
    whole = aligned(
        detector_input.slide.window(detector_input.scale), PATCH * 2 ** (len(POOLING) - 1)
    )
    outer = pixels.padded(texture.TEXTURE_HALO).clipped(whole)
    rgb = detector_input.read(outer)

    def fill(block: Window) -> None:
        padded = block.padded(texture.TEXTURE_HALO).clipped(outer)
        planes = texture.texture_measures(detector_input.channels(rgb[padded.slices_in(outer)]))
        patches = block.at(window.downsample)
        inner = patches.slices_in(padded.at(window.downsample))
        found[:, *patches.slices_in(window)] = planes[:, *inner]

    blocks = list(pixels.tiles(_BLOCK))
    for done, _ in enumerate(thread_map(fill, blocks), 1):
        progress(done / len(blocks), "Measuring the tissue")
    return list(found)


def _describe(pooled: list[np.ndarray]) -> Iterator[np.ndarray]:
    """The features of one level."""
    directions, compartments = pooled[texture.DIRECTIONS], pooled[texture.COMPARTMENTS]
    yield from pooled[texture.AMOUNTS]
    # In logarithms, a ratio of two textures is a weighted sum.
    yield from (np.log(energy + np.float32(0.01)) for energy in pooled[texture.ENERGIES])
    for at in range(0, len(compartments), 4):
        share, *contents = compartments[at : at + 4]
        yield share
        yield from (content / (share + np.float32(0.02)) for content in contents)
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


def _enclosures(pooled: list[np.ndarray]) -> Iterator[np.ndarray]:
    """What is near a place and what surrounds it, which tells a lumen from open glass."""
    for measure in _ENCLOSING:
        for disc in map(texture.disc, _ENCLOSURE_DIAMETERS):
            most, least = cv2.dilate(pooled[measure], disc), cv2.erode(pooled[measure], disc)
            yield from (most, least, cv2.erode(most, disc), cv2.dilate(least, disc))
