"""The built-in detector's top-down map: a rule for tissue that is crowded with nuclei."""

import math

import cv2
import numpy as np

from histolens.rois.covering import measured
from histolens.rois.detector_input import DetectorInput, densities_of
from histolens.rois.features.counterstain import CounterstainedInput
from histolens.rois.map_grids import blurred
from histolens.slides import Window
from histolens.slides.resampling import halved

NUCLEAR_CONTRAST = (0.12, 0.4)
"""The range of the excess of hematoxylin at which a pixel is half way to being a nucleus."""
CROWDED = (0.13, 0.3)
"""The range of the share of nuclei at which tissue is half way to being an ROI."""
NEIGHBOURHOOD = 4.5
"""The σ, in cells, over which nuclei are counted. It widens where they are sparse."""

_CROWDED_IMMUNOSTAIN = 0.14
_SPARSE = 0.17
_SHARE_OF_USUAL = 0.85
_HALO = 20
_WIDER_THAN_NUCLEI = np.ones((25, 25), np.uint8)
_LEAST_PURPLE = 0.35
_COLOUR_NOISE = 0.02


def cellularity(detector_input: DetectorInput, cells: Window) -> np.ndarray:
    """From 0 to 1, and above ½ where nuclei are about as close as is usual here, or closer."""
    unmixing = np.linalg.pinv(detector_input.stains.vectors).T
    is_he = detector_input.stains.stain_set == "H&E"
    # DAB hides the hematoxylin of the nuclei that it stains.
    nuclear_stain = unmixing[:1] if is_he else unmixing.sum(axis=0, keepdims=True)
    usual = np.append(detector_input.tissue_densities @ nuclear_stain[0], 0)
    faint, strong, darkest = np.percentile(usual, (5, 95, 99.5))
    # In fibrous tissue nuclei are so few that `strong` is still collagen, and they stand above it.
    level = np.clip(max(0.5 * (strong - faint), 0.7 * (darkest - strong)), *NUCLEAR_CONTRAST)
    crowded = np.clip(_SHARE_OF_USUAL * _nuclear(usual - faint, level).mean(), *CROWDED)
    reach = NEIGHBOURHOOD * max(_SPARSE / crowded, 1) ** 2
    if isinstance(detector_input, CounterstainedInput):
        # Broad and generous, since any choice among neighbouring cells favours the larger ones.
        crowded, reach = _CROWDED_IMMUNOSTAIN, 2 * NEIGHBOURHOOD

    # Ink of any colour but their own makes nuclei grey. Pale ones get the benefit of the doubt.
    purple = np.median(np.append(_purple(detector_input.tissue_densities), 1))
    least_purple = min(0.9 * purple, _LEAST_PURPLE)

    def nuclei_in(block: Window) -> np.ndarray:
        rgb = detector_input.read(block.at(block.downsample / 2))
        densities = densities_of(rgb, detector_input.stains)
        stain = cv2.transform(densities, nuclear_stain)
        between = cv2.morphologyEx(stain, cv2.MORPH_OPEN, _WIDER_THAN_NUCLEI)
        # Ink darkens the gaps too, so stain in them counts only as far as something stands out.
        excess = np.minimum(stain - (between + np.float32(faint)) / 2, 2 * (stain - between))
        nuclei = halved(_nuclear(excess, level))
        if (inked := between > max(strong, NUCLEAR_CONTRAST[1])).any():
            nuclei *= np.clip(1 - 6 * blurred(halved(inked.astype(np.float32)), 3), 0, 1)
        if is_he:
            is_purple = _purple(blurred(densities, 0.8), _COLOUR_NOISE) > least_purple
            nuclei *= halved(is_purple.astype(np.float32))
        return nuclei[None]

    padded = cells.padded(math.ceil(2.5 * reach)).clipped(detector_input.cells)
    (nuclei,) = measured(nuclei_in, 1, _HALO, detector_input, padded)
    share = blurred(nuclei, reach) ** 2
    return (share / (share + np.float32(crowded) ** 2))[cells.slices_in(padded)]


def _nuclear(excess: np.ndarray, level: float) -> np.ndarray:
    return np.clip(excess * np.float32(1.5 / level) - 1, 0, 1)


def _purple(densities: np.ndarray, allowance: float = 0) -> np.ndarray:
    """How much more green than blue is absorbed. This is 0 for grey, and 0.6 for hematoxylin."""
    return (densities[..., 1] - densities[..., 2] + allowance) / (densities[..., 1] + 0.01)
