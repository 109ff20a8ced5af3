"""Ground truth as training and evaluation take it, and its split into folds by patient."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from histolens.common.errors import HistoLensError
from histolens.common.files import PathLike
from histolens.rois.map_grids import regrid_planes
from histolens.rois.roi_parameters import ONE_CLASS, check_classes
from histolens.slides import ImageLike, Slide, Window, open_image
from histolens.slides.geometry import resampled_labels, resampled_mask


@dataclass(frozen=True)
class KnownLabels:
    """The arrays of a `GroundTruth`, which can be kept without keeping its image in memory."""

    labels: np.ndarray
    known: np.ndarray
    unknown_classes: tuple[int, ...] = ()

    def known_for(self, number: int) -> np.ndarray:
        """Boolean: it is known whether the pixel has this class."""
        return self.known & (self.labels > 0) if number in self.unknown_classes else self.known


@dataclass(frozen=True)
class GroundTruth:
    """The classes in one field, or in one area of a slide, and where they are known."""

    slide: Slide
    window: Window
    """The area and grid of the two arrays."""
    labels: np.ndarray
    """uint8: 0 is none of the classes, and k is `classes[k - 1]`. A boolean mask is class 1."""
    known: np.ndarray
    """Boolean: the user has marked or reviewed the pixel. Elsewhere `labels` means nothing."""
    unknown_classes: tuple[int, ...] = ()
    """Those added after the area was finished. A 0 does not say that they are absent."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "labels", self.labels.astype(np.uint8, copy=False))

    @property
    def roi(self) -> np.ndarray:
        """Boolean: the pixel has a class."""
        return self.labels > 0

    @property
    def known_labels(self) -> KnownLabels:
        """The same without the image."""
        return KnownLabels(self.labels, self.known, self.unknown_classes)

    def shares(self, window: Window, classes: int) -> np.ndarray:
        """How much of each cell of `window` is known to have each label: (1 + classes, ...)."""
        near = window.at(self.window.downsample).padded(1)
        known = resampled_mask(self.known, self.window, near)
        labels = resampled_labels(self.labels, self.window, near)
        return regrid_planes((known & (labels == at) for at in range(classes + 1)), near, window)


@dataclass(frozen=True)
class Example:
    """A `GroundTruth` that is loaded on demand, so that hundreds need not be in memory at once."""

    name: str
    load: Callable[[], GroundTruth]
    group: str | None = None
    """The patient or slide. A group is never split between training and testing."""
    magnification: float | None = None
    finished: bool = True
    """False for strokes alone. They lie where a detector errs, so they train but never test."""
    image: PathLike | None = None
    """What a table of groups calls its image, if not `name`. The areas of a slide share it."""
    from_proposal: bool = False
    """Whether its labels began as a detector's proposal, and so cannot judge that detector."""
    classes: tuple[str, ...] = ONE_CLASS
    """The names of its labels, which all examples of a training share."""

    def read(self) -> GroundTruth:
        """`load`, with this example's magnification on its slide."""
        truth = self.load()
        if self.magnification in (None, truth.slide.magnification):
            return truth
        slide = copy(truth.slide)
        slide.magnification = self.magnification
        return replace(truth, slide=slide)

    @property
    def patient_key(self) -> str:
        """A hash that stands for the patient, or else for the image."""
        return hashlib.sha256(ascii(self.group or self.name).encode()).hexdigest()[:8]


def examples_from_arrays(
    images: Sequence[ImageLike],
    masks: Sequence[np.ndarray],
    reviewed: Sequence[np.ndarray | None] | None = None,
    groups: Sequence[object] | None = None,
    classes: Sequence[str] | None = None,
) -> list[Example]:
    """One example for each image. Nothing is read until it is loaded.

    With `classes`, masks hold 0 for none of them and k for `classes[k - 1]`.
    """
    names = ONE_CLASS if classes is None else check_classes(classes)
    if isinstance(images, str) or not hasattr(images, "__len__") or getattr(images, "ndim", 4) == 3:
        raise HistoLensError("Give a list of images and a list of masks, even for one image.")
    for name, values in {"masks": masks, "reviewed": reviewed, "groups": groups}.items():
        if values is not None and len(values) != len(images):
            raise HistoLensError(f"There are {len(images)} images, but {name} has {len(values)}.")
    return [
        Example(
            f"image {at + 1}",
            partial(_load, images, masks, reviewed, len(names), at),
            None if groups is None or groups[at] is None else str(groups[at]),
            classes=names,
        )
        for at in range(len(images))
    ]


def _load(
    images: Sequence[ImageLike],
    masks: Sequence[np.ndarray],
    reviewed: Sequence[np.ndarray | None] | None,
    classes: int,
    at: int,
) -> GroundTruth:
    slide = open_image(images[at])
    marks = None if reviewed is None else reviewed[at]
    known = np.ones(slide.shape, bool)
    if marks is not None:
        name = f"Reviewed area {at + 1}"
        known = _yes_or_no(_sized(marks, slide, name), name)
    name = f"Mask {at + 1}"
    mask = np.where(known, _sized(masks[at], slide, name), False)
    labels = _yes_or_no(mask, name) if classes == 1 else _numbers(mask, name, 0, classes)
    return GroundTruth(slide, slide.window(), labels, known)


def _sized(mask: np.ndarray, slide: Slide, name: str) -> np.ndarray:
    values = np.asarray(mask)
    if values.shape != slide.shape:
        raise HistoLensError(f"{name} has the shape {values.shape}, but its image {slide.shape}.")
    if values.dtype.kind not in "biuf":
        raise HistoLensError(f"{name} must hold booleans or whole numbers, not {values.dtype}.")
    return values


def _yes_or_no(values: np.ndarray, name: str) -> np.ndarray:
    # A third value may be "ignore" or another object, and a guess would train on the wrong thing.
    marked = values != 0
    if (values[marked] != values.max()).any():
        raise HistoLensError(
            f"{name} has values other than yes and no. Give it as booleans, or name the classes."
        )
    return marked


def _numbers(values: np.ndarray, name: str, low: int, high: int) -> np.ndarray:
    if (wrong := ~np.isin(values, range(low, high + 1))).any():
        raise HistoLensError(
            f"{name} has the value {values[wrong][0]}, but with {high} classes it may hold only "
            f"{low} to {high}."
        )
    return values


def shared_classes(examples: Sequence[Example]) -> tuple[str, ...]:
    """The classes of all the examples, or an error if they differ."""
    for example in examples:
        if example.classes != examples[0].classes:
            raise HistoLensError(f"{example.name} and {examples[0].name} have different classes.")
    return check_classes(examples[0].classes)


MAX_FOLDS = 11
"""As in the paper."""
MIN_GROUPS = 3
"""With fewer patients or slides, a held-out figure says nothing about the next one."""


def grouped_folds(groups: Sequence[str | None], most: int = MAX_FOLDS) -> list[list[int]]:
    """The indices held out in each of up to `most` folds, which are about equal in size.

    An image without a group is a group of its own.
    """
    members: dict[str | int, list[int]] = defaultdict(list)
    for index, group in enumerate(groups):
        members[group or index].append(index)
    folds: list[list[int]] = [[] for _ in range(min(most, len(members)))]
    for indices in sorted(members.values(), key=len, reverse=True):
        min(folds, key=len).extend(indices)
    return [sorted(fold) for fold in folds]
