"""Features sampled from each training image, within a fixed memory budget."""

import math
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

import numpy as np

from histolens.common.progress import Progress, no_progress, stage
from histolens.common.threads import thread_map
from histolens.rois.attention.bottom_up import BottomUp
from histolens.rois.attention.energy import ErrorCosts, MezarisEnergy
from histolens.rois.decision import Decider
from histolens.rois.detector_input import DetectorInput
from histolens.rois.examples import Example, GroundTruth
from histolens.rois.features.standard import Features, standard_features
from histolens.rois.learned_map import FeatureSource, learned_map, measure
from histolens.rois.map_grids import CELL, regrid
from histolens.rois.maps import Maps
from histolens.rois.metrics import Agreement
from histolens.rois.network import Network
from histolens.slides import Window
from histolens.slides.geometry import resampled_mask

MAX_SAMPLE_NUMBERS = 70_000_000
"""For each network, over all examples."""
MAX_CROP_CELLS = 1_600_000
MIN_CROP_SIDE = 128
ZOOMS = (0.8, 1.0, 1.25)
"""Each example is also seen in other colours at these scales."""

_MAX_SAMPLES = 2000
_PIECE = 384
_MAX_PIECES = 8
_FULL_WEIGHT_CELLS = 4000


@dataclass(frozen=True)
class Samples:
    """Features at known places, the share of ROI there, and how much each place counts."""

    values: np.ndarray
    targets: np.ndarray
    weights: np.ndarray
    """They add up to the number of known cells, with a cap for each image."""
    level_of_each: np.ndarray

    @classmethod
    def joined(cls, parts: Sequence["Samples"]) -> Self:
        """All of `parts`."""
        columns = zip(*((part.values, part.targets, part.weights) for part in parts), strict=True)
        values, targets, weights = map(np.concatenate, columns)
        return cls(values, targets, weights, parts[0].level_of_each)


@dataclass(frozen=True)
class ValidationCrop:
    """A part of an example with its ground truth, on which settings are tuned and tested."""

    example: Example
    decider: Decider
    features: list[Features]
    roi: np.ndarray
    known: np.ndarray

    def predicted(self, networks: Sequence[Network]) -> Self:
        """A copy with the learned map of `networks`, which must not have seen this patient."""
        maps = self.decider.maps
        if networks:
            maps = maps.with_learned(learned_map(networks, self.features, maps.window))
        return replace(self, decider=Decider(maps, self.decider.means))

    @cached_property
    def mezaris(self) -> MezarisEnergy:
        """Eq. 6."""
        return MezarisEnergy(self.roi, self.known, CELL)

    @cached_property
    def costs(self) -> ErrorCosts:
        """The terms of eq. 3."""
        return ErrorCosts.of(self.roi, self.known, CELL)

    def agreement(self, mask: np.ndarray) -> Agreement:
        """How well a mask on this crop's grid matches the ground truth."""
        return Agreement.of(mask, self.roi, self.known, CELL)


@dataclass(frozen=True)
class TrainingImage:
    """What training keeps of one example: sampled features, and perhaps a validation crop."""

    example: Example
    stains: tuple[str, ...]
    has_roi: bool
    has_other: bool
    samples: list[list[Samples]]
    """For each source of features."""
    crop: ValidationCrop | None


