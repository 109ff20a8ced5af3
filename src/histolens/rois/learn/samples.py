"""Features sampled from each training image, within a fixed memory budget."""

import math
import zlib
from collections.abc import Callable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

import numpy as np

from histolens.common.errors import HistoLensError
from histolens.common.progress import Progress, no_progress, stage
from histolens.common.threads import thread_map
from histolens.rois.attention.bottom_up import BottomUp
from histolens.rois.attention.energy import ErrorCosts, MezarisEnergy
from histolens.rois.decision import Decider
from histolens.rois.detector_input import DetectorInput
from histolens.rois.examples import Example, GroundTruth, KnownLabels
from histolens.rois.features.standard import Features, standard_features
from histolens.rois.learned_map import FeatureSource, learned_map, measure
from histolens.rois.map_grids import CELL
from histolens.rois.maps import Maps
from histolens.rois.metrics import ClassAgreement, class_masks
from histolens.rois.network import Network
from histolens.rois.roi_parameters import ONE_CLASS
from histolens.slides import Window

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
    """Features at known places, their labels, and how much each place counts."""

    values: np.ndarray
    labels: np.ndarray
    allowed: np.ndarray
    """Boolean (places, 1 + classes): its label, and for 0 also the classes unknown there."""
    weights: np.ndarray
    """They add up to the number of known cells, with a cap for each image."""
    level_of_each: np.ndarray

    @classmethod
    def joined(cls, parts: Sequence["Samples"]) -> Self:
        """All of `parts`."""
        rows = ((part.values, part.labels, part.allowed, part.weights) for part in parts)
        values, labels, allowed, weights = map(np.concatenate, zip(*rows, strict=True))
        return cls(values, labels, allowed, weights, parts[0].level_of_each)


@dataclass(frozen=True)
class ValidationCrop:
    """A part of an example with its ground truth, on which settings are tuned and tested."""

    example: Example
    decider: Decider
    features: list[Features]
    truth: KnownLabels
    """On the grid of the maps."""

    def predicted(self, networks: Sequence[Network]) -> Self:
        """A copy with the learned map of `networks`, which must not have seen this patient."""
        maps = self.decider.maps
        if networks:
            maps = maps.with_learned(learned_map(networks, self.features, maps.window))
        return replace(self, decider=Decider(maps, self.decider.means, self.example.classes))

    def of_class(self, number: int) -> Self:
        """A copy in which one class is the ROI, and the others are not."""
        example = replace(self.example, classes=ONE_CLASS)
        truth = KnownLabels(self.truth.labels == number, self.truth.known_for(number))
        decider = copy(self.decider)  # to share its regions
        decider.classes = ONE_CLASS
        return replace(self, example=example, decider=decider, truth=truth)

    @cached_property
    def mezaris(self) -> MezarisEnergy:
        """Eq. 6."""
        return MezarisEnergy(self.truth.labels, self.truth.known, CELL)

    @cached_property
    def costs(self) -> list[ErrorCosts]:
        """The terms of eq. 3, for each class."""
        masks = class_masks(self.truth.labels, len(self.example.classes))
        return [
            ErrorCosts.of(mask, self.truth.known_for(number), CELL)
            for number, mask in enumerate(masks, 1)
        ]

    def agreement(self, labels: np.ndarray) -> ClassAgreement:
        """How well labels on this crop's grid match the ground truth."""
        return ClassAgreement.of(class_masks(labels, len(self.example.classes)), self.truth, CELL)


@dataclass(frozen=True)
class TrainingImage:
    """What training keeps of one example: sampled features, and perhaps a validation crop."""

    example: Example
    stains: tuple[str, ...]
    areas: np.ndarray
    """How many known cells have each label."""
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
    if truth.labels.max(where=truth.known, initial=0) > len(example.classes):
        raise HistoLensError(f"{example.name} has more labels than classes.")
    # Each example gets its own variations, whatever else is in the set.
    random = np.random.default_rng(zlib.crc32(ascii(example.name).encode()))
    detector_input = DetectorInput.of(truth.slide, scale)
    classes = len(example.classes)
    pieces = _pieces(truth, classes, detector_input.cells, random)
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
            draw = partial(_draw, truth, classes, piece, count, weight * known / (1 + len(zooms)))
            augmented = [detector_input.augmented(random, zoom, piece) for zoom in zooms]
            samples[index] += [draw(features), *_draw_augmented(draw, augmented, piece)]
    areas = np.bincount(truth.labels[truth.known], minlength=classes + 1)
    areas = areas * known_cells / areas.sum()
    return TrainingImage(example, detector_input.stains.names, areas, samples, crop)


