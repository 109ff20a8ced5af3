"""The learned map: the features that each network sees, and the weighted mean of their votes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from histolens.common.progress import Progress
from histolens.rois.detection_settings import BOTTOM_UP
from histolens.rois.detector_input import DetectorInput
from histolens.rois.features.pretrained import Pretrained, deep_features
from histolens.rois.features.standard import HALO, Features, standard_features
from histolens.rois.map_grids import regrid, regrid_planes
from histolens.rois.maps import Maps
from histolens.rois.network import Network, Source, probabilities
from histolens.slides import Window

TOKEN_PATCH = 14
"""The detector's pixels across a token, at a zoom of 1."""


@dataclass(frozen=True)
class FeatureReader:
    """Gives the features of any `Source` over the window of some bottom-up maps."""

    detector_input: DetectorInput
    maps: Maps
    means: dict[str, float]
    """Those of the bottom-up maps over the whole image."""
    model: Pretrained | None = None

    def read_part(self, cells: Window, source: Source, progress: Progress, halo: int) -> Features:
        """Those of a part of that window, which sees only `halo` patches of the rest."""
        if cells == self.maps.window:
            return self.read(source, progress)
        return replace(self, maps=self.maps.cropped(cells)).read(source, progress, halo)

    def read(self, source: Source, progress: Progress, halo: int = HALO) -> Features:
        """The features of at least that window. Standard ones look `halo` patches around it."""
        area = self.maps.window
        if source.kind == "tokens":
            assert self.model is not None
            patch = round(TOKEN_PATCH * source.zoom)
            return deep_features(self.model, patch, self.detector_input, area, progress)
        zoomed = replace(self.detector_input, scale=self.detector_input.scale * source.zoom)
        features = standard_features(zoomed, area, progress, halo)
        if source.kind == "texture":
            return features
        attention = [
            regrid(self.maps.values[name], area, features.window) / np.float32(self.means[name])
            for name in BOTTOM_UP
        ]
        first, *wider = features.levels
        return Features(features.window, [np.concatenate([first, np.log1p(attention)]), *wider])


def logits_over(cells: Window, network: Network, features: Features) -> np.ndarray:
    """One network's log odds, as (classes, rows, columns)."""
    return regrid_planes(network.logits(features), features.window, cells)


def learned_map(
    logits: Sequence[np.ndarray], votes: Sequence[float], unet: np.ndarray | None = None
) -> np.ndarray:
    """The probabilities of the classes, from the weighted mean of the networks' log odds.

    Those of a `unet` count twice as much as all the others together.
    """
    shares = (np.float32(vote / sum(votes)) for vote in votes)
    mean = np.sum([share * each for share, each in zip(shares, logits, strict=True) if share], 0)
    return probabilities(mean if unet is None else (mean + 2 * unet) / 3)
