"""Measures of how well a detection agrees with the ground truth."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import astuple, dataclass
from itertools import zip_longest

import cv2
import numpy as np
from pydantic import Field

from histolens.common.stored import Frozen
from histolens.rois.attention.energy import ErrorCosts, decibels
from histolens.rois.examples import KnownLabels

MEANINGFUL_SHARE = 0.7
"""The paper's share of a true ROI that a detected region must cover to mean something."""


@dataclass(frozen=True)
class Agreement:
    """Counts over the known pixels of some images. Adding two pools them.

    A measure that has nothing to count, such as sensitivity without any true ROI, is NaN.
    """

    images: int = 0
    hit: float = 0
    missed: float = 0
    added: float = 0
    rejected: float = 0
    true_rois: int = 0
    found_rois: int = 0
    meaningless_regions: int = 0
    """Detected regions that do not cover `MEANINGFUL_SHARE` of any true ROI."""
    total_decibels: float = 0

    @classmethod
    def of(
        cls, mask: np.ndarray, roi: np.ndarray, known: np.ndarray, cell: float = 1.0
    ) -> "Agreement":
        """Compare boolean arrays whose cells are `cell` pixels across."""
        marked, wanted = mask & known, roi & known
        hit, marked_area, wanted_area, area = (
            np.count_nonzero(pixels) * cell**2 for pixels in (marked & roi, marked, wanted, known)
        )
        return cls(
            1,
            hit,
            wanted_area - hit,
            marked_area - hit,
            area - wanted_area - marked_area + hit,
            *_match_regions(mask, wanted, known),
            decibels(ErrorCosts.of(roi, known, cell).villegas_marichal(mask)),
        )

    def __add__(self, other: "Agreement") -> "Agreement":
        return Agreement(*(a + b for a, b in zip(astuple(self), astuple(other), strict=True)))

    @property
    def occurs(self) -> bool:
        """Whether there was any true or marked pixel."""
        return bool(self.hit + self.missed + self.added)

    @property
    def dice(self) -> float:
        """The overlap, from 0 to 1. Rightly marking nothing is 1."""
        wrong = self.missed + self.added
        return 2 * self.hit / (2 * self.hit + wrong) if wrong else 1.0

    @property
    def sensitivity(self) -> float:
        """The share of ROI pixels that were marked."""
        return _share(self.hit, self.hit + self.missed)

    @property
    def specificity(self) -> float:
        """The share of other pixels that were left unmarked."""
        return _share(self.rejected, self.rejected + self.added)

    @property
    def balanced_error(self) -> float:
        """The mean error of the two classes. Chance is 0.5, and so is marking everything."""
        return 1 - (self.sensitivity + self.specificity) / 2

    @property
    def region_sensitivity(self) -> float:
        """The share of true ROIs of which at least `MEANINGFUL_SHARE` was marked."""
        return _share(self.found_rois, self.true_rois)

    @property
    def decibels(self) -> float:
        """The Villegas-Marichal quality of the mean image. Nearer 0 is better."""
        return _share(self.total_decibels, self.images)


@dataclass(frozen=True)
class ClassAgreement:
    """An `Agreement` for each class, and their mean measures. Adding two pools them."""

    classes: tuple[Agreement, ...] = ()

    @classmethod
    def of(
        cls, masks: Iterable[np.ndarray], truth: KnownLabels, cell: float = 1.0
    ) -> "ClassAgreement":
        """Compare a boolean mask for each class, on the grid of `truth`."""
        return cls(
            tuple(
                Agreement.of(mask, truth.labels == number, truth.known_for(number), cell)
                for number, mask in enumerate(masks, 1)
            )
        )

    def __add__(self, other: "ClassAgreement") -> "ClassAgreement":
        pairs = zip_longest(self.classes, other.classes, fillvalue=Agreement())
        return ClassAgreement(tuple(first + second for first, second in pairs))

    def measure(self, name: str) -> float:
        """A measure of `Agreement`, as a mean over the classes that were there or were marked."""
        if name == "meaningless_regions":
            return sum(each.meaningless_regions for each in self.classes)
        occurring = [each for each in self.classes if each.occurs] or self.classes
        values = [value for each in occurring if not math.isnan(value := getattr(each, name))]
        return _share(sum(values), len(values))

    @property
    def images(self) -> int:
        """How many images were pooled."""
        return self.classes[0].images if self.classes else 0

    @property
    def dice(self) -> float:
        """The mean Dice."""
        return self.measure("dice")

    @property
    def balanced_error(self) -> float:
        """The mean balanced error."""
        return self.measure("balanced_error")


