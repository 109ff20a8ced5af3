"""The areas that lines of ink enclose, although the lines have gaps or are dotted."""

import cv2
import numpy as np

_BORDER = 0.03
_NECK = 1.35
"""Two areas are apart if the passage between them is this much narrower than both."""
_NEAR = 0.3
"""A point of an area's outline is drawn if ink is nearer than this share of the area's radius."""
_DRAWN_SHARE = 0.7
"""Of a loop that the edge of the image cuts off, at least this much is drawn."""


def enclosed(ink: np.ndarray) -> np.ndarray:
    """The boolean mask of what `ink` encloses, with the ink itself.

    The space between the lines is split at its narrow passages, by a watershed on the distance to
    ink. Each part whose outline is mostly drawn is enclosed.
    """
    from skimage.morphology import h_maxima
    from skimage.segmentation import find_boundaries, watershed

    # The edge of a coverslip or a scan is a dark line too, but runs along the image's border.
    marks, band = (
        cv2.connectedComponents(ink.view(np.uint8))[1],
        round(_BORDER * max(ink.shape)) + 1,
    )
    ink = ink & np.isin(marks, marks[band:-band, band:-band])
    if not ink.any() or ink.all():
        return ink
    free = np.pad(~ink, 1).view(np.uint8)
    depth = cv2.distanceTransform(free, cv2.DIST_L2, 5)
    peaks = h_maxima(np.log(depth + 1), np.log(_NECK))
    parts = watershed(-depth, cv2.connectedComponents(peaks)[1], mask=free.view(bool))
    outline = find_boundaries(parts, mode="inner")[1:-1, 1:-1]
    parts, depth = parts[1:-1, 1:-1], depth[1:-1, 1:-1]
    radii = np.zeros(parts.max() + 1)
    np.maximum.at(radii, parts, depth)
    to_ink = cv2.distanceTransform((~ink).view(np.uint8), cv2.DIST_L2, 5)
    owners = parts[outline]
    drawn = np.bincount(
        owners, to_ink[outline] <= np.maximum(_NEAR * radii, 1.5)[owners], len(radii)
    )
    inside = drawn > _DRAWN_SHARE * np.bincount(owners, minlength=len(radii))
    return inside.take(parts) | ink
