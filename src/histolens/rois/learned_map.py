"""The learned map: the features of each kind of detector, and the mean of its networks."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import TypeAlias

import numpy as np

from histolens.common.progress import Progress, stage
from histolens.rois.detector_input import DetectorInput
from histolens.rois.features.pretrained import deep_features
from histolens.rois.features.standard import Features, standard_features
from histolens.rois.map_grids import regrid_planes
from histolens.rois.network import Network, probabilities
from histolens.slides import Window

DEEP_PATCHES = (14, 28)
"""The pretrained model looks twice: at cells, and at half the size for architecture."""
VOTES = (1, 2, 1)
"""How much the standard features count, and then each look of the pretrained model."""

FeatureSource: TypeAlias = Callable[[DetectorInput, Window, Progress], Features]


def feature_sources(features: str, model: str | None) -> list[FeatureSource]:
    """Where the features of each of a detector's networks come from."""
    if features == "published":
        return []
    deep = [partial(deep_features, model, patch) for patch in DEEP_PATCHES] if model else []
    return [standard_features, *deep]


def measure(
    chosen: Sequence[FeatureSource], detector_input: DetectorInput, area: Window, progress: Progress
) -> Iterable[Features]:
    """The features of each source, one after another."""
    for done, source in enumerate(chosen):
        yield source(
            detector_input, area, stage(progress, done / len(chosen), (done + 1) / len(chosen))
        )


def learned_map(
    networks: Sequence[Network], measured: Iterable[Features], cells: Window
) -> np.ndarray:
    """The probabilities (classes, rows, columns), from the mean log odds of the networks."""
    logits = [
        regrid_planes(network.logits(features), features.window, cells)
        for network, features in zip(networks, measured, strict=True)
    ]
    return probabilities(np.average(logits, axis=0, weights=np.array(VOTES[: len(logits)], "f4")))
