"""An immunostain as if all its nuclei were negative, for the built-in detector.

Positive nuclei are darker and more conspicuous than the others. ROIs that followed them would
raise the share of positive cells that is then counted inside.
"""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from histolens.rois.detector_input import DetectorInput, densities_of
from histolens.slides import Window
from histolens.stains.sets import H_AEC, H_DAB
from histolens.tissue.density import total_density

_NUCLEUS = 0.55
"""The hematoxylin that a nucleus of either colour is given."""
_PALEST_NUCLEUS = 0.12


@dataclass(frozen=True, kw_only=True)
class CounterstainedInput(DetectorInput):
    """Reads any stain as hematoxylin, and nothing as darker than a usual negative nucleus."""

    level: float
    """The total density of that nucleus."""

    def read(self, window: Window) -> np.ndarray:
        total = total_density(densities_of(super().read(window.padded(1)), self.stains))
        # Scaled by the darkest neighbour, or the blur around a dark nucleus would enlarge it.
        shares = (total / np.maximum(cv2.dilate(total, None), self.level))[1:-1, 1:-1]
        light = cv2.exp(self.hematoxylin(shares) * np.float32(-np.log(10)))
        return cv2.convertScaleAbs(light * np.array(self.stains.white, np.float32))

    def hematoxylin(self, shares: np.ndarray) -> np.ndarray:
        """The optical densities of these shares of a nucleus."""
        return shares[..., None] * (_NUCLEUS * self.stains.vectors[0]).astype(np.float32)


def counterstained(given: DetectorInput) -> DetectorInput:
    """`given` itself, unless it is an immunostain."""
    densities = given.tissue_densities
    if not len(densities) or given.stains.stain_set not in (H_DAB.name, H_AEC.name):
        return given
    total, is_blue = total_density(densities), densities[:, 2] < densities[:, 0]
    # Without negative nuclei to speak of, the paler half of the tissue stands in.
    usual = np.percentile(total[is_blue], 80) if is_blue.mean() > 0.1 else np.median(total)
    result = CounterstainedInput(**vars(given), level=max(float(usual), _PALEST_NUCLEUS))
    return replace(result, tissue_densities=result.hematoxylin(np.minimum(total / result.level, 1)))
