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


def corrected(belief: np.ndarray, appearance: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """The log probability of each label in each patch, but for a constant in each patch.

    `belief` is the detector's, from 0 to 1, and `shares` is how much of each patch is marked. Both
    are (labels, rows, columns). `appearance` is (rows, columns, components).
    """
    mean, shares = belief.reshape(len(belief), -1).T, shares.reshape(len(belief), -1).T
    appearance = appearance.reshape(len(mean), -1)
    places = np.indices(belief.shape[1:], np.float32).reshape(2, -1).T
    marks = _chosen(shares, mean)
    cover = shares[marks].sum(axis=1)
    one_sided = np.count_nonzero(shares.any(axis=0)) < 2

    def covariance(rows: slice | np.ndarray) -> np.ndarray:
        apart = _distances(places[rows], places[marks])
        alike = np.exp(_distances(appearance[rows], appearance[marks]) / -LIKENESS)
        alike *= 1 + NEARBY * np.exp(apart / -REACH)
        alike += appearance[rows] @ (TREND * appearance[marks].T)
        return alike * np.exp(apart / -ONE_SIDED_REACH) if one_sided else alike

    # Relative to the best covered, so that a hairline brush teaches as much as a wide one.
    noise = np.diag(NOISE * cover.max() / cover.astype(np.float64))
    errors = shares[marks] / cover[:, None] - mean[marks]
    pull = np.linalg.solve(covariance(marks) + noise, errors).astype(np.float32)
    strips = (slice(start, start + _STRIP) for start in range(0, len(mean), _STRIP))
    shifts = np.concatenate(list(thread_map(lambda strip: covariance(strip) @ pull, strips)))
    return _STEEPNESS * (belief + shifts.T.reshape(belief.shape))


def _chosen(shares: np.ndarray, mean: np.ndarray) -> np.ndarray:
    """At most MAX_MARKS marked patches. A small correction is not lost among large marks."""
    random = np.random.default_rng(0)
    lead = np.ptp(shares, axis=1)
    marked = np.flatnonzero(lead)
    kinds = shares.shape[1] * shares[marked].argmax(axis=1) + mean[marked].argmax(axis=1)
    crowding = np.bincount(kinds)[kinds] / lead[marked]
    return marked[np.argsort(random.exponential(crowding))[:MAX_MARKS]]


def _distances(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    squared = first @ (-2 * second.T)
    squared += np.square(first).sum(axis=1)[:, None]
    squared += np.square(second).sum(axis=1)
    return np.sqrt(np.abs(squared, out=squared), out=squared)
