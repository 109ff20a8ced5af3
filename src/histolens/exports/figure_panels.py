"""What a figure shows: the pictures of an area, and the outlines of its ROIs."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import cv2
import numpy as np

from histolens import stains as staining
from histolens.annotations.exchange.outlines import ROI_COLOUR, hex_of
from histolens.annotations.exchange.roi_grid import Rois
from histolens.annotations.labels.classes import COLOURS
from histolens.common.errors import HistoLensError
from histolens.common.progress import Progress, stage
from histolens.common.threads import thread_map
from histolens.rois import Detection, Detector
from histolens.rois.map_grids import present_labels, regrid
from histolens.slides import Slide, TileOperation, Window
from histolens.slides.geometry import resampled_labels
from histolens.slides.slide import UNCHANGED
from histolens.stains import StainModel
from histolens.stains.normalization.normalizing import reference_model

_CODES = np.arange(256, dtype=np.uint8)[:, None]
SALIENCY_COLOURS = cv2.applyColorMap(_CODES, cv2.COLORMAP_VIRIDIS)[:, 0, ::-1].copy()
"""uint8 RGB (256, 3), from a saliency of 0 to 1."""

_BLOCK = 1024
_BEYOND = 4
"""Cells that are traced past the frame, so that an ROI that it cuts gets no line there."""


class FigurePanel(NamedTuple):
    """A title, and how to compute the uint8 RGB picture of a window."""

    title: str
    picture: Callable[[Window, Progress], np.ndarray]


class ClassOutline(NamedTuple):
    """The closed rings of one class, as (x, y) in full-resolution pixels of the image."""

    name: str
    colour: str
    rings: list[np.ndarray]


@dataclass
class PanelSources:
    """What the panels are computed from. Whatever is not given is fitted when it is needed."""

    slide: Slide
    area: Window
    stains: StainModel | None
    reference: Any
    strength: float
    saliency: Detection | Detector | None
    notes: list[str]

    def panels(self, kinds: Sequence[str]) -> Iterator[FigurePanel]:
        """The panels of these `PANELS`."""
        for kind in kinds:
            if kind == "original":
                yield FigurePanel("Original", partial(self._applied, UNCHANGED))
            elif kind == "stains":
                model = self.stains or staining.fit_stains(self.slide, stains="auto")
                self.notes += model.warnings
                for number, name in enumerate(model.names):
                    yield FigurePanel(name, partial(self._applied, model.stain_picture(number)))
            elif kind == "normalized":
                yield FigurePanel("Normalized", partial(self._applied, self._normalization()))
            else:
                yield FigurePanel("Saliency", self._saliency)

    def _normalization(self) -> TileOperation:
        if self.reference is None:
            raise HistoLensError("The normalized panel needs a reference.")
        reference, model = reference_model(self.reference), self.stains
        if model is None or model.names != reference.names:
            model = staining.fit_with_settings(self.slide, staining.settings_for(reference))
        plan = staining.plan_normalization(model, reference, self.strength)
        self.notes += plan.warnings
        return plan.operation

    def _applied(self, operation: TileOperation, window: Window, progress: Progress) -> np.ndarray:
        blocks, rgb = list(window.tiles(_BLOCK)), np.empty((*window.shape, 3), np.uint8)
        for done, part in enumerate(thread_map(partial(self.slide.apply, operation), blocks)):
            progress(done / len(blocks), "Drawing the figure")
            rgb[blocks[done].slices_in(window)] = part
        return rgb

    def _saliency(self, window: Window, progress: Progress) -> np.ndarray:
        found = self.saliency or Detector.builtin()
        if isinstance(found, Detector):
            found = found.detect(self.slide, self.area, stage(progress, 0, 0.9))
            self.notes += found.warnings
        elif found.image_shape != self.slide.shape:
            raise HistoLensError("That saliency is of another image.")
        elif not found.covers(self.area):
            raise HistoLensError(
                "ROIs were not detected in all of that area, so it has no saliency."
            )
        values = regrid(found.small.saliency, found.small.window, window)
        return SALIENCY_COLOURS[cv2.convertScaleAbs(values.clip(0, 1), alpha=255)]


def class_outlines(rois: Rois, shown: Window) -> Iterator[ClassOutline]:
    """The outlines of each class that occurs in `shown`, no finer than its cells."""
    from contourpy import contour_generator

    side = max(rois.downsample, shown.downsample)
    cells = shown.at(side).padded(_BEYOND).clipped(Window.whole(rois.shape))
    labels = _labels(rois, cells)
    for number in present_labels(resampled_labels(labels, cells, shown)):
        # Repeated past the image's edge, and then closed.
        inside = np.pad(np.pad(labels == number, _BEYOND, "edge"), 1).astype(np.float32)
        # Half sharp, so that steps are rounded and yet no cell changes sides.
        field = 0.51 * inside + 0.49 * cv2.GaussianBlur(inside, (0, 0), 0.8)
        rings = contour_generator(z=field, line_type="Separate").lines(0.5)
        origin = np.array([cells.left, cells.top]) - _BEYOND - 0.5
        name, colour = list(rois.colours.items())[number - 1]
        # The window's dark green, which unlike QuPath's also stands out on pink in greyscale.
        paint = hex_of(colour) if colour and colour != ROI_COLOUR else COLOURS[0]
        placed = [(np.asarray(ring) + origin) * side for ring in rings]
        yield ClassOutline(name, paint, placed)


def _labels(rois: Rois, cells: Window) -> np.ndarray:
    labels = np.zeros(cells.shape, np.uint8)
    for window in rois.windows:
        if (part := cells.clipped(window)).size:
            labels[part.slices_in(cells)] |= resampled_labels(rois.read(window), window, part)
    return labels


def window_for(area: Window, shape: tuple[int, int]) -> Window:
    """What to read for a panel of `shape`: its cells, or all pixels if it has room for more."""
    downsample = area.shape[1] / shape[1]
    if downsample <= 1:
        return area
    top, left = (math.floor(edge / downsample) for edge in (area.top, area.left))
    return Window(top, left, top + shape[0], left + shape[1], downsample)
