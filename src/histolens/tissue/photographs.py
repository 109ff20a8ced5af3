"""Telling a slide label or an everyday picture from a section.

A false alarm would cost a user an image, so each rule needs several signs at once.
"""

import cv2
import numpy as np

from histolens.tissue.density import total_density
from histolens.tissue.hues import Hues

_LEAST_STAINED = 0.05
_SIDE = 512


def is_photograph(density: np.ndarray, stained: np.ndarray, shown: np.ndarray) -> bool:
    """Judge (rows, columns, 3) optical densities by their `stained` part, which has no ink.

    `shown` is false where the picture is unscanned.
    """
    step = max(stained.shape) // _SIDE + 1
    density, stained, shown = (each[::step, ::step] for each in (density, stained, shown))
    depth = total_density(density)
    with_ink = Hues.of(density[::2, ::2][shown[::2, ::2]])
    has_glass = with_ink.glass > 0.12
    # Much of a photograph is taken for ink, so ink is set aside only where glass suggests a slide.
    stained = (stained if has_glass else shown) & (depth > 0.2)
    hues = Hues.of(density[::2, ::2][stained[::2, ::2]])
    if (
        np.count_nonzero(stained) < max(_LEAST_STAINED * np.count_nonzero(shown), 1000)
        or len(hues) < 100
    ):
        return False
    detail = cv2.blur(abs(depth - cv2.blur(depth, (5, 5))), (7, 7))[stained]
    is_smooth = np.median(detail) < 0.2 * depth[stained].std()
    is_flat = np.mean(detail < 0.02 * depth[stained]) > 0.4
    # Nuclei and eosin absorb more green than blue. Fur, skin, wood and most paper do not.
    dyed = hues.share(hues.yellowness < -0.06)
    foreign = hues.share(
        ((hues.blueness > 0.04) & (hues.yellowness > 0.03)) | (hues.yellowness > 0.4)
    )
    is_undyed = dyed < 0.12 and (
        foreign > 0.05 or (is_smooth and not has_glass and hues.contrast > 2)
    )
    # Dense DAB is black too, but lies among brown. Silver lies among pink.
    is_black = with_ink.black > 0.07 and max(map(abs, with_ink.densest)) < 0.055
    is_plain = hues.black > 0.05 and hues.share(hues.brown) < 0.1 and hues.pink < 0.1
    return bool(
        is_undyed or (foreign > 0.35 and dyed < 0.15) or (is_black and (is_flat or is_plain))
    )
