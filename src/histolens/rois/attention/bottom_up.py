"""The paper's four maps for any part of an image, and where there is tissue at all."""

from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from histolens.common.threads import thread_map
from histolens.rois.attention.entropy import intensity_of, local_entropy
from histolens.rois.attention.itti import (
    ITTI_ALIGNMENT,
    ITTI_HALO,
    IttiNormalizers,
    fit_itti,
    itti_maps,
)
from histolens.rois.detection_settings import BOTTOM_UP
from histolens.rois.detector_input import MAX_WHOLE_CELLS, DetectorInput, sample_tiles
from histolens.rois.map_grids import aligned, blurred
from histolens.rois.maps import Maps
from histolens.slides import Window
from histolens.stains import StainModel, ink_mask, tissue_mask
from histolens.stains.colour_masks import BLACK_LEVEL

LUMEN_REACH = 32
"""A gap in the tissue up to twice this many cells wide may be a lumen, and so part of an ROI."""

_MIN_MEAN = 1e-3


@dataclass(frozen=True)
class BottomUp:
    """The Itti normalizers and the mean of each map, fitted to the whole image."""

    detector_input: DetectorInput
    normalizers: IttiNormalizers | None
    means: dict[str, float]
    whole: Maps | None = None
    """The maps of an image that is small enough to have had them made by the fit."""

    @classmethod
    def fit(cls, detector_input: DetectorInput) -> Self:
        """Look at all of a field, or at a sample of a slide."""
        if detector_input.cells.size <= MAX_WHOLE_CELLS:
            whole = _maps(detector_input, detector_input.cells, None)
            return cls(detector_input, None, _means([whole]), whole)
        tiles = sample_tiles(detector_input.slide, detector_input.cells.downsample)
        normalizers = fit_itti(map(detector_input.slide.read, tiles))
        sampled = list(thread_map(lambda tile: _maps(detector_input, tile, normalizers), tiles))
        return cls(detector_input, normalizers, _means(sampled))

    def maps(self, cells: Window) -> Maps:
        """The maps in `cells`, as they would be on the whole slide."""
        if self.whole:
            return self.whole.cropped(cells)
        padded = aligned(cells.padded(ITTI_HALO), ITTI_ALIGNMENT).clipped(self.detector_input.cells)
        return _maps(self.detector_input, padded, self.normalizers).cropped(cells)


def _maps(
    detector_input: DetectorInput, cells: Window, normalizers: IttiNormalizers | None
) -> Maps:
    rgb = detector_input.read(cells)
    grey = intensity_of(rgb)
    values = itti_maps(rgb, normalizers) | {"entropy": local_entropy(grey)}
    return Maps(cells, values, grey, _eligible(rgb, grey, detector_input.stains))


def _eligible(rgb: np.ndarray, grey: np.ndarray, stains: StainModel) -> np.ndarray:
    """Not pen, a black margin or open glass."""
    foreign = blurred((ink_mask(rgb, stains) | (grey <= BLACK_LEVEL)).astype(np.float32), 2) > 0.5
    # The rim of a line of ink fades through colours that could be tissue.
    foreign = cv2.dilate(foreign.view(np.uint8), None, iterations=2).view(bool)
    tissue = blurred((tissue_mask(rgb, stains) & ~foreign).astype(np.float32), 3) > 0.4
    return _with_lumina(tissue) & ~foreign


def _with_lumina(tissue: np.ndarray) -> np.ndarray:
    """Tissue, its rim and the gaps that it encloses. Beyond the image lies glass."""
    reach = np.ones((2 * LUMEN_REACH + 1,) * 2, np.uint8)
    closed = cv2.morphologyEx(np.pad(tissue.view(np.uint8), LUMEN_REACH), cv2.MORPH_CLOSE, reach)
    inside = slice(LUMEN_REACH, -LUMEN_REACH)
    return cv2.dilate(closed[inside, inside], None).view(bool)


def _means(parts: list[Maps]) -> dict[str, float]:
    area = max(sum(np.count_nonzero(part.eligible) for part in parts), 1)
    sums = {
        name: sum(float(part.values[name].sum(where=part.eligible)) for part in parts)
        for name in BOTTOM_UP
    }
    return {name: max(total / area, _MIN_MEAN) for name, total in sums.items()}