def _pieces(
    truth: GroundTruth, classes: int, cells: Window, random: np.random.Generator
) -> list[tuple[Window, int]]:
    """A few windows with known pixels, and how many. The most mixed one comes first."""
    area = truth.window.at(cells.downsample).clipped(cells)
    tiles, counts = [], []
    for tile in [area] if area.size <= _PIECE**2 else area.tiles(_PIECE):
        part = tile.at(truth.window.downsample).clipped(truth.window).slices_in(truth.window)
        if (labels := truth.labels[part][truth.known[part]]).size:
            tiles.append(tile)
            counts.append(np.bincount(labels, minlength=classes + 1))
    order = random.permutation(len(tiles))
    areas = np.array(counts)[order]
    # No class may be lost, however little of it has been marked.
    first = [(areas.sum(axis=1) - areas.max(axis=1)).argmax(), *areas.argmax(axis=0)]
    chosen = list(dict.fromkeys([*first, *range(len(tiles))]))[: max(_MAX_PIECES, len(set(first)))]
    return [(tiles[order[at]], int(areas[at].sum())) for at in chosen]


def _draw_augmented(
    draw: Callable[[Features], Samples], inputs: list[DetectorInput], piece: Window
) -> Iterator[Samples]:
    return thread_map(
        lambda detector_input: draw(standard_features(detector_input, piece, no_progress)), inputs
    )


def _draw(
    truth: GroundTruth, classes: int, piece: Window, count: int, weight: float, features: Features
) -> Samples:
    """Up to `count` places, as many of a rare class as of a common one but weighted to match."""
    random = np.random.default_rng(features.window.size)
    inside = np.zeros(features.window.shape, bool)
    inside[
        piece.at(features.window.downsample).clipped(features.window).slices_in(features.window)
    ] = True
    shares = (truth.shares(features.window, classes) * inside).reshape(classes + 1, -1)
    members = [np.flatnonzero(share > 1e-4) for share in shares]
    most = math.ceil(count / max(sum(len(each) > 0 for each in members), 2))
    drawn = [random.permutation(each)[:most] for each in members]
    places, labels = np.concatenate(drawn), np.repeat(range(classes + 1), list(map(len, drawn)))
    stands_for = np.array([max(len(each) / most, 1) for each in members])
    weights = shares[labels, places] * stands_for[labels] * weight / max(shares.sum(), 1e-9)
    allowed = np.eye(classes + 1, dtype=bool)
    allowed[0, list(truth.unknown_classes)] = True
    values = features.at(places).astype(np.float16, order="C")
    return Samples(values, labels, allowed[labels], weights, features.level_of_each)


def _validation_crop(
    example: Example,
    detector_input: DetectorInput,
    truth: GroundTruth,
    piece: Window,
    side: int,
    measured: list[Features],
) -> ValidationCrop:
    shares = truth.shares(piece, len(example.classes))
    window = _busiest(piece, side, shares.sum(axis=0))
    shares = shares[:, *window.slices_in(piece)]
    bottom_up = BottomUp.fit(detector_input)
    maps = Maps.blank(window, list(bottom_up.means))
    found = bottom_up.maps(window)
    maps.paste(
        Maps(window, {name: found.values[name] for name in maps.values}, found.grey, found.eligible)
    )
    cover = shares.sum(axis=0)
    known = cover > 0.5 * min(cover.max(), 0.9)
    labels = KnownLabels(shares.argmax(axis=0).astype(np.uint8), known, truth.unknown_classes)
    features = [each.kept_around(window) for each in measured]
    return ValidationCrop(example, Decider(maps, bottom_up.means), features, labels)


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
