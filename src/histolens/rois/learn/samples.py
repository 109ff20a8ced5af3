"""Features sampled from each training image, within a fixed memory budget."""

import itertools
import math
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Self

import numpy as np

from histolens.common.errors import HistoLensError
from histolens.common.progress import Progress, no_progress, stage
from histolens.common.threads import thread_map
from histolens.rois.attention.bottom_up import BottomUp
from histolens.rois.attention.energy import ErrorCosts, MezarisEnergy
from histolens.rois.decision import Decider
from histolens.rois.detection_settings import DetectionSettings
from histolens.rois.detector_input import DetectorInput
from histolens.rois.examples import Example, GroundTruth, KnownLabels
from histolens.rois.features.pretrained import Pretrained
from histolens.rois.features.standard import Features
from histolens.rois.learn.labelled_pictures import MAX_PICTURE_CELLS, LabelledPicture
from histolens.rois.learned_map import FeatureReader, learned_map, logits_over
from histolens.rois.map_grids import CELL, PATCH
from histolens.rois.maps import Maps
from histolens.rois.metrics import ClassAgreement, class_masks, confusion_matrix
from histolens.rois.network import Network, Source
from histolens.rois.roi_parameters import ONE_CLASS
from histolens.slides import Window

MAX_SAMPLE_NUMBERS = 70_000_000
"""For each network, over all examples."""
MAX_CROP_CELLS = 600_000
MIN_CROP_SIDE = 88
MAX_AUGMENTED_PATCHES = 160_000
"""For each network and each augmentation, over all examples. Only a few of them are drawn."""
AUGMENTED_ZOOMS = (0.8, 1.0, 1.25)
"""Each example is also seen in other colours at these scales."""

_MAX_SAMPLES = 2000
_PIECE = 384
_MAX_PIECES = 8
_LEAST_PICTURE_SIDE = 40
_LEAST_AUGMENTED_SIDE = 48
_CROP_HALO = 16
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
    truth: KnownLabels
    """On the grid of the maps."""
    features: Sequence[Features] = ()
    """Of each source."""
    logits: Sequence[np.ndarray] = ()
    """Of a network for each source that has not seen this patient."""
    unet_logits: np.ndarray | None = None
    """Likewise."""
    votes: Sequence[float] = ()
    """Those that its learned map was mixed by."""
    confusions: dict[object, np.ndarray] = field(default_factory=dict)
    """Shared by its mixes, since the search of each fold tries mostly the same points."""

    @property
    def window(self) -> Window:
        """Its area, on the grid of the maps."""
        return self.decider.maps.window

    def predicted(self, networks: Sequence[Network]) -> Self:
        """A copy with the log odds of `networks`, and with regions of its own."""
        maps, pairs = self.decider.maps, zip(networks, self.features, strict=True)
        logits = [logits_over(maps.window, *pair) for pair in pairs]
        decider = Decider(maps, self.decider.means, self.example.classes)
        return replace(self, decider=decider, logits=logits, confusions={})

    def mixed(self, votes: Sequence[float]) -> Self:
        """A copy with the learned map that `votes` make of the log odds, if there are any."""
        if not self.logits:
            return self
        maps = self.decider.maps.with_learned(learned_map(self.logits, votes, self.unet_logits))
        decider = Decider(maps, self.decider.means, self.example.classes)
        return replace(self, decider=decider, votes=votes)

    def of_class(self, number: int) -> Self:
        """A copy in which one class is the ROI, and the others are not."""
        example = replace(self.example, classes=ONE_CLASS)
        truth = KnownLabels(self.truth.labels == number, self.truth.known_for(number))
        decider = copy(self.decider)  # to share its regions
        decider.classes = ONE_CLASS
        return replace(self, example=example, decider=decider, truth=truth, confusions={})

    @cached_property
    def mezaris(self) -> MezarisEnergy:
        """Eq. 6."""
        return MezarisEnergy(self.truth.labels, self.truth.known, CELL)

    @cached_property
    def costs(self) -> ErrorCosts:
        """The terms of eq. 3."""
        return ErrorCosts.of(self.truth.labels > 0, self.truth.known, CELL)

    def confusion(self, settings: DetectionSettings) -> np.ndarray:
        """The confusion matrix under `settings`, in cells."""
        key = tuple(self.votes), self.unet_logits is None, settings.model_dump_json()
        if key not in self.confusions:
            labels = self.decider.decide(settings).labels()
            self.confusions[key] = confusion_matrix(labels, self.truth, len(self.example.classes))
        return self.confusions[key]

    def agreement(self, labels: np.ndarray) -> ClassAgreement:
        """How well labels on this crop's grid match the ground truth."""
        return ClassAgreement.of(class_masks(labels, len(self.example.classes)), self.truth, CELL)