def class_masks(labels: np.ndarray, classes: int) -> Iterator[np.ndarray]:
    """A boolean mask for each class."""
    return (labels == number for number in range(1, classes + 1))


def confusion_matrix(labels: np.ndarray, truth: KnownLabels, classes: int) -> np.ndarray:
    """The pixels of each true label (rows) that were given each label (columns).

    It leaves out those that had no class and were given one that is unknown there.
    """
    pairs = truth.labels[truth.known] * np.uint16(classes + 1) + labels[truth.known]
    counts = np.bincount(pairs, minlength=(classes + 1) ** 2).reshape(classes + 1, -1)
    counts[0, list(truth.unknown_classes)] = 0
    return counts


def _share(part: float, whole: float) -> float:
    return part / whole if whole else math.nan


def _match_regions(mask: np.ndarray, wanted: np.ndarray, known: np.ndarray) -> tuple[int, int, int]:
    """How many true ROIs there are, how many were found, and how many regions mean nothing."""
    roi_count, rois = cv2.connectedComponents(wanted.view(np.uint8))
    _, regions = cv2.connectedComponents(mask.view(np.uint8))
    needed = MEANINGFUL_SHARE * np.bincount(rois.ravel(), minlength=roi_count)
    both = mask & wanted
    found = np.bincount(rois[both], minlength=roi_count)[1:] >= needed[1:]
    pairs, overlaps = np.unique(
        regions[both] * np.int64(roi_count) + rois[both], return_counts=True
    )
    meaningful = np.unique(pairs[overlaps >= needed[pairs % roi_count]] // roi_count)
    judged = np.count_nonzero(np.bincount(regions[mask & known]))
    return roi_count - 1, int(found.sum()), int(judged) - len(meaningful)


def dice_by_class(agreement: ClassAgreement, classes: tuple[str, ...]) -> dict[str, float]:
    """The Dice of each class that was there or was marked."""
    pairs = zip(classes, agreement.classes, strict=True)
    return {name: each.dice for name, each in pairs if each.occurs}


def listed_dice(dice: dict[str, float]) -> str:
    """Such as "Tumor 0.91, Stroma 0.84"."""
    return ", ".join(f"{name} {value:.2f}" for name, value in dice.items())


class HeldOut(Frozen):
    """Out-of-fold figures from training. `evaluate` gives the full picture."""

    groups: int = Field(ge=1)
    grouped: bool
    """Whether patients or slides were known. If not, each image was its own group."""
    dice: float
    """With several classes, this and the other figures are means over them."""
    class_dice: dict[str, float] = Field(default_factory=dict)
    """By class, for those that were there or were marked."""
    balanced_error: float
    dice_of_everything: float
    """The Dice of marking all pixels, which any detector must beat."""
    previous_dice: float | None = None
    previous_balanced_error: float | None = None
    previous_on_same_images: bool = True
    """False if it had learnt from these patients, so that its figures are from its own test."""
    compared_dice: float | None = None
    """The new detector's, if the two were compared only on the images drawn by hand."""
    can_compare: bool = True
    """False if too few images had labels that did not begin as a proposal."""

    def describe(self) -> str:
        """The figures, in a sentence or two."""
        unseen = "patients or slides" if self.grouped else "images"
        text = (
            f"On {self.groups} held-out {unseen}: Dice {self.dice:.2f} (marking everything gives "
            f"{self.dice_of_everything:.2f}), balanced error {self.balanced_error:.0%}."
        )
        if len(self.class_dice) > 1:
            text += f" By class: {listed_dice(self.class_dice)}."
        if self.previous_dice is not None and self.previous_balanced_error is not None:
            where = "" if self.previous_on_same_images else ", in its own earlier test"
            if self.compared_dice is not None:
                text += f" On the images drawn by hand alone: Dice {self.compared_dice:.2f}."
                where = ", on those"
            text += (
                f" The previous detector{where}: Dice {self.previous_dice:.2f}, "
                f"balanced error {self.previous_balanced_error:.0%}."
            )
        if not self.can_compare:
            text += (
                " Whether it beats the previous detector cannot be judged, because the labels "
                "began as proposals."
            )
        if not self.grouped:
            text += " Images of one patient flatter these figures, so give each image its patient."
        return text
