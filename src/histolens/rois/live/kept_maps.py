"""A detector's maps of a whole image, each part of which is computed only once."""

from collections.abc import Iterable
from functools import partial

import numpy as np

from histolens.common.progress import Progress
from histolens.rois.live.kept_blocks import KeptBlocks
from histolens.rois.maps import Maps
from histolens.rois.tiling import BOTTOM_UP_MAPS, Tiling
from histolens.slides import Window
from histolens.tissue import map_tissue

BLOCK = 64
"""In cells."""
_NEAR = 16
"""Smoothing stops at the edge of the tissue, so glass farther than this bears on no ROI."""


class KeptMaps:
    """The maps of any window in full detail: about 16 bytes for each cell of a slide's tissue."""

    def __init__(self, tiling: Tiling) -> None:
        """`tiling` is that of the whole image."""
        self._tiling, self._tissue = tiling, map_tissue(tiling.detector_input.slide)
        record = np.dtype(
            [
                ("probabilities", "f4", (len(tiling.classes) if tiling.learned else 0,)),
                *((name, "f2" if tiling.is_large else "f4") for name in BOTTOM_UP_MAPS),
                ("darkness", "u1"),
                ("eligible", "?"),
            ]
        )
        compute = partial(_records, tiling, record)
        # Bytes are copied many times faster than records.
        self._record, raw = record, np.dtype((np.uint8, (record.itemsize,)))
        self._wanted: dict[Window, bool] = {}
        self._blocks = KeptBlocks(tiling.cells, raw, compute, BLOCK)

    def read(self, cells: Window, progress: Progress) -> Maps:
        """The maps in `cells`. Far from the tissue of a slide, they are those of bare glass."""
        kept = self._blocks.read(cells, progress, self.is_wanted).view(self._record)[..., 0]
        values = {name: kept[name].astype(np.float32) for name in BOTTOM_UP_MAPS}
        maps = Maps(cells, values, ~kept["darkness"], kept["eligible"].copy())
        if not self._tiling.learned:
            return maps
        return maps.with_learned(np.moveaxis(kept["probabilities"], 2, 0).copy())

    def fill(self, windows: Iterable[Window], progress: Progress) -> None:
        """Compute these together, which is quicker than reading one after another."""
        self._blocks.fill(windows, progress)

    def is_wanted(self, block: Window) -> bool:
        """Whether a block, on any grid, can bear on the ROIs."""
        if block not in self._wanted:
            cells = self._tiling.cells
            near = block.at(cells.downsample).padded(_NEAR).clipped(cells)
            under = self._tissue.section[near.at(self._tissue.cells.downsample).slices]
            self._wanted[block] = not self._tiling.is_large or bool(under.any())
        return self._wanted[block]


def _records(tiling: Tiling, record: np.dtype, cells: Window, progress: Progress) -> np.ndarray:
    maps, records = tiling.maps(cells, progress), np.empty(cells.shape, record)
    for name in BOTTOM_UP_MAPS:
        records[name] = maps.values[name]
    records["darkness"], records["eligible"] = ~maps.grey, maps.eligible
    if maps.probabilities is not None:
        records["probabilities"] = np.moveaxis(maps.probabilities, 0, 2)
    return records[..., None].view(np.uint8)
