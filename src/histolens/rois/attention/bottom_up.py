"""The paper's four maps for any part of an image."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from operator import call
from typing import Any, Self

import cv2
import numpy as np

from histolens.common.threads import thread_map
from histolens.rois.attention.entropy import ENTROPY_HALO, intensity_of, local_entropy
from histolens.rois.attention.itti import (
    ITTI_ALIGNMENT,
    ITTI_HALO,
    IttiNormalizers,
    fit_itti,
    itti_maps,
)
from histolens.rois.detection_settings import BOTTOM_UP
from histolens.rois.detector_input import MAX_WHOLE_CELLS, DetectorInput, sample_tiles
from histolens.rois.map_grids import aligned
from histolens.rois.maps import Maps
from histolens.slides import Window
from histolens.tissue import Kind, map_tissue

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
        normalizers = fit_itti(map(detector_input.read, tiles))
        sampled = list(thread_map(lambda tile: _maps(detector_input, tile, normalizers), tiles))
        return cls(detector_input, normalizers, _means(sampled))

    def maps(self, cells: Window) -> Maps:
        """The maps in `cells`, as they would be on the whole slide."""
        if self.whole:
            return self.whole.cropped(cells)
        padded = aligned(cells.padded(ITTI_HALO), ITTI_ALIGNMENT).clipped(self.detector_input.cells)
        return _maps(self.detector_input, cells, self.normalizers, padded)


def _maps(
    detector_input: DetectorInput,
    cells: Window,
    normalizers: IttiNormalizers | None,
    padded: Window | None = None,
) -> Maps:
    """The maps in `cells`, which see as far as `padded`."""
    padded = padded or cells

    def attention() -> tuple[dict[str, np.ndarray], np.ndarray]:
        rgb, near = detector_input.read(padded), cells.padded(ENTROPY_HALO).clipped(padded)
        grey, inner = intensity_of(rgb[near.slices_in(padded)]), cells.slices_in(near)
        rows, columns = cells.slices_in(padded)
        part = Window(rows.start, columns.start, rows.stop, columns.stop)
        entropy = local_entropy(grey)[inner]
        return itti_maps(rgb, normalizers, part) | {"entropy": entropy}, grey[inner]

    # Mapping the tissue of a field takes about as long as its maps.
    jobs: list[Callable[[], Any]] = [attention, partial(_eligible, detector_input, cells)]
    (values, grey), eligible = (map if normalizers else thread_map)(call, jobs)
    return Maps(cells, values, grey, eligible)


def _eligible(detector_input: DetectorInput, cells: Window) -> np.ndarray:
    """Tissue, less the cells beside ink, since an outline may reach into the next cell."""
    padded = cells.padded(1).clipped(detector_input.cells)
    kinds = map_tissue(detector_input.slide).labels_in(padded)
    near_ink = cv2.dilate((kinds == Kind.INK).view(np.uint8), None).view(bool)
    return ((kinds == Kind.TISSUE) & ~near_ink)[cells.slices_in(padded)]


def _means(parts: list[Maps]) -> dict[str, float]:
    area = max(sum(np.count_nonzero(part.eligible) for part in parts), 1)
    sums = {
        name: sum(float(part.values[name].sum(where=part.eligible)) for part in parts)
        for name in BOTTOM_UP
    }
    return {name: max(total / area, _MIN_MEAN) for name, total in sums.items()}
