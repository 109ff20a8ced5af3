"""Folds: bands in which the section lies on itself, with the hue of the tissue beside them."""

import math
from itertools import pairwise

import cv2
import numpy as np

from histolens.tissue.density import total_density

LIKELY = 0.2
"""The least probability of ink or a fold that is worth a closer look."""
SLENDER = 6
"""A line is this many times as long as wide."""

_DEPTH = 1.85
_DEGREES = (3.5, 10)
"""How far a fold's hue may turn, if the network takes it for ink, and if for a fold."""
_TISSUE = 0.2

_SIDE, _ANGLES, _PIECES = 192, 36, 14
_WIDTHS = np.arange(4, 48, 2)
_LEAST_STEP, _FULL_STEP, _BEND = 0.15, 0.7, 0.05
"""In log density: a piece's edges must step by the first, and moving sideways costs the last."""
_SURE_TRACE = 1.35
_MAX_TRACES = 3


def network_folds(density: np.ndarray, ink: np.ndarray, fold: np.ndarray) -> np.ndarray:
    """The bands that the network is sure of, or that it suspects and are deep and straight."""
    either, found = ink + fold, np.zeros(ink.shape, bool)
    likely = cv2.morphologyEx((either > LIKELY).view(np.uint8), cv2.MORPH_CLOSE, None, iterations=3)
    _, areas, boxes, _ = cv2.connectedComponentsWithStats(likely)
    tissue = (total_density(density) > _TISSUE) & (likely == 0)
    for at in np.flatnonzero(np.hypot(boxes[1:, 2], boxes[1:, 3]) > 0.3 * min(ink.shape)) + 1:
        mask = (areas == at).view(np.uint8)
        near = cv2.dilate(mask, None, iterations=12) & tissue
        if np.count_nonzero(near) < 0.4 * boxes[at, 4]:  # It lies on glass.
            continue
        core = mask & (either > 0.6 * either.max(where=mask > 0, initial=0))
        depth, degrees = _contrast(density, core, near)
        inks, folds = (cv2.mean(each, core)[0] for each in (ink, fold))
        width, length = sorted(cv2.minAreaRect(cv2.findNonZero(mask))[1])
        is_straight = boxes[at, 4] > 0.55 * width * length and length > max(
            3 * width, 0.5 * min(ink.shape)
        )
        is_deep = depth > _DEPTH and inks + folds > 0.4
        is_sure = inks + folds > 0.85 and length**2 > SLENDER * boxes[at, 4]
        if degrees < _DEGREES[int(folds > inks)]:
            found |= (mask > 0) & (is_sure or (is_straight and is_deep))
    return found


def traced_folds(density: np.ndarray, hidden: np.ndarray) -> np.ndarray:
    """The bands between two long, parallel edges at which the density steps up and down again.

    The wall of a gland is as dense, but its edges soon curve away or drift apart.
    """
    tissue = (total_density(density) > _TISSUE) & ~hidden
    found = np.zeros(hidden.shape, bool)
    for _ in range(_MAX_TRACES):
        if (band := _best_band(density[..., 1], tissue)) is None:
            break
        tissue &= band == 0
        near = cv2.dilate(band, None, iterations=12) & tissue
        if _contrast(density, band, near)[1] < _DEGREES[1]:
            found |= band > 0
    return found


def _contrast(density: np.ndarray, band: np.ndarray, near: np.ndarray) -> tuple[float, float]:
    """How many times denser a band is than its surroundings, and the degrees between their hues."""
    inside, outside = (np.array(cv2.mean(density, each)[:3]) + 1e-9 for each in (band, near))
    cosine = inside @ outside / np.linalg.norm(inside) / np.linalg.norm(outside)
    return inside.sum() / outside.sum(), math.degrees(math.acos(min(cosine, 1)))


def _best_band(density: np.ndarray, tissue: np.ndarray) -> np.ndarray | None:
    """A uint8 mask, by dynamic programming along the band, at every angle and width."""
    zoom = min(_SIDE / max(tissue.shape), 1)
    small, share = (
        cv2.resize(each, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
        for each in (density, tissue.astype(np.float32))
    )
    logs = np.where(share > 0.5, np.log(np.maximum(small, 0) + 0.04), np.float32("nan"))
    length = math.ceil(math.hypot(*logs.shape) / _PIECES)
    side, centre = length * _PIECES, np.array(logs.shape[::-1]) / 2 - 0.5
    turns = np.array(
        [cv2.getRotationMatrix2D(centre, 180 * at / _ANGLES, 1) for at in range(_ANGLES)]
    )
    turns[..., 2] += side / 2 - centre
    ups = np.stack([_steps(logs, turn, side) for turn in turns], 1)
    downs = np.maximum(-ups, np.roll(-ups, 1, 2))
    # Few angles have even one such edge of each kind, and widths are tried only at those.
    likely = np.minimum(*(_summed(each).max((0, 2)) for each in (ups, downs))) >= _SURE_TRACE
    if not likely.any():
        return None
    turns, ups, downs = turns[likely], ups[:, likely], downs[:, likely]
    far_edges = np.stack([np.roll(downs, -width, 2) for width in _WIDTHS], 1)
    totals = _summed(np.minimum(far_edges, ups[:, None]))
    if totals.max() < _SURE_TRACE:
        return None
    last, width, angle, row = np.unravel_index(totals.argmax(), totals.shape)
    turned = np.zeros((side, side), np.uint8)
    for piece in range(last, -1, -1):
        turned[row : row + _WIDTHS[width] + 2, piece * length : (piece + 1) * length] = 255
        rows = np.clip(row + np.array([0, -1, 1]), 0, side - 3)
        before = totals[piece - 1, width, angle, rows] - (0, _BEND, _BEND)
        if before.max() <= 0:
            break
        row = rows[before.argmax()]
    # A fold goes on a little where its edges are too faint to follow.
    turned = cv2.dilate(turned, np.ones((1, 2 * length + 1), np.uint8))
    band = cv2.warpAffine(turned, turns[angle], logs.shape[::-1], flags=cv2.WARP_INVERSE_MAP)
    return (cv2.resize(band, tissue.shape[::-1]) > 64).view(np.uint8)


def _summed(steps: np.ndarray) -> np.ndarray:
    """For (pieces, ..., rows): the score of the best path that ends at each piece and row."""
    totals = steps - np.float32(_LEAST_STEP)
    for before, piece in pairwise(totals):
        aside = np.maximum(np.roll(before, 1, -1), np.roll(before, -1, -1)) - np.float32(_BEND)
        piece += np.maximum(np.maximum(before, aside), 0)
    return totals


def _steps(logs: np.ndarray, turn: np.ndarray, side: int) -> np.ndarray:
    """(pieces, rows): the mean rise from row to row of the turned plane. Glass counts for none."""
    turned = cv2.warpAffine(logs, turn, (side, side), borderValue=math.nan)
    steps = cv2.patchNaNs(turned[2:] - turned[:-2], 0).clip(-_FULL_STEP, _FULL_STEP)
    return cv2.resize(steps, (_PIECES, side - 2), interpolation=cv2.INTER_AREA).T
