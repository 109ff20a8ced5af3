"""What the user has marked on an image, and the patches of it that live learning reads."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

import cv2
import numpy as np

from histolens.common.errors import HistoLensError
from histolens.common.wording import listed
from histolens.rois.examples import GroundTruth
from histolens.rois.map_grids import bounds_of
from histolens.rois.roi_parameters import MAX_CLASSES, ONE_CLASS, check_classes
from histolens.rois.tiling import TILE
from histolens.slides import Slide, Window
from histolens.slides.geometry import resampled_labels, resampled_mask

UNMARKED = -1
MAX_MARKS = 600
_CROWD_SIDE = 16
_LEAST_SHARE = 1e-3
_CLOSE = np.exp(np.hypot(*np.mgrid[-12:13, -12:13]) / -4) / 8


@dataclass(frozen=True)
class MarkedPatches:
    """Marked patches, one in each row."""

    places: np.ndarray
    """The row and column."""
    shares: np.ndarray
    """How much of the patch has each label."""
    support: np.ndarray
    """How much of the same label is marked close by. It is about 1 in a short stroke."""
    ranks: np.ndarray
    """Where there are too many marks, the lowest stay."""

    @classmethod
    def of(cls, patches: Window, shares: np.ndarray) -> Self:
        """From `shares` (labels, rows, columns). A small stroke outranks large marks."""
        lead = np.ptp(shares, axis=0)
        is_marked = lead > _LEAST_SHARE
        places = np.argwhere(is_marked) + np.array([patches.top, patches.left])
        labels, support = shares.argmax(axis=0), np.zeros_like(lead)
        for label in np.unique(labels[is_marked]):
            near = cv2.filter2D(
                lead * (labels == label), -1, _CLOSE, borderType=cv2.BORDER_CONSTANT
            )
            np.copyto(support, near, where=labels == label)
        shares = shares[:, is_marked].T
        crowds = (places // _CROWD_SIDE) @ (2**32, 2**8) + labels[is_marked]
        _, crowd, sizes = np.unique(crowds, return_inverse=True, return_counts=True)
        # A patch's luck follows from its place, so that a new stroke reshuffles nothing else.
        luck = (places + 1) @ (0.7548776662, 0.5698402910) % 1
        return cls(places, shares, support[is_marked], luck * sizes[crowd] ** 2 / lead[is_marked])

    @property
    def labels(self) -> np.ndarray:
        """The label that covers most of each."""
        return self.shares.argmax(axis=1)

    def in_block(self, block: Window) -> np.ndarray:
        """Boolean: which lie in a window of patches."""
        rows, columns = self.places.T
        is_level = (block.top <= rows) & (rows < block.bottom)
        return is_level & (block.left <= columns) & (columns < block.right)

    def joined(self, other: Self) -> Self:
        """At most `MAX_MARKS` of these and the others."""
        both = [
            np.concatenate(pair)
            for pair in zip(vars(self).values(), vars(other).values(), strict=True)
        ]
        kept = np.sort(np.argsort(both[-1])[:MAX_MARKS])
        return type(self)(*(values[kept] for values in both))


@dataclass(frozen=True)
class Strokes:
    """The marked parts of one image, each of which is loaded on demand."""

    parts: Sequence[Callable[[], GroundTruth]] = ()
    classes: tuple[str, ...] = ()
    """The names of their labels, if not the detector's. It may lack some of them."""
    detected_as: Mapping[str, str] = field(default_factory=dict)
    """The one of them that a class of the detector stands for, if not that of the same name."""

    @classmethod
    def of(
        cls, marks: np.ndarray, slide: Slide, grids: Sequence[Window], classes: Sequence[str] | None
    ) -> Self:
        """From an array on the first of `grids` that has its shape: -1, 0 or the k-th class.

        Without `classes`, those that are marked must be numbered from 1, and get plain names.
        """
        marks = np.asarray(marks)
        if (grid := next((each for each in grids if each.shape == marks.shape), None)) is None:
            shapes = " or ".join(dict.fromkeys(str(each.shape) for each in grids))
            raise HistoLensError(f"The strokes have the shape {marks.shape}, but need {shapes}.")
        if marks.dtype.kind not in "iuf":
            raise HistoLensError(
                f"Strokes are whole numbers, not {marks.dtype}: -1 is unmarked, 0 is Not ROI and "
                "k is the k-th class."
            )
        known = marks != UNMARKED
        values = np.unique(marks[known])
        names = _plain_names(values) if classes is None else check_classes(classes)
        if len(wrong := np.setdiff1d(values, range(len(names) + 1))):
            raise HistoLensError(
                f"The strokes have the value {wrong[0]}, but may hold only -1 (unmarked), 0 (Not "
                f"ROI) and a class up to {len(names)} ({listed(names)}). Name more with classes=."
            )
        truth = GroundTruth(slide, grid, marks * known, known)
        return cls([lambda: truth], names)

    def matched(self, own: tuple[str, ...]) -> tuple[tuple[str, ...], list[str]]:
        """All classes of the result, and the one of them for each of a detector's `own`."""
        given = self.classes or own
        renamed = {"ROI": given[0]} if own == ONE_CLASS and "ROI" not in given else {}
        names = [{**renamed, **self.detected_as}.get(name, name) for name in own]
        return tuple(dict.fromkeys((*given, *names))), names

    def marks(self, patches: Window, classes: int) -> MarkedPatches:
        """A sample of the marked cells of `patches`, which is the whole image."""
        found = MarkedPatches.of(patches, np.zeros((1 + classes, 0, 0), np.float32))
        for truth, part in self._marked(patches):
            shares = truth.shares(part, classes)
            if shares[list(truth.unknown_classes)].any():
                # What was left as none of the classes may well be one that was added since.
                shares[0] = 0
            found = found.joined(MarkedPatches.of(part, shares))
        return found

    def paint(self, labels: np.ndarray, window: Window) -> None:
        """Put the strokes themselves into `labels`, which cover `window`."""
        for truth, part in self._marked(window, 4 * TILE):
            own = resampled_labels(truth.labels, truth.window, part)
            known = resampled_mask(truth.known, truth.window, part)
            np.copyto(labels[part.slices_in(window)], own, where=known)

    def _marked(self, area: Window, side: int = TILE // 4) -> Iterator[tuple[GroundTruth, Window]]:
        """The marked part of each tile of `area`, and the truth that it belongs to."""
        for load in self.parts:
            truth = load()
            for tile in truth.window.at(area.downsample).clipped(area).tiles(side):
                if (marked := _marked_in(truth, tile)).size:
                    part = marked.at(area.downsample).clipped(tile)
                    yield from [(truth, part)] if part.size else []


def _plain_names(values: np.ndarray) -> tuple[str, ...]:
    count = min(int(np.count_nonzero(values)), MAX_CLASSES)
    return (*ONE_CLASS, *(f"Class {number}" for number in range(2, count + 1)))


def _marked_in(truth: GroundTruth, tile: Window) -> Window:
    """The bounds of the known cells under `tile`."""
    part = tile.at(truth.window.downsample).clipped(truth.window)
    return bounds_of(truth.known[part.slices_in(truth.window)].astype(np.uint8), part)
