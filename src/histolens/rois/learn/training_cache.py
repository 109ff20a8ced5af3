"""What one training leaves for the next, so that one more image does not cost all of them again."""

import hashlib
from dataclasses import dataclass, field, replace

import numpy as np

from histolens.rois.examples import Example, GroundTruth
from histolens.rois.learn.fitting import KeptFolds
from histolens.rois.learn.samples import SamplingPlan, TrainingImage
from histolens.rois.map_grids import coarsened
from histolens.slides import Slide
from histolens.tissue.artefacts import survey_window

_SHARES = 0.8, 1.5
"""An image is measured again once it holds less or more than this, of its share of the budgets."""
_HASHED_CELLS = 1024**2


@dataclass
class TrainingCache:
    """Give the same one to each training on a set that grows. It takes up to about 0.7 GB.

    An image is known by its pixels and labels, so whatever has changed is measured again.

    >>> import histolens as hl
    >>> from histolens.slides.phantom import he_phantom
    >>> images, masks = zip(*((f.image, f.roi) for f in [he_phantom((128, 128))]))
    >>> cache = TrainingCache()
    >>> first = hl.train_detector(images, masks, cache=cache)
    >>> hl.train_detector(images, masks, cache=cache) == first
    True
    """

    images: dict[bytes, TrainingImage] = field(default_factory=dict, repr=False)
    folds: KeptFolds = field(default_factory=KeptFolds, repr=False)

    def take(
        self, key: bytes, example: Example, share: float, has_crop: bool
    ) -> TrainingImage | None:
        """The image that was measured under `key`, now as `example`, if it is still of use."""
        image = self.images.get(key)
        if image is None:
            return None
        if not _SHARES[0] <= image.plan.share / share <= _SHARES[1] or (
            has_crop and not image.crop
        ):
            self.images.pop(key, None)  # to make room for its successor
            return None
        crop = replace(image.crop, example=example) if image.crop and has_crop else None
        return replace(image, example=example, crop=crop)


def content_key(truth: GroundTruth, classes: int, scale: float, plan: SamplingPlan) -> bytes:
    """A hash of all that the measurement of an example depends on, but for its budgets."""
    slide = truth.slide
    facts = slide.shape, slide.pixel_size_um, truth.window, truth.unknown_classes, classes, scale
    digest = hashlib.sha256(ascii((facts, replace(plan, share=1))).encode())
    for values in truth.labels, truth.known, *_pixels(slide, truth):
        digest.update(np.ascontiguousarray(values).data)
    return digest.digest()


def _pixels(slide: Slide, truth: GroundTruth) -> list[np.ndarray]:
    """All of a field. Of a slide, the overview and the marked area at low power."""
    area = [] if slide.is_field else [coarsened(truth.window, _HASHED_CELLS)]
    return [slide.read(window) for window in (survey_window(slide), *area)]
