"""The pixels that fine-tuning keeps of each training image."""

from dataclasses import dataclass, replace
from typing import Self

import cv2
import numpy as np

from histolens.common.progress import no_progress
from histolens.rois.detector_input import DetectorInput
from histolens.rois.examples import GroundTruth
from histolens.rois.features.fine_tuned import FineTuned, white_balanced
from histolens.rois.map_grids import CELL, mirrored
from histolens.slides import Window

MAX_PICTURE_CELLS = 6_000_000
"""Over all examples, which comes to about 400 MB."""
UNKNOWN = 255


@dataclass(frozen=True)
class LabelledPicture:
    """A part of an example: its white-balanced RGB and its labels."""

    window: Window
    rgb: np.ndarray
    labels: np.ndarray
    """uint8, with `UNKNOWN` where nothing is known."""
    unknown_classes: tuple[int, ...]

    @classmethod
    def of(
        cls, detector_input: DetectorInput, truth: GroundTruth, classes: int, cells: Window
    ) -> Self:
        """Read `cells` of an example."""
        window = cells.at(cells.downsample / CELL)
        # Labels are taken on a coarser grid, on which the thinnest stroke is not lost.
        shares = truth.shares(cells.at(cells.downsample / 2), classes)
        labels = np.where(shares.any(axis=0), shares.argmax(axis=0), UNKNOWN).astype(np.uint8)
        rgb = white_balanced(detector_input, window)
        return cls(window, rgb, labels.repeat(2, 0).repeat(2, 1), truth.unknown_classes)

    def shrunk(self, zoom: int) -> Self:
        """With pixels `zoom` times as wide, which is 1, 2 or 4."""
        window = self.window.at(self.window.downsample * zoom)
        rgb = cv2.resize(self.rgb, window.shape[::-1], interpolation=cv2.INTER_AREA)
        labels = np.ascontiguousarray(self.labels[zoom // 2 :: zoom, zoom // 2 :: zoom])
        return replace(self, window=window, rgb=rgb, labels=labels)

    def logits(self, unet: FineTuned, cells: Window) -> np.ndarray:
        """The log odds of `unet`, which has this picture's zoom, over `cells`."""
        return unet.logits_of(self._read, self.window, cells, no_progress)

    def _read(self, window: Window) -> np.ndarray:
        inside = window.clipped(self.window)
        return mirrored(self.rgb[inside.slices_in(self.window)], inside, window)
