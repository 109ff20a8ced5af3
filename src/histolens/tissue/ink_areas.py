"""From the network's probabilities to areas of ink and folds.

The network sees a neighbourhood. What only the whole image tells is added here: the length of a
line, and whether a colour is foreign to the tissue.
"""

import math

import cv2
import numpy as np

from histolens.tissue.density import PURE_WHITE, optical_density, total_density
from histolens.tissue.folds import LIKELY, SLENDER, network_folds, traced_folds
from histolens.tissue.unscanned import disc

_SURE = 0.78
_LEAST_CELLS = 100
_LONG = 0.2
"""A line spans this share of the image."""
_LEVELS_A_BIN = 20
_DENSE_TISSUE = 1.3
_COLOURS = np.vstack([np.eye(3), (-1.5, 0.5, 1)])
"""The three densities, and redness: red pen is no denser than tissue."""
_EXCESS = 0.22


def ink_and_folds(
    rgb: np.ndarray, ink: np.ndarray, fold: np.ndarray, is_overview: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Two boolean masks, from uint8 RGB under white and the probability of each kind."""
    if np.count_nonzero(ink + fold > LIKELY) < _LEAST_CELLS:
        return np.zeros(ink.shape, bool), np.zeros(ink.shape, bool)
    density = optical_density(rgb, PURE_WHITE)
    inked, folded = _from_network(rgb, density, ink, fold, is_overview)
    # In an overview, a layer of the bowel wall is just such a band.
    return inked, folded if is_overview else folded | traced_folds(density, inked)


def _from_network(
    rgb: np.ndarray, density: np.ndarray, ink: np.ndarray, fold: np.ndarray, is_overview: bool
) -> tuple[np.ndarray, np.ndarray]:
    # An overview shows no single nuclei, so there a dark dot needs less proof.
    likely, foreign_enough = (0.25, 0.25) if is_overview else (0.4, 0.5)
    red, green, blue = cv2.split(density)
    depth, foreign = red + green + blue, _chance_of_each_colour(rgb, ink)
    _, areas, boxes, _ = cv2.connectedComponentsWithStats(
        (candidates := ink + fold > likely).view(np.uint8)
    )
    sizes, lengths = np.maximum(boxes[:, 4], 1), np.hypot(boxes[:, 2], boxes[:, 3])
    folded, inside = network_folds(density, ink, fold), np.flatnonzero(candidates)
    inks, folds, foreignness, depths, colds, folded_share = (
        np.bincount(areas.take(inside), each.take(inside), len(sizes)) / sizes
        for each in (ink, fold, foreign, depth, red - green, folded)
    )
    is_line = (lengths**2 > SLENDER * sizes) & (lengths > _LONG * math.hypot(*ink.shape))
    is_drawn = is_line & (inks + folds > _SURE)
    is_fold = folded_share > 0.5
    # A red or purple area could be keratin, blood or a lymph node, so it must be a sure line.
    is_dark_or_cold = colds > np.where(depths > 1.4, -0.14, -0.06) * depths
    enough = np.where(is_line, foreign_enough * 0.8, foreign_enough)
    is_foreign = is_dark_or_cold & (np.minimum(inks, foreignness) > enough)
    if not is_overview:
        # At high power, a dot in the colour of a nucleus is a nucleus.
        is_cut = np.isin(
            np.arange(len(sizes)), np.r_[areas[[0, -1]].ravel(), areas[:, [0, -1]].ravel()]
        )
        is_foreign &= is_line | is_cut | (colds > 0.12 * depths)
    # Pen darkens the tissue under it. The blue of a trichrome is no darker than its red.
    tissue = np.append(depth[~candidates & (depth > 0.2)], 0)
    usual = np.median(tissue)
    is_aniline = (colds > 0.08 * depths) & (usual > _DENSE_TISSUE) & (depths < usual + 0.5)
    is_ink = (is_drawn | is_foreign) & ~is_fold & ~is_aniline
    is_ink[0] = False
    if sizes[is_ink].sum() < _LEAST_CELLS:
        return np.zeros(ink.shape, bool), folded
    # A line goes on in its own colour, and fades out in a green or blue that no tissue has.
    found = _joined_to(is_ink[areas], (foreign > 0.6) | (red - green > 0.15 * depth + 0.01))
    found = cv2.morphologyEx(found.view(np.uint8), cv2.MORPH_CLOSE, None, iterations=3) > 0
    if is_overview:
        # On a slide that has pen, what is black, green or blue is pen too.
        is_black = (depth > 1.5) & (abs(red - green) + abs(blue - green) < 0.28 * depth)
        is_cold = (depth > 0.5) & (red - green > 0.12 * depth)
        found |= foreign > 0.45
        found |= cv2.morphologyEx((is_black | is_cold).view(np.uint8), cv2.MORPH_OPEN, None) > 0
        found = _joined_to(found, _foreign_lines(density, found))
    return _with_rim(found & ~folded), folded


def _chance_of_each_colour(rgb: np.ndarray, ink: np.ndarray) -> np.ndarray:
    """For each cell, the mean probability of ink over all cells of about its colour."""
    red, green, blue = (plane.astype(np.intp) for plane in cv2.split(rgb // _LEVELS_A_BIN))
    bins = 256 * red + 16 * green + blue
    return (np.bincount(bins.ravel(), ink.ravel()) / np.maximum(np.bincount(bins.ravel()), 1))[bins]


def _joined_to(found: np.ndarray, alike: np.ndarray) -> np.ndarray:
    joined = cv2.connectedComponents((found | alike).view(np.uint8))[1]
    return np.isin(joined, np.unique(joined[found]))


def _foreign_lines(density: np.ndarray, found: np.ndarray) -> np.ndarray:
    """What is as narrow as a pen, and has much more of some colour than the tissue has."""
    colours = cv2.transform(density, _COLOURS)
    rest = colours[~found & (total_density(density) > 0.2)]
    if len(rest) < _LEAST_CELLS:
        return np.zeros(found.shape, bool)
    excess = (colours - np.percentile(rest, 60, axis=0).astype(np.float32)).max(2)
    width = np.ones((max(found.shape) // 12 | 1,) * 2, np.uint8)
    narrow = cv2.morphologyEx(np.maximum(excess, 0), cv2.MORPH_TOPHAT, width) > _EXCESS
    return cv2.morphologyEx(narrow.view(np.uint8), cv2.MORPH_OPEN, disc(3)) > 0


def _with_rim(mask: np.ndarray) -> np.ndarray:
    return cv2.dilate(mask.view(np.uint8), None).view(bool)
