"""Live learning: a proposal that follows the strokes on one image."""

from collections.abc import Mapping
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
from histolens.rois.learn.stroke_regression import corrected
from histolens.rois.map_grids import PATCH, regrid_planes
from histolens.rois.maps import with_gains, with_none
from histolens.rois.network import probabilities
from histolens.rois.roi_parameters import LEARNED, ONE_CLASS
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
        detected_as: Mapping[str, str] | None = None,
    ) -> Detection:
        """The proposal, given all that is marked so far.

        `classes` names the labels of `truth`, and may include some that the detector lacks.
        `detected_as` gives the one of them that a class of the detector stands for. Otherwise it
        is the one of the same name, or the first for "ROI". The rest are added after `classes`.
        """
        settings = settings or self._detector.settings
        own = self._detector.classes
        given = classes or own
        renamed = {"ROI": given[0]} if own == ONE_CLASS and "ROI" not in given else {}
        names = [{**renamed, **(detected_as or {})}.get(name, name) for name in own]
        classes = tuple(dict.fromkeys((*given, *names)))
        shares = truth.shares(self._patches, len(classes))
        if shares[list(truth.unknown_classes)].any():
            # What was left as none of the classes may well be one that has been added since.
            shares[0] = 0
        is_taught = bool(np.ptp(shares, axis=0).any())
        if not is_taught and classes == own == tuple(names):
            return self._analysis.decide(settings)
        decider = self._analysis.decider
        maps = decider.maps
        start = np.zeros((len(classes), *maps.window.shape), np.float32)
        for name, plane in zip(names, _probabilities(decider, settings), strict=True):
            start[classes.index(name)] += plane
        if is_taught:
            detected = [0, *(classes.index(name) + 1 for name in names)]
            start = self._corrected(start, shares, detected)
        if LEARNED not in settings.weights:
            settings = DetectionSettings.default("standard")
        decider = Decider(maps.with_learned(start), decider.means, classes, is_corrected=True)
        return replace(self._analysis, decider=decider).decide(settings)

    def _corrected(self, start: np.ndarray, shares: np.ndarray, detected: list[int]) -> np.ndarray:
        """New probabilities. A label that is neither `detected` nor marked stays impossible."""
        cells = self._analysis.decider.maps.window
        possible = np.union1d(detected, np.flatnonzero(shares.any(axis=(1, 2))))
        trust = 1 if self._detector.networks else UNTRAINED_TRUST
        belief = trust * regrid_planes(with_none(start)[possible], cells, self._patches)
        with one_blas_thread():
            scores = corrected(belief, self._appearance, shares[possible])
        found = np.zeros_like(start)
        found[possible[1:] - 1] = probabilities(
            regrid_planes(scores[1:] - scores[0], self._patches, cells)
        )
        return found


def _probabilities(decider: Decider, settings: DetectionSettings) -> np.ndarray:
    """Those of the classes. The published detector has none, so its saliency stands in."""
    if decider.maps.probabilities is not None:
        return with_gains(decider.maps.probabilities, settings.gains(decider.classes))
    decision = decider.decide(settings)
    numbers = range(1, len(decider.classes) + 1)
    return np.array([decision.saliency * (decision.winner == number) for number in numbers])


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
