"""Spreading strokes over an image: Gaussian-process regression on appearance and position.

The process models the detector's error, so far from any stroke its map stays as it was.
"""

import numpy as np

from histolens.common.threads import thread_map

MAX_MARKS = 800
LIKENESS = 1.5
"""The difference in appearance at which a mark counts 1/e. Random patches differ by about 1.4."""
TREND = 0.3
"""The weight of a linear trend in the appearance, which reaches tissue unlike any mark."""
NEARBY, REACH = 0.3, 8
"""The extra weight of a mark next to it, and the patches over which that fades."""
ONE_SIDED_REACH = 32
"""Marks of one class cannot show where it ends, so all their weight fades over these patches."""
NOISE = 0.12

_STEEPNESS = 3
_STRIP = 512


def corrected(
    belief: np.ndarray, appearance: np.ndarray, roi: np.ndarray, other: np.ndarray
) -> np.ndarray:
    """The log odds of ROI in each patch.

    `belief` is the detector's, from -1 to 1. `appearance` is (rows, columns, components). `roi` and
    `other` are the shares of each patch that are marked as such.
    """
    mean, appearance = belief.ravel(), appearance.reshape(belief.size, -1)
    places = np.indices(belief.shape, np.float32).reshape(2, -1).T
    roi, other = roi.ravel(), other.ravel()
    marks = _chosen(roi - other, mean)
    cover = roi[marks] + other[marks]
    one_sided = not (roi.any() and other.any())

    def covariance(rows: slice | np.ndarray) -> np.ndarray:
        apart = _distances(places[rows], places[marks])
        alike = np.exp(_distances(appearance[rows], appearance[marks]) / -LIKENESS)
        alike *= 1 + NEARBY * np.exp(apart / -REACH)
        alike += appearance[rows] @ (TREND * appearance[marks].T)
        return alike * np.exp(apart / -ONE_SIDED_REACH) if one_sided else alike

    # Relative to the best covered, so that a hairline brush teaches as much as a wide one.
    noise = np.diag(NOISE * cover.max() / cover.astype(np.float64))
    errors = (roi[marks] - other[marks]) / cover - mean[marks]
    pull = np.linalg.solve(covariance(marks) + noise, errors).astype(np.float32)
    strips = (slice(start, start + _STRIP) for start in range(0, len(mean), _STRIP))
    shifts = np.concatenate(list(thread_map(lambda strip: covariance(strip) @ pull, strips)))
    return _STEEPNESS * (belief + shifts.reshape(belief.shape))


def _chosen(lead: np.ndarray, mean: np.ndarray) -> np.ndarray:
    """At most MAX_MARKS marked patches. A small correction is not lost among large marks."""
    random = np.random.default_rng(0)
    marked = np.flatnonzero(lead)
    kinds = 2 * (lead[marked] > 0) + (mean[marked] > 0)
    crowding = np.bincount(kinds)[kinds] / np.abs(lead[marked])
    return marked[np.argsort(random.exponential(crowding))[:MAX_MARKS]]


def _distances(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    squared = first @ (-2 * second.T)
    squared += np.square(first).sum(axis=1)[:, None]
    squared += np.square(second).sum(axis=1)
    return np.sqrt(np.abs(squared, out=squared), out=squared)
