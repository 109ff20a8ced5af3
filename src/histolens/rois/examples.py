"""Ground truth as training and evaluation take it, and its split into folds by patient."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from histolens.common.errors import HistoLensError
from histolens.common.files import PathLike
from histolens.rois.roi_parameters import ONE_CLASS
from histolens.slides import ImageLike, Slide, Window, open_image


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
    classes: tuple[str, ...] = ONE_CLASS
    """The names of its labels, which all examples of a training share."""

    @property
    def patient_key(self) -> str:
        """A hash that stands for the patient, or else for the image."""
        return hashlib.sha256(ascii(self.group or self.name).encode()).hexdigest()[:8]


def examples_from_arrays(
    images: Sequence[ImageLike],
    masks: Sequence[np.ndarray],
    reviewed: Sequence[np.ndarray | None] | None = None,
    groups: Sequence[object] | None = None,
) -> list[Example]:
    """One example for each image. Nothing is read until it is loaded."""
    if isinstance(images, str) or not hasattr(images, "__len__") or getattr(images, "ndim", 4) == 3:
        raise HistoLensError("Give a list of images and a list of masks, even for one image.")
    for name, values in {"masks": masks, "reviewed": reviewed, "groups": groups}.items():
        if values is not None and len(values) != len(images):
            raise HistoLensError(f"There are {len(images)} images, but {name} has {len(values)}.")
    return [
        Example(
            f"image {at + 1}",
            partial(_load, images, masks, reviewed, at),
            None if groups is None or groups[at] is None else str(groups[at]),
        )
        for at in range(len(images))
    ]


def _load(
    images: Sequence[ImageLike],
    masks: Sequence[np.ndarray],
    reviewed: Sequence[np.ndarray | None] | None,
    at: int,
) -> GroundTruth:
    slide = open_image(images[at])
    roi = _checked(masks[at], slide, f"Mask {at + 1}")
    marks = None if reviewed is None else reviewed[at]
    known = (
        np.ones_like(roi) if marks is None else _checked(marks, slide, f"Reviewed area {at + 1}")
    )
    return GroundTruth(slide, slide.window(), roi, known)


def _checked(mask: np.ndarray, slide: Slide, name: str) -> np.ndarray:
    values = np.asarray(mask)
    if values.shape != slide.shape:
        raise HistoLensError(f"{name} has the shape {values.shape}, but its image {slide.shape}.")
    if values.dtype == bool:
        return values
    # A third value may be "ignore" or another object, and a guess would train on the wrong thing.
    marked = values != 0
    if values.dtype.kind not in "iuf" or (values[marked] != values.max()).any():
        raise HistoLensError(f"{name} has values other than yes and no. Give it as booleans.")
    return marked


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
