"""Scores of found nuclei against outlines and points."""

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist


def outline_matches(found, truth):
    """How many nuclei match with an IoU over 0.5, are found, and are true."""
    pairs, shared = np.unique(found.astype(np.int64) << 32 | truth, return_counts=True)
    ours, theirs = pairs >> 32, pairs & 0xFFFFFFFF
    our_areas, their_areas = np.bincount(found.ravel()), np.bincount(truth.ravel())
    union = our_areas[ours] + their_areas[theirs] - shared
    matched = (ours > 0) & (theirs > 0) & (shared > union / 2)
    return matched.sum(), np.count_nonzero(our_areas[1:]), np.count_nonzero(their_areas[1:])


def point_matches(found, truth, reach):
    """The same for centres, paired one to one within `reach` pixels."""
    near = cdist(found, truth) <= reach
    return near[linear_sum_assignment(near, maximize=True)].sum(), len(found), len(truth)


def f1(matches):
    """Over the nuclei of all images together."""
    matched, found, true = np.sum(matches, axis=0)
    return 2 * matched / (found + true)
