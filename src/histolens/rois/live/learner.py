"""Live learning: a proposal that follows the strokes and the sliders on one image."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from histolens.common.progress import Progress, no_progress, stage
from histolens.rois.decision import Decider, decision_halo
from histolens.rois.detection import Analysis, Detection
from histolens.rois.detection_settings import DetectionSettings
from histolens.rois.live.corrected_maps import CorrectedMaps
from histolens.rois.live.strokes import Strokes
from histolens.rois.roi_parameters import LEARNED
from histolens.rois.tiling import TILE, OnPartial, Tiling
from histolens.slides import ImageLike, Window
from histolens.stains import StainSettings


class Teachable(Protocol):
    """What live learning needs of a `Detector`."""

    @property
    def settings(self) -> DetectionSettings: ...
    @property
    def is_trained(self) -> bool: ...
    def tiling(
        self, image: ImageLike, window: None, progress: Progress, stains: StainSettings | None
    ) -> Tiling: ...


class LiveLearner:
    """Detects in one image again and again, with other strokes or settings each time.

    Maps and features are computed when first needed, and kept. The result depends only on the
    arguments, and the detector itself does not change. It is for one thread at a time.
    """

    def __init__(
        self,
        detector: Teachable,
        image: ImageLike,
        progress: Progress = no_progress,
        *,
        stains: StainSettings | None = None,
    ) -> None:
        self._settings = detector.settings
        self._tiling = detector.tiling(image, None, stage(progress, 0, 0), stains)
        self._maps = CorrectedMaps(self._tiling, detector.is_trained)
        self._last: tuple[object, Analysis] | None = None

    @property
    def is_local(self) -> bool:
        """Whether the last strokes all had one label, and so acted only near themselves."""
        return self._maps.is_local

    def strokes(
        self, marks: np.ndarray, classes: Sequence[str] | None = None, window: Window | None = None
    ) -> Strokes:
        """From an array with the shape of the image, or of the labels of it or of `window`."""
        whole, part = self._tiling, self._tiling.within(window)
        grids = whole.area, whole.mask_window, part.area, part.mask_window
        return Strokes.of(marks, whole.detector_input.slide, grids, classes)

    def detect(
        self,
        strokes: Strokes,
        settings: DetectionSettings | None = None,
        window: Window | None = None,
        progress: Progress = no_progress,
        on_partial: OnPartial | None = None,
        *,
        view: Window | None = None,
    ) -> Detection:
        """The ROIs of the image or of `window`, given all the strokes that are anywhere on it.

        In a large area `on_partial` gets each finished part, and the part in `view` first.
        """
        settings, tiling = settings or self._settings, self._tiling.within(window)
        if self._maps.learn(strokes, settings, stage(progress, 0, 0.05)):
            self._last = None
        if self._maps.is_changed and LEARNED not in settings.weights:
            settings = DetectionSettings.default("standard")
        halo, progress = decision_halo(settings), stage(progress, 0.05, 1)

        def decider_of(cells: Window, step: Progress) -> Decider:
            return self._maps.decider(tiling.padded(cells, halo), step)

        if tiling.is_large:
            found = tiling.by_tiles(decider_of, settings, progress, on_partial, view)
        else:
            key = tiling.area, tiling.padded(tiling.cells, halo)
            if self._last is None or self._last[0] != key:
                if on_partial and view and tiling.cells.size > TILE**2:
                    for seen in _previews(tiling, view):
                        part = seen.at(tiling.mask_window.downsample).clipped(tiling.mask_window)
                        decision = decider_of(seen, stage(progress, 0, 0)).decide(settings)
                        on_partial(part, decision.labels(part))
                self._last = key, tiling.analysis(decider_of(tiling.cells, progress))
            found = self._last[1].decide(settings)
        strokes.paint(found.labels, found.window)
        return found


def _previews(tiling: Tiling, view: Window) -> list[Window]:
    """What is worth showing before an image that is then decided as a whole."""
    parts = tiling.parts_in(view)
    return parts if 2 * sum(part.size for part in parts) <= tiling.cells.size else parts[:1]
