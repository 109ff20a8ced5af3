"""Examples from images and masks that a program holds."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from histolens.common.errors import HistoLensError
from histolens.rois.examples import Example, GroundTruth
from histolens.slides import ImageLike, Slide, open_image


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
