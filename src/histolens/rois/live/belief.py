"""A detector's opinion, in the labels that the strokes use."""

from dataclasses import dataclass

import numpy as np

from histolens.rois.decision import Decider
from histolens.rois.detection_settings import DetectionSettings
from histolens.rois.maps import with_gains, with_none


@dataclass(frozen=True)
class Belief:
    """Turns the maps of a detector into a score from 0 to 1 for none and for each of `classes`."""

    classes: tuple[str, ...]
    detected: tuple[int, ...]
    """The label of each of the detector's own classes."""
    settings: DetectionSettings
    new: tuple[int, ...] = ()
    """Labels that the detector lacks. Whatever it takes for none may be any of them."""

    def of(self, decider: Decider) -> np.ndarray:
        """(1 + classes, rows, columns), on the grid of the decider's maps."""
        none, *planes = with_none(self._probabilities(decider))
        scores = np.zeros((1 + len(self.classes), *none.shape), np.float32)
        scores[[0, *self.new]] = none
        for label, plane in zip(self.detected, planes, strict=True):
            scores[label] += plane
        return scores

    def _probabilities(self, decider: Decider) -> np.ndarray:
        """The published detector has none, so its saliency stands in."""
        if decider.maps.probabilities is not None:
            return with_gains(decider.maps.probabilities, self.settings.gains(decider.classes))
        decision = decider.decide(self.settings)
        numbers = range(1, len(decider.classes) + 1)
        return np.array([decision.saliency * (decision.winner == number) for number in numbers])
