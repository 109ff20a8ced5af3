"""Live learning: a proposal that follows the strokes on one image."""

from dataclasses import replace

import numpy as np

from histolens.common.blas import one_blas_thread
from histolens.common.errors import HistoLensError
from histolens.common.progress import Progress, no_progress, stage
from histolens.rois.decision import Decider
from histolens.rois.detection import Detection
from histolens.rois.detection_settings import DetectionSettings
from histolens.rois.detector import Detector
from histolens.rois.detector_input import DetectorInput
from histolens.rois.examples import GroundTruth
from histolens.rois.features.standard import Features, standard_features
from histolens.rois.learn.samples import class_shares
from histolens.rois.learn.stroke_regression import corrected
from histolens.rois.map_grids import PATCH, regrid
from histolens.rois.network import sigmoid
from histolens.rois.roi_parameters import LEARNED
from histolens.rois.tiling import TILE
from histolens.slides import ImageLike, Window
from histolens.stains import StainSettings

COMPONENTS = 24
WIDER_LEVEL_WEIGHT = 0.45
"""A few strokes cannot teach what wide surroundings mean, so each level counts this much less."""
UNTRAINED_TRUST = 0.35
"""How firmly a detector without a trained map holds its opinion."""

_FITTED_PLACES = 3000


class LiveLearner:
    """Corrects a detector's map from strokes. The detector itself does not change."""

    def __init__(
        self,
        detector: Detector,
        image: ImageLike,
        window: Window | None = None,
        progress: Progress = no_progress,
        *,
        stains: StainSettings | None = None,
    ) -> None:
        """Compute the maps and features once, so that each update is quick."""
        tiling = detector.tiling(image, window, progress, stains)
        if tiling.is_large:
            raise HistoLensError("This area is too large for live learning. Zoom in.")
        self._detector = detector
        self._analysis = tiling.analyze(stage(progress, 0, 0.5), halo=16)
        self._patches = self._analysis.decider.maps.window.at(tiling.detector_input.scale * PATCH)
        self._appearance = _appearance(
            tiling.detector_input, self._patches, stage(progress, 0.5, 1)
        )

    def update(
        self,
        truth: GroundTruth,
        settings: DetectionSettings | None = None,
        classes: tuple[str, ...] | None = None,
    ) -> Detection:
        """The proposal, given all that is marked so far. `classes` names the labels of `truth`."""
        settings = settings or self._detector.settings
        roi, other = class_shares(truth, self._patches)
        if np.array_equal(roi, other):
            return self._analysis.decide(settings)
        decider = self._analysis.decider
        maps = decider.maps
        # The published detector has no learned map, so its saliency is the starting point.
        start = maps.values[LEARNED] if LEARNED in maps.values else decider.saliency(settings)
        trust = 1 if self._detector.networks else UNTRAINED_TRUST
        belief = trust * (2 * regrid(start, maps.window, self._patches) - 1)
        with one_blas_thread():
            logits = corrected(belief, self._appearance, roi, other)
        maps = maps.with_learned(sigmoid(regrid(logits, self._patches, maps.window)))
        if LEARNED not in settings.weights:
            settings = DetectionSettings.default("standard")
        return replace(self._analysis, decider=Decider(maps, decider.means)).decide(settings)


def _appearance(detector_input: DetectorInput, patches: Window, progress: Progress) -> np.ndarray:
    """The principal components of each patch's features: (rows, columns, COMPONENTS)."""
    appearance = np.empty((*patches.shape, COMPONENTS), np.float32)
    side = TILE // 2
    tiles = [patches] if patches.size <= side**2 else list(patches.tiles(side))
    # The largest tile has the best claim to stand for the image.
    tiles.sort(key=lambda tile: -tile.size)
    basis = None
    for done, tile in enumerate(tiles):
        step = stage(progress, done / len(tiles), (done + 1) / len(tiles))
        features = standard_features(detector_input, tile, step)
        basis = basis or _principal_components(features)
        appearance[tile.slices_in(patches)] = features.projected(*basis)[
            tile.slices_in(features.window)
        ]
    return appearance


def _principal_components(features: Features) -> tuple[np.ndarray, np.ndarray]:
    """The matrix and bias that give components whose variances add up to 1."""
    size = features.window.size
    sample = features.at(np.random.default_rng(0).integers(size, size=_FITTED_PLACES))
    mean = sample.mean(axis=0)
    importance = (WIDER_LEVEL_WEIGHT**features.level_of_each).astype(np.float32)
    spread = (sample.std(axis=0) + 1e-3) / importance
    scaled = (sample - mean) / spread
    with one_blas_thread():
        variances, axes = np.linalg.eigh(scaled.T @ scaled / len(scaled))
    variances = np.maximum(variances[-COMPONENTS:], 1e-3)
    # Partly whitened, or the amount of stain would drown the finer differences.
    gains = variances**-0.15 / np.sqrt(np.sum(variances**0.7))
    matrix = axes[:, -COMPONENTS:] * gains / spread[:, None]
    return matrix, -mean @ matrix
