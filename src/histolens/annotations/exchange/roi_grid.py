"""The ROIs of a mask, an `Annotation` or a `Detection`, in one form."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any

import numpy as np

from histolens.annotations.labels.annotation import Annotation
from histolens.annotations.labels.runs import ROW, Runs
from histolens.common.errors import HistoLensError
from histolens.common.progress import Progress
from histolens.slides.geometry import Window

_BAND_ROWS = 256
_BATCH_RUNS = 200_000


@dataclass(frozen=True)
class Rois:
    """The ROI cells of a grid, which are read a window at a time."""

    windows: list[Window]
    """They hold all ROI cells, and are in reading order."""
    read: Callable[[Window], np.ndarray]
    downsample: float
    shape: tuple[int, int]
    """The full-resolution size of the image."""

    @classmethod
    def of(cls, source: Any) -> "Rois":
        """From a mask, an `Annotation` or a `Detection`."""
        if isinstance(source, Annotation):
            frozen = source.copy()
            return cls(frozen.roi_windows(), frozen.roi, frozen.downsample, frozen.image_shape)
        if is_detection(source):
            mask, area, shape = source.mask, source.window, source.image_shape
        else:
            mask = checked_mask(source)
            area, shape = Window.whole(mask.shape), mask.shape
        tops = range(area.top, area.bottom, _BAND_ROWS)
        bands = [replace(area, top=top, bottom=top + _BAND_ROWS).clipped(area) for top in tops]
        return cls(bands, lambda band: mask[band.slices_in(area)] != 0, area.downsample, shape)

    def runs(self, progress: Progress) -> Runs:
        """All ROIs at once."""
        return Runs.union(self._bands(progress))

    def batches(self, progress: Progress) -> Iterator[Runs]:
        """Whole ROIs, a few at a time, so that memory follows the largest ROI and not the slide."""
        waiting: list[Runs] = []
        limit = _BATCH_RUNS
        for band in self._bands(progress):
            waiting.append(band)
            if sum(map(len, waiting)) > limit:
                runs = Runs.union(waiting)
                _, roi_of_run = runs.components(diagonal=True)
                may_go_on = np.isin(roi_of_run, roi_of_run[runs.rows == runs.rows[-1]])
                yield runs.select(~may_go_on)
                waiting = [runs.select(may_go_on)]
                limit = _BATCH_RUNS + 2 * len(waiting[0])
        yield Runs.union(waiting)

    def _bands(self, progress: Progress) -> Iterator[Runs]:
        for top, windows in groupby(self.windows, lambda window: window.top):
            progress(top / self.windows[-1].bottom, "Outlining the ROIs")
            yield Runs.of_tiles((window, self.read(window)) for window in windows)


def is_detection(source: Any) -> bool:
    """Whether `source` is a mask together with the window that it covers."""
    return hasattr(source, "mask") and hasattr(source, "window")


def checked_mask(source: Any) -> np.ndarray:
    """`source` as a 2-D array of booleans or whole numbers."""
    mask = np.asarray(source)
    if mask.ndim != 2 or not mask.size or max(mask.shape) >= ROW:
        raise HistoLensError(f"A mask has rows and columns only, not the shape {mask.shape}.")
    if mask.dtype.kind == "f" and (np.abs(mask) < 2**53).all() and (mask == mask.round()).all():
        return mask.astype(np.int64)
    if mask.dtype.kind not in "biu":
        raise HistoLensError("A mask holds booleans or whole numbers. Apply a threshold first.")
    return mask
