"""The ROIs that were drawn with a pen on the glass."""

from typing import NamedTuple

import numpy as np

from histolens import tissue
from histolens.slides import Slide, Window

PEN = "pen outline"
"""The source of such ROIs, in place of a detector's identity."""
NO_OUTLINE = "No pen outline around tissue was found."


class PenRois(NamedTuple):
    """A boolean mask over `window`, which can be proposed and written like a detection."""

    window: Window
    mask: np.ndarray
    image_shape: tuple[int, int]


def pen_rois(slide: Slide) -> PenRois:
    """The tissue inside pen outlines. On a whole slide it is on the grid of the tissue map."""
    found = tissue.map_tissue(slide)
    return PenRois(found.window, found.inside_ink(), slide.shape)