@dataclass(frozen=True)
class TrainingImage:
    """What training keeps of one example: sampled features, and perhaps a validation crop."""

    example: Example
    stains: tuple[str, ...]
    areas: np.ndarray
    """How many known pixels have each label."""
    samples: list[list[Samples]]
    """For each source of features."""
    crop: ValidationCrop | None
    pictures: list[LabelledPicture]
    """For the U-Net. The first covers the crop."""
    plan: "SamplingPlan"
    key: bytes
    """A hash of its pixels and labels."""


def crop_sides(examples: Sequence[Example]) -> list[int]:
    """The side of each example's crop in cells, or 0 for none.

    Crops go to each group in turn, in an order that one more example does not upset.
    """
    count = min(len(examples), MAX_CROP_CELLS // MIN_CROP_SIDE**2)
    side = min(math.isqrt(MAX_CROP_CELLS // count), _PIECE)
    order = sorted(range(len(examples)), key=lambda index: _seed(examples[index]))
    turns: dict[str, Iterator[int]] = defaultdict(itertools.count)
    chosen = set(sorted(order, key=lambda index: next(turns[examples[index].patient_key]))[:count])
    return [side * (index in chosen) for index in range(len(examples))]


@dataclass(frozen=True)
class SamplingPlan:
    """What is kept of each example."""

    sources: tuple[Source, ...]
    model: Pretrained | None
    keeps_pictures: bool
    share: float
    """Each example's share of the budgets."""


def sample_example(
    example: Example,
    truth: GroundTruth,
    scale: float,
    plan: SamplingPlan,
    crop_side: int,
    key: bytes,
    progress: Progress,
) -> TrainingImage:
    """Measure an example that has known pixels."""
    classes = len(example.classes)
    if truth.labels.max(where=truth.known, initial=0) > classes:
        raise HistoLensError(f"{example.name} has more labels than classes.")
    # Each example gets its own variations, whatever else is in the set.
    random = np.random.default_rng(_seed(example))
    detector_input = DetectorInput.of(truth.slide, scale)
    bottom_up = BottomUp.fit(detector_input)
    pieces = _pieces(truth, classes, detector_input.cells, random)
    areas = np.bincount(truth.labels[truth.known], minlength=classes + 1)
    known_cells = areas.sum() * (truth.window.downsample / detector_input.cells.downsample) ** 2
    weight = min(known_cells, _FULL_WEIGHT_CELLS) / sum(known for _, known in pieces)
    samples: list[list[Samples]] = [[] for _ in plan.sources]
    crop, pictures, share = None, [], plan.share / len(pieces)
    for done, (piece, known) in enumerate(pieces):
        step = stage(progress, done / len(pieces), (done + 1) / len(pieces))
        reader = FeatureReader(detector_input, bottom_up.maps(piece), bottom_up.means, plan.model)
        cover = truth.shares(piece, classes)
        if crop_side and not done:
            crop = _validation_crop(example, reader, truth, cover, crop_side)
        if plan.keeps_pictures:
            side = max(math.isqrt(round(share * MAX_PICTURE_CELLS)), _LEAST_PICTURE_SIDE)
            window = _busiest(piece, side, cover.sum(axis=0))
            if crop and not done and window.clipped(crop.window) != crop.window:
                window = crop.window
            pictures.append(LabelledPicture.of(detector_input, truth, classes, window))
        zooms = AUGMENTED_ZOOMS if plan.sources else ()
        augmented = [detector_input.augmented(random, zoom, piece) for zoom in zooms]
        side = max(math.isqrt(round(share * MAX_AUGMENTED_PATCHES)), _LEAST_AUGMENTED_SIDE)
        for index, source in enumerate(plan.sources):
            count = len(plan.sources)
            report = stage(step, index / count, (index + 1) / count)
            # Enlarged pixels are many, so there the crop or a part stands for the whole piece.
            area = piece if source.zoom >= 1 else _part(reader, source, cover, side, random)
            if source.zoom < 1 and crop and not done:
                area = crop.window
            features = reader.read_part(area, source, report, _CROP_HALO)
            if crop and not done:
                crop = replace(crop, features=[*crop.features, features.kept_around(crop.window)])
            # A pretrained model has seen such variety already, and enlarging twice is slow.
            inputs = [] if source.kind == "tokens" else augmented[source.zoom < 1 :]
            variants = [replace(reader, detector_input=each) for each in inputs]
            parts = [(each, _part(each, source, cover, side, random)) for each in variants]
            budget = share * MAX_SAMPLE_NUMBERS / features.count / (1 + len(parts))
            places = math.ceil(min(budget, _MAX_SAMPLES))
            draw = partial(_draw, truth, classes, places, weight * known / (1 + len(parts)))
            samples[index] += [draw(area, features), *_draw_augmented(draw, source, parts)]
    stains = detector_input.stains.names
    return TrainingImage(example, stains, areas, samples, crop, pictures, plan, key)


def _seed(example: Example) -> int:
    return zlib.crc32(ascii(example.name).encode())


def _part(
    reader: FeatureReader,
    source: Source,
    shares: np.ndarray,
    side: int,
    random: np.random.Generator,
) -> Window:
    """About side² patches of the reader's area, around a random place of a random label."""
    piece = reader.maps.window
    cells = side * PATCH * reader.detector_input.scale * source.zoom / piece.downsample
    members = [places for share in shares if len(places := np.flatnonzero(share))]
    if cells**2 >= piece.size or not members:
        return piece
    rows, columns = _fitting_shape(piece, round(cells))
    row, column = divmod(int(random.choice(members[random.integers(len(members))])), piece.shape[1])
    top = piece.top + min(max(row - rows // 2, 0), piece.shape[0] - rows)
    left = piece.left + min(max(column - columns // 2, 0), piece.shape[1] - columns)
    return Window(top, left, top + rows, left + columns, piece.downsample)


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
    draw: Callable[[Window, Features], Samples],
    source: Source,
    parts: list[tuple[FeatureReader, Window]],
) -> Iterator[Samples]:
    def drawn(part: tuple[FeatureReader, Window]) -> Samples:
        reader, area = part
        # It is a picture of its own, which ends at its edges as a small field does.
        return draw(area, reader.read_part(area, source, no_progress, 0))

    return thread_map(drawn, parts)


def _draw(
    truth: GroundTruth, classes: int, count: int, weight: float, piece: Window, features: Features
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
    example: Example, reader: FeatureReader, truth: GroundTruth, shares: np.ndarray, side: int
) -> ValidationCrop:
    piece = reader.maps.window
    window = _busiest(piece, side, shares.sum(axis=0))
    shares = shares[:, *window.slices_in(piece)]
    maps, found = Maps.blank(window, list(reader.means)), reader.maps.cropped(window)
    maps.paste(replace(found, values={name: found.values[name] for name in maps.values}))
    cover = shares.sum(axis=0)
    known = cover > 0.5 * min(cover.max(), 0.9)
    labels = KnownLabels(shares.argmax(axis=0).astype(np.uint8), known, truth.unknown_classes)
    return ValidationCrop(example, Decider(maps, reader.means), labels)


def _fitting_shape(piece: Window, side: int) -> tuple[int, int]:
    """The rows and columns of up to side² cells that fit into `piece`."""
    rows = min(piece.shape[0], max(side, side**2 // piece.shape[1]))
    return rows, min(piece.shape[1], side**2 // rows)


def _busiest(piece: Window, side: int, known: np.ndarray) -> Window:
    """The part of `piece`, of up to side² cells, in which the most is known."""
    rows, columns = _fitting_shape(piece, side)
    top, left = (
        int(np.convolve(known.sum(axis=1 - axis), np.ones(size), "valid").round().argmax())
        for axis, size in enumerate((rows, columns))
    )
    top, left = top + piece.top, left + piece.left
    return Window(top, left, top + rows, left + columns, piece.downsample)