def crop_sides(groups: Sequence[str | None]) -> list[int]:
    """The side of each example's crop in cells, or 0 for none. Crops are spread over groups."""
    count = min(len(groups), MAX_CROP_CELLS // MIN_CROP_SIDE**2)
    side = min(math.isqrt(MAX_CROP_CELLS // count), _PIECE)
    by_group = sorted(range(len(groups)), key=lambda index: groups[index] or "")
    chosen = {by_group[at * len(groups) // count] for at in range(count)}
    return [side * (index in chosen) for index in range(len(groups))]


def sample_example(
    example: Example,
    truth: GroundTruth,
    scale: float,
    chosen: Sequence[FeatureSource],
    share: float,
    crop_side: int,
    progress: Progress,
) -> TrainingImage:
    """Measure an example that has known pixels, with `share` of the budget for samples."""
    # Each example gets its own variations, whatever else is in the set.
    random = np.random.default_rng(zlib.crc32(ascii(example.name).encode()))
    detector_input = DetectorInput.of(truth.slide, scale)
    pieces = _pieces(truth, detector_input.cells, random)
    known_cells = (
        np.count_nonzero(truth.known)
        * (truth.window.downsample / detector_input.cells.downsample) ** 2
    )
    weight = min(known_cells, _FULL_WEIGHT_CELLS) / sum(known for _, known in pieces)
    samples: list[list[Samples]] = [[] for _ in chosen]
    crop = None
    for done, (piece, known) in enumerate(pieces):
        step = stage(progress, done / len(pieces), (done + 1) / len(pieces))
        measured = list(measure(chosen, detector_input, piece, step))
        if crop_side and crop is None:
            crop = _validation_crop(example, detector_input, truth, piece, crop_side, measured)
        for index, features in enumerate(measured):
            # A pretrained model is slow, and has seen such variety already.
            zooms = () if index else ZOOMS
            budget = share * MAX_SAMPLE_NUMBERS / features.count / len(pieces) / (1 + len(zooms))
            count = math.ceil(min(budget, _MAX_SAMPLES))
            draw = partial(_draw, truth, piece, count, weight * known / (1 + len(zooms)))
            augmented = [detector_input.augmented(random, zoom, piece) for zoom in zooms]
            samples[index] += [draw(features), *_draw_augmented(draw, augmented, piece)]
    has_roi, has_other = (bool((truth.known & side).any()) for side in (truth.roi, ~truth.roi))
    return TrainingImage(example, detector_input.stains.names, has_roi, has_other, samples, crop)


def class_shares(truth: GroundTruth, window: Window) -> tuple[np.ndarray, np.ndarray]:
    """How much of each cell of `window` is known to be ROI, and known not to be."""
    near = window.at(truth.window.downsample).padded(1)
    known = resampled_mask(truth.known, truth.window, near)
    roi = resampled_mask(truth.roi, truth.window, near)
    return regrid(known & roi, near, window), regrid(known & ~roi, near, window)


def _pieces(
    truth: GroundTruth, cells: Window, random: np.random.Generator
) -> list[tuple[Window, int]]:
    """A few windows with known pixels, and how many. Those with both classes come first."""
    area = truth.window.at(cells.downsample).clipped(cells)
    found = []
    for tile in [area] if area.size <= _PIECE**2 else area.tiles(_PIECE):
        part = tile.at(truth.window.downsample).clipped(truth.window).slices_in(truth.window)
        if known := np.count_nonzero(truth.known[part]):
            roi = np.count_nonzero(truth.known[part] & truth.roi[part])
            found.append((tile, known, roi))
    order = random.permutation(len(found)).tolist()
    # Neither class may be lost, however little of it has been marked.
    first = [
        max(order, key=lambda at: min(found[at][2], found[at][1] - found[at][2])),
        max(order, key=lambda at: found[at][2]),
        max(order, key=lambda at: found[at][1] - found[at][2]),
    ]
    return [found[at][:2] for at in list(dict.fromkeys(first + order))[:_MAX_PIECES]]


def _draw_augmented(
    draw: Callable[[Features], Samples], inputs: list[DetectorInput], piece: Window
) -> Iterator[Samples]:
    return thread_map(
        lambda detector_input: draw(standard_features(detector_input, piece, no_progress)), inputs
    )


def _draw(
    truth: GroundTruth, piece: Window, count: int, weight: float, features: Features
) -> Samples:
    """Up to `count` places, as many of a rare class as of a common one but weighted to match."""
    random = np.random.default_rng(features.window.size)
    inside = np.zeros(features.window.shape, bool)
    inside[
        piece.at(features.window.downsample).clipped(features.window).slices_in(features.window)
    ] = True
    roi, other = (share.ravel() * inside.ravel() for share in class_shares(truth, features.window))
    places, targets, weights = [], [], []
    for target, share in (1, roi), (0, other):
        members = np.flatnonzero(share > 1e-4)
        drawn = random.permutation(members)[: math.ceil(count / 2)]
        places.append(drawn)
        targets.append(np.full(len(drawn), target, np.float32))
        weights.append(share[drawn] * len(members) / max(len(drawn), 1))
    scaled = np.concatenate(weights) * weight / max(roi.sum() + other.sum(), 1e-9)
    values = features.at(np.concatenate(places)).astype(np.float16, order="C")
    return Samples(values, np.concatenate(targets), scaled, features.level_of_each)


def _validation_crop(
    example: Example,
    detector_input: DetectorInput,
    truth: GroundTruth,
    piece: Window,
    side: int,
    measured: list[Features],
) -> ValidationCrop:
    roi, other = class_shares(truth, piece)
    window = _busiest(piece, side, roi + other)
    roi, other = roi[window.slices_in(piece)], other[window.slices_in(piece)]
    bottom_up = BottomUp.fit(detector_input)
    maps = Maps.blank(window, list(bottom_up.means))
    found = bottom_up.maps(window)
    maps.paste(
        Maps(window, {name: found.values[name] for name in maps.values}, found.grey, found.eligible)
    )
    known = roi + other > 0.5 * min((roi + other).max(), 0.9)
    features = [each.kept_around(window) for each in measured]
    return ValidationCrop(example, Decider(maps, bottom_up.means), features, roi > other, known)


def _busiest(piece: Window, side: int, known: np.ndarray) -> Window:
    """The part of `piece`, of up to side² cells, in which the most is known."""
    rows = min(piece.shape[0], max(side, side**2 // piece.shape[1]))
    columns = min(piece.shape[1], side**2 // rows)
    top, left = (
        int(np.convolve(known.sum(axis=1 - axis), np.ones(size), "valid").round().argmax())
        for axis, size in enumerate((rows, columns))
    )
    top, left = top + piece.top, left + piece.left
    return Window(top, left, top + rows, left + columns, piece.downsample)
