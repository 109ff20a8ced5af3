"""Ground truth, in the form that training and evaluation take it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from histolens.slides import Slide, Window


@dataclass(frozen=True)
class GroundTruth:
    """What is known about one field, or one area of a slide."""

    slide: Slide
    window: Window
    """The area and grid of the two masks."""
    roi: np.ndarray
    """Boolean: the pixel is ROI. It means nothing where `known` is false."""
    known: np.ndarray
    """Boolean: the user has marked or reviewed the pixel."""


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
