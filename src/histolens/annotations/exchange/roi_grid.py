"""The ROIs of a mask, an `Annotation` or a `Detection`, in one form."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import cycle, groupby
from typing import Any

import numpy as np

from histolens.annotations.exchange.outlines import ROI_CLASS, ROI_COLOUR, Colour, Outlines, rgb_of
from histolens.annotations.labels.annotation import Annotation
from histolens.annotations.labels.classes import COLOURS
from histolens.annotations.labels.runs import ROW, Runs
from histolens.common.errors import HistoLensError
from histolens.common.progress import Progress
from histolens.common.wording import counted
from histolens.rois.roi_parameters import ONE_CLASS, check_classes
from histolens.slides.geometry import Window

_BAND_ROWS = 256
_BATCH_RUNS = 200_000


@dataclass(frozen=True)
class Rois:
    """The ROI cells of a grid, which are read a window at a time."""

    windows: list[Window]
    """They hold all ROI cells, and are in reading order."""
    read: Callable[[Window], np.ndarray]
    """The labels of a window: 0 is no class, and k the k-th of `colours`."""
    downsample: float
    shape: tuple[int, int]
    """The full-resolution size of the image."""
    colours: Mapping[str, Colour | None]

    @classmethod
    def of(cls, source: Any, classes: Sequence[str] | None = None) -> "Rois":
        """From a mask, an `Annotation` or a `Detection`. `classes` names the labels of a mask."""
        if isinstance(source, Annotation):
            frozen = source.copy()
            colours = {each.name: rgb_of(each.colour) for each in frozen.classes}
            windows = frozen.roi_windows()
            return cls(windows, frozen.labels, frozen.downsample, frozen.image_shape, colours)
        if is_detection(source):
            classes = classes or getattr(source, "classes", ONE_CLASS)
            labels = source.labels if hasattr(source, "labels") else source.mask
            area, shape = source.window, source.image_shape
        else:
            labels = checked_mask(source)
            labels = labels != 0 if classes is None else labels
            area, shape = Window.whole(labels.shape), labels.shape
        names = check_classes(ONE_CLASS if classes is None else classes)
        if labels.dtype != bool and not 0 <= labels.min() <= labels.max() <= len(names):
            raise HistoLensError(
                f"The mask holds values from {labels.min()} to {labels.max()}, but with "
                f"{counted(len(names), 'name')} of classes it may hold 0 to {len(names)}."
            )
        tops = range(area.top, area.bottom, _BAND_ROWS)
        bands = [replace(area, top=top, bottom=top + _BAND_ROWS).clipped(area) for top in tops]
        colours = dict(zip(names, map(rgb_of, cycle(COLOURS)), strict=False))
        colours = {ROI_CLASS: ROI_COLOUR} if names == ONE_CLASS else colours
        return cls(
            bands, lambda band: labels[band.slices_in(area)], area.downsample, shape, colours
        )

    def by_class(self) -> list["Rois"]:
        """The ROIs of each class."""

        def only(number: int, window: Window) -> np.ndarray:
            return self.read(window) == number

        return [
            replace(self, read=partial(only, number), colours={name: colour})
            for number, (name, colour) in enumerate(self.colours.items(), 1)
        ]

    def outlines(self, runs: Runs) -> Outlines:
        """The outlines of `runs`, which hold whole ROIs of the one class that there is."""
        return replace(Outlines.of_runs(runs, self.downsample, self.shape), colours=self.colours)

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
            yield Runs.of_tiles((window, self.read(window) != 0) for window in windows)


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
