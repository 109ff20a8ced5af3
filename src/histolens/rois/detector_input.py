"""A detector's input: the image at the detector's pixel size, scaled by its own staining.

All that depends on the whole image is fitted here, so that the rest is a function of a tile.
"""

import math
from dataclasses import dataclass, replace
from typing import Self

import cv2
import numpy as np

from histolens.common.errors import HistoLensError
from histolens.rois.augment import Restaining
from histolens.rois.map_grids import CELL, mirrored
from histolens.slides import Slide, Window, open_image
from histolens.slides.pixel_size import PIXEL_SIZE
from histolens.stains import StainModel, StainSettings, gather_evidence
from histolens.stains.vectors import unit
from histolens.tissue import find_artefacts, map_tissue
from histolens.tissue.density import density_table

FINEST_PIXEL_UM = 0.45
"""Finer images are shrunk to about 20×, where features see both chromatin and whole glands."""
MAX_ENLARGEMENT = 12
MAX_WHOLE_CELLS = 2048**2
"""Up to this size, maps are whole arrays and whole-image statistics use every cell."""

_UM_AT_1X = 10
_SAME_SCALE = 1.12
_SAMPLE_TILES, _SAMPLE_SIDE = 16, 256
_SAMPLE_PIXELS = 8000
_MAX_DENSITY = 1.5
_STRONG_PERCENTILE = 90
_RESTAINED_SHARE = 0.6
_VECTOR_JITTER, _GAIN_JITTER, _WHITE_JITTER = 0.035, 0.08, 0.01
_FAINTEST = np.array([0.2, 0.12, 0.15])
"""A channel that is weaker than this is taken to be absent, and is not stretched any further."""


def pixel_size_of(slide: Slide) -> float | None:
    """The stated pixel size in µm, or else the usual one at the magnification, if that is known."""
    usual = _UM_AT_1X / slide.magnification if slide.magnification else 0
    return slide.pixel_size_um or (usual if PIXEL_SIZE.low <= usual <= PIXEL_SIZE.high else None)


def scale_of(
    slide: Slide, pixel_size_um: float | None, finest_um: float = FINEST_PIXEL_UM
) -> float:
    """The downsample at which a detector trained at `pixel_size_um` reads a slide."""
    if pixel_size_um is None:
        return 1.0
    scale = max(pixel_size_um, finest_um) / (pixel_size_of(slide) or pixel_size_um)
    # Scanners differ by a few percent, and a stored level is both sharper and quicker to read.
    stored = 2.0 ** round(math.log2(scale))
    return stored if 1 / _SAME_SCALE < scale / stored < _SAME_SCALE else scale


@dataclass(frozen=True)
class DetectorInput:
    """A slide, the downsample that gives the detector's pixels, and its stains."""

    slide: Slide
    scale: float
    stains: StainModel
    tissue_densities: np.ndarray
    """A sample of the optical densities of clean tissue, as (count, 3)."""
    mixing: np.ndarray
    """Affine, from optical density to hematoxylin, counterstain and total. Strong staining is 1."""
    restaining: Restaining | None = None
    """Only in training: the augmentation that `read` applies."""

    @classmethod
    def of(cls, slide: Slide, scale: float, chosen: StainSettings | None = None) -> Self:
        """Fit the stains that `slide` is recognised to have, or the `chosen` ones."""
        if scale < 1 / MAX_ENLARGEMENT:
            raise HistoLensError(
                f"The pixels of {slide.name} are {1 / scale:.0f} times as wide as those that this "
                "detector was trained on. Check its pixel size, or train at this magnification."
            )
        # The user's colours count, but not the method or smoothing, which no detector trained on.
        colours = (
            chosen.model_dump(include={"stains", "vectors", "white", "area"}) if chosen else {}
        )
        stains, densities = _fit(slide, StainSettings.of(**colours))
        return cls(slide, scale, stains, densities, _mixing(densities, stains.vectors))

    @property
    def cells(self) -> Window:
        """The whole slide, on the grid of the maps."""
        return self.slide.window(self.scale * CELL)

    def read(self, window: Window) -> np.ndarray:
        """RGB in a window that overlaps the slide, mirrored beyond the slide's edges."""
        inside = window.clipped(self.slide.window())
        rgb = mirrored(self._evenly_lit(inside), inside, window)
        return self.restaining.apply(rgb) if self.restaining else rgb

    def channels(self, rgb: np.ndarray) -> tuple[np.ndarray, ...]:
        """Hematoxylin, counterstain and total density, relative to this image's own staining."""
        return cv2.split(cv2.transform(densities_of(rgb, self.stains), self.mixing))

    def augmented(self, random: np.random.Generator, zoom: float, area: Window) -> Self:
        """`area` at another scale, and either restained or with a jittered stain fit."""
        if random.random() < _RESTAINED_SHARE:
            restaining = Restaining.random(self.stains.stain_set, random)
            # A narrow area alone would not show what is usual in this image.
            around = area.padded(_SAMPLE_SIDE // 2).at(self.scale)
            rgb = self._evenly_lit(around.clipped(self.slide.window()))
            stains, densities = _fit(
                open_image(restaining.apply(rgb)), StainSettings.of(stains=self.stains.stain_set)
            )
            mixing = _mixing(densities, stains.vectors)
            return type(self)(self.slide, self.scale * zoom, stains, densities, mixing, restaining)
        vectors = unit(np.abs(self.stains.vectors + random.normal(0, _VECTOR_JITTER, (2, 3))))
        mixing = _mixing(self.tissue_densities, vectors)
        mixing *= np.exp(random.normal(0, _GAIN_JITTER, (3, 1)))
        mixing[:, 3] = mixing[:, :3] @ random.normal(0, _WHITE_JITTER, 3)
        return replace(self, scale=self.scale * zoom, mixing=mixing)

    def _evenly_lit(self, window: Window) -> np.ndarray:
        return find_artefacts(self.slide).evenly_lit(self.slide.read(window), window)


def sample_tiles(slide: Slide, downsample: float) -> list[Window]:
    """A few tiles spread over the tissue of a slide, the same on every run."""
    tiles = map_tissue(slide).tiles(slide.window(downsample), _SAMPLE_SIDE) or [
        next(slide.window(downsample).tiles(_SAMPLE_SIDE))
    ]
    order = np.random.default_rng(0).permutation(len(tiles))
    return [tiles[index] for index in order[:_SAMPLE_TILES]]


def densities_of(rgb: np.ndarray, stains: StainModel) -> np.ndarray:
    """Optical densities, capped where 8 bits hold little but noise."""
    return cv2.LUT(rgb, np.minimum(density_table(stains.white), _MAX_DENSITY)[None])


def _fit(slide: Slide, settings: StainSettings) -> tuple[StainModel, np.ndarray]:
    """The stains, and some of the clean tissue that they were fitted to."""
    evidence = gather_evidence(slide, settings)
    points = evidence.points[:, :: evidence.points.shape[1] // _SAMPLE_PIXELS + 1]
    return evidence.fit(settings), np.clip(points.T, 0, _MAX_DENSITY)


def _mixing(densities: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    rows = np.vstack([np.linalg.pinv(vectors).T[:2], np.full(3, 1 / 3)])
    strong = np.percentile(rows @ densities.T, _STRONG_PERCENTILE, axis=1) if len(densities) else 1
    return np.column_stack([rows / np.maximum(strong, _FAINTEST)[:, None], np.zeros(3)])
