"""The small pictures and mean colours that reports show of each image."""

import cv2
import numpy as np

from histolens.annotations.labels.annotation import Annotation
from histolens.batch.outputs.record import Colour
from histolens.slides import Slide, TileOperation
from histolens.tissue import Kind, map_tissue

_LONGEST_SIDE = 280
_GAP = 4
_OUTLINE = (0, 255, 170)


class Thumbnail:
    """An image at the size of a thumbnail, on which a task shows what it did."""

    def __init__(self, slide: Slide) -> None:
        self._slide, self._window = slide, slide.overview(_LONGEST_SIDE)
        self.original = np.ascontiguousarray(slide.read(self._window))
        found = map_tissue(slide)
        self._tissue = found.labels_in(self._window) == Kind.TISSUE
        self.tissue_fraction = min(found.area_px / slide.window().size, 1)
        self.has_tissue = not found.is_little

    def after(self, operation: TileOperation) -> np.ndarray:
        """The thumbnail as `operation` leaves it."""
        return np.ascontiguousarray(self._slide.apply(operation, self._window))

    def outlined(self, labels: Annotation) -> np.ndarray:
        """The thumbnail with the borders of each class, and paler outside them."""
        inside = labels.labels(self._window)
        picture = np.where(inside[..., None], self.original, self.original // 2 + 128)
        for number, kind in enumerate(labels.classes, 1):
            own = (inside == number).view(np.uint8)
            colour = _OUTLINE if len(labels.classes) == 1 else list(bytes.fromhex(kind.colour[1:]))
            picture[own > cv2.erode(own, None, borderValue=0)] = colour
        return picture

    def tissue_colour(self, picture: np.ndarray) -> Colour | None:
        """The mean colour of a thumbnail where the original has tissue."""
        if not (self.has_tissue and self._tissue.any()):
            return None
        red, green, blue, _ = cv2.mean(picture, self._tissue.view(np.uint8))
        return round(red, 1), round(green, 1), round(blue, 1)

    def beside(self, *results: np.ndarray) -> np.ndarray:
        """The original and then each result, in a row."""
        gap = np.full((len(self.original), _GAP, 3), 255, np.uint8)
        return np.hstack([self.original, *(part for each in results for part in (gap, each))])
