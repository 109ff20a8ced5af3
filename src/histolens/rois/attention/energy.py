"""How far a result is from the ground truth: the paper's two energies, eq. 3 and eq. 6.

A wrong pixel costs more the farther it lies from the true border. Energies are in pixels of the
ground truth, so `cell`, the side of an array's cell in those pixels, makes grids comparable.
"""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from histolens.rois.attention.regions import Regions

MAX_DISTANCE = 16
"""The paper's D max, in pixels, for missing and for added pixels alike."""


def error_weight(distance: np.ndarray, cell: float = 1.0) -> np.ndarray:
    """The cost of a wrong cell whose centre is `distance` cells from one across the border."""
    pixels = (np.minimum(distance, MAX_DISTANCE / cell + 1) - 0.5) * cell + 0.5
    return np.clip(pixels, 0, MAX_DISTANCE) * (cell**2 / MAX_DISTANCE)


def decibels(energy: float) -> float:
    """-10·log10(q), as the paper reports it. Higher is better, and 0 dB is under a pixel wrong."""
    return -10 * math.log10(energy) if energy > 1 else 0.0


@dataclass(frozen=True)
class ErrorCosts:
    """What it costs to get each pixel wrong."""

    missing: np.ndarray
    """The cost of leaving it out (eq. 4). It is 0 outside the true ROI."""
    added: np.ndarray
    """The cost of marking it (eq. 5). It is 0 inside the true ROI."""

    @classmethod
    def of(cls, roi: np.ndarray, known: np.ndarray, cell: float = 1.0) -> "ErrorCosts":
        """The costs under a ground truth. A pixel that is not `known` costs nothing."""
        inside, outside = roi & known, ~roi & known
        return cls(
            error_weight(_distance_to(outside), cell) * inside,
            error_weight(_distance_to(inside), cell) * outside,
        )

    def villegas_marichal(self, marked: np.ndarray) -> float:
        """q of eq. 3: the missing foreground plus the added background."""
        return float(np.where(marked, self.added, self.missing).sum(dtype=np.float64))


class MezarisEnergy:
    """Eq. 6 for any segmentation of one image. The true regions are the parts of each label."""

    def __init__(self, labels: np.ndarray, known: np.ndarray, cell: float = 1.0) -> None:
        self._cell = cell
        self._known = known
        members = [known & (labels == label) for label in np.unique(labels[known])]
        depths = (error_weight(_distance_to(known & ~each), cell) * each for each in members)
        self._depth_costs = sum(depths, np.zeros(known.shape, np.float32))[known]
        parts, boxes = _true_regions(members, known.shape)
        self._parts = parts[known]
        self._part_count = len(boxes)
        self._near_part, self._near_pixel, self._near_saving = self._surroundings(parts, boxes)

    def __call__(self, regions: Regions) -> float:
        """E: inaccurate boundaries, plus over-segmentation, plus under-segmentation."""
        if not self._part_count:
            return 0.0
        labels = regions.labels[self._known]
        partner = self._couple(labels, len(regions))
        coupled = np.isin(np.arange(len(regions)), partner)[labels]
        # This covers under-segmentation too: a true region with no partner misses every pixel.
        missing = self._depth_costs[partner[self._parts] != labels].sum(dtype=np.float64)
        near_partner = partner[self._near_part] == regions.labels.take(self._near_pixel)
        added = coupled.sum() * self._cell**2 - self._near_saving[near_partner].sum()
        own_depth = error_weight(_depth_in_regions(regions.labels), self._cell)[self._known]
        over_segmentation = own_depth[~coupled].sum(dtype=np.float64)
        return float(missing + added + over_segmentation)

    def _couple(self, labels: np.ndarray, region_count: int) -> np.ndarray:
        """For each true region, the region that overlaps it most, or -1 if a rival has that one."""
        pairs, overlaps = np.unique(self._parts * region_count + labels, return_counts=True)
        parts, regions = np.divmod(pairs[np.argsort(-overlaps, kind="stable")], region_count)
        wishes = np.sort(np.unique(parts, return_index=True)[1])
        granted = wishes[np.unique(regions[wishes], return_index=True)[1]]
        partner = np.full(self._part_count, -1)
        partner[parts[granted]] = regions[granted]
        return partner

    def _surroundings(self, parts: np.ndarray, boxes: np.ndarray) -> list[np.ndarray]:
        """The pixels in or near each true region, and how much under full cost adding them is."""
        reach = math.ceil(MAX_DISTANCE / self._cell) + 1
        pixels = np.arange(parts.size).reshape(parts.shape)
        found = [(np.empty(0, np.intp), np.empty(0, np.intp), np.empty(0, np.float64))]
        for part, (left, top, width, height) in enumerate(boxes):
            box = np.s_[
                max(top - reach, 0) : top + height + reach,
                max(left - reach, 0) : left + width + reach,
            ]
            saving = self._cell**2 - error_weight(_distance_to(parts[box] == part), self._cell)
            saving[parts[box] == part] = self._cell**2
            near = (saving > 0) & self._known[box]
            found.append((np.full(near.sum(), part), pixels[box][near], saving[near]))
        return [np.concatenate(column) for column in zip(*found, strict=True)]


def _distance_to(target: np.ndarray) -> np.ndarray:
    """The Euclidean distance to the nearest true pixel. It is huge if there is none."""
    return cv2.distanceTransform((~target).view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)


def _depth_in_regions(labels: np.ndarray) -> np.ndarray:
    """1 for the pixels that touch another region, and growing inwards from there."""
    plane = labels.astype(np.float32)
    return _distance_to(cv2.dilate(plane, None) != cv2.erode(plane, None)) + 1


def _true_regions(masks: list[np.ndarray], shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """The connected parts of each mask (-1 if unknown), and their boxes as OpenCV gives them."""
    parts = np.full(shape, -1, np.int64)
    boxes = np.empty((0, 4), np.int32)
    for members in masks:
        _, labels, statistics, _ = cv2.connectedComponentsWithStats(members.view(np.uint8))
        parts[members] = labels[members] - 1 + len(boxes)
        boxes = np.concatenate([boxes, statistics[1:, :4]])
    return parts, boxes
