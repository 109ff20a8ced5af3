"""What strokes teach: Gaussian-process regression of a detector's error, with self-training.

Strokes lie where the detector errs, so they are odd examples of their labels. Alone they would
move every border. So the unmarked tissue, labelled by the first answer, is learned from too.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from histolens.common.blas import one_blas_thread
from histolens.common.threads import thread_map
from histolens.rois.live.trust import Demand, Trust
from histolens.rois.map_grids import blurred
from histolens.slides import Window

LIKENESS = 1.0
"""The difference in appearance at which a mark counts 1/e. Random patches differ by about 1.4."""
AROUND, BESIDE = 40, 4
"""Likewise for distance, in patches."""
STROKE_PATCHES = 13
"""The marks of a short stroke."""
MOST_SUPPORT = 2.7
"""A mark counts more for the marks close to it, up to this many short strokes' worth."""
ROUNDS, BLUR, SOFTNESS = 2, 1.3, 0.1
"""Self-training: how often, its blur in patches, and the lead that gives odds of e."""
DIFFUSIONS, EDGE = 6, 0.65
"""How often a correction flows between neighbours, and the difference that cuts the flow to 1/e."""

AGREEING = 0.6
"""How much it counts that a mark has more than it asks for."""

_STRIP = 512


@dataclass(frozen=True)
class Patches:
    """Patches of an image. The arrays begin with rows and columns, or with one axis for a list."""

    places: np.ndarray
    """The row and column."""
    appearance: np.ndarray
    belief: np.ndarray
    """The detector's score for each label."""
    is_tissue: np.ndarray
    is_clear: np.ndarray

    def __getitem__(self, which: tuple[np.ndarray, ...]) -> Self:
        return type(self)(*(values[which] for values in vars(self).values()))

    @classmethod
    def of(
        cls,
        window: Window,
        appearance: np.ndarray,
        belief: np.ndarray,
        is_tissue: np.ndarray,
        is_clear: np.ndarray,
    ) -> Self:
        """All those in `window`. `belief` is (labels, rows, columns)."""
        return cls(_places(window), appearance, np.moveaxis(belief, 0, 2), is_tissue, is_clear)

    @classmethod
    def joined(cls, lists: Iterable[Self]) -> Self:
        """One list of several."""
        return cls(*map(np.concatenate, zip(*(vars(each).values() for each in lists), strict=True)))

    def at(self, places: np.ndarray) -> Self:
        """The list of some patches of a window."""
        return self[tuple((places - self.places[0, 0].astype(int)).T)]


@dataclass(frozen=True)
class Correction:
    """A change of scores that depends only on each patch's own looks and place: it has no seams."""

    marks: Patches
    trust: Trust
    pull: np.ndarray
    """(marks, labels): the weights of the Gaussian process."""
    trend: np.ndarray
    """(components, labels), from self-training."""
    offset: np.ndarray
    kept: float = 1
    """The factor on the detector's scores."""
    reach: float = np.inf

    @classmethod
    def local(cls, marks: Patches, shares: np.ndarray, trust: Trust) -> Self:
        """Learn from marks of one label, of which `shares` (marks, labels) is painted."""
        blank = replace(cls._blank(marks, trust), reach=trust.reach[bool(shares[0].argmax())])
        with one_blas_thread():
            return blank._pulled(blank._inverse(shares), shares)

    @classmethod
    def fit(
        cls,
        marks: Patches,
        shares: np.ndarray,
        support: np.ndarray,
        tissue: Sequence[Patches],
        detected: np.ndarray,
        trust: Trust,
    ) -> Self:
        """Learn from marks of several labels, and from windows of `tissue` around them.

        `support` is that of `MarkedPatches`. The boolean `detected` tells
        which labels are the detector's own classes.
        """
        lean = np.where(detected, trust.lean, -trust.lean)
        correction = replace(cls._blank(marks, trust), offset=lean)
        with one_blas_thread():
            inverse = correction._inverse(shares, support)
            correction = correction._pulled(inverse, shares)
            looks = np.concatenate([part.appearance[part.is_tissue] for part in tissue])
            # The label with the most strokes is the hardest one, and not the commonest.
            counts = shares.sum(axis=0) / (shares.sum() + 2 * STROKE_PATCHES)
            offset = (
                trust.kept * lean
                + (1 - trust.kept) / len(lean)
                - 2 * trust.balance * (counts - counts.mean())
            )
            for _ in range(ROUNDS if len(looks) else 0):
                guesses = np.concatenate([correction._guesses(part) for part in tissue])
                trend, bias = _ridge(looks, guesses, trust.ridge)
                # Among more labels a rare one is more easily taken for a common one.
                majority = min(trust.majority + trust.per_label * (len(lean) - 2), 0.9)
                bias += majority * (guesses.mean(axis=0) - 1 / len(lean))
                correction = replace(
                    correction,
                    kept=trust.kept,
                    trend=trust.taught * trend,
                    offset=offset + trust.taught * bias,
                )._pulled(inverse, shares)
        return correction

    def touches(self, patches: Window) -> bool:
        """Whether anything may change in a window."""
        corners = (patches.top, patches.left), (patches.bottom, patches.right)
        gaps = self.marks.places - np.clip(self.marks.places, *corners)
        return bool(np.hypot(*gaps.T).min() < self.reach)

    def shifts(self, patches: Window, appearance: np.ndarray) -> np.ndarray:
        """(rows, columns, labels): what to add to `kept` times the detector's scores."""
        with one_blas_thread():
            return self._shifts(_places(patches), appearance)

    @property
    def _demand(self) -> Demand:
        return self.trust.together if self.reach == np.inf else self.trust.alone

    @classmethod
    def _blank(cls, marks: Patches, trust: Trust) -> Self:
        trend = np.zeros((marks.appearance.shape[1], marks.belief.shape[1]), np.float32)
        return cls(marks, trust, np.zeros_like(marks.belief), trend, trend[0])

    def _shifts(self, places: np.ndarray, appearance: np.ndarray) -> np.ndarray:
        rows, looks = places.reshape(-1, 2), appearance.reshape(-1, len(self.trend))

        def pulled(start: int) -> np.ndarray:
            strip = slice(start, start + _STRIP)
            return self._covariance(rows[strip], looks[strip]) @ self.pull

        pulls = np.concatenate(list(thread_map(pulled, range(0, len(rows), _STRIP))))
        shifts = pulls + looks @ self.trend + self.offset
        return shifts.astype(np.float32).reshape(*places.shape[:-1], -1)

    def _guesses(self, window: Patches) -> np.ndarray:
        """The probability of each label in each patch of tissue."""
        scores = self.kept * window.belief + self._shifts(window.places, window.appearance)
        scores = blurred(scores, BLUR)[window.is_tissue] / SOFTNESS
        odds = np.exp(scores - scores.max(axis=1, keepdims=True))
        return odds / odds.sum(axis=1, keepdims=True)

    def _inverse(self, shares: np.ndarray, support: np.ndarray | None = None) -> np.ndarray:
        """That of the marks' covariance, with their noise."""
        labels, lead = shares.argmax(axis=1), np.ptp(shares, axis=1).astype(np.float64)
        # Relative to the best covered, so that a hairline brush teaches as much as a wide one.
        lead /= (best := lead.max())
        noise = np.take(self._demand.noise, labels > 0) / lead
        # A sliver is painted where two tissues meet, and is typical of neither.
        noise /= np.minimum(support / best, MOST_SUPPORT) ** 1.6 if support is not None else 1
        covariance = self._covariance(self.marks.places, self.marks.appearance)
        return np.linalg.inv(covariance + np.diag(noise))

    def _pulled(self, inverse: np.ndarray, shares: np.ndarray) -> Self:
        """With the pull that mends the errors at the marks."""
        marks, labels = self.marks, shares.argmax(axis=1)
        scores = self.kept * marks.belief + marks.appearance @ self.trend + self.offset
        own = np.eye(scores.shape[1], dtype=bool)[labels]
        rivals = np.where(own, -np.inf, scores)
        # Only the lead over the strongest other label matters.
        lacks = (
            np.take(self._demand.wanted, labels > 0) - 0.5 - (scores[own] - rivals.max(axis=1)) / 2
        )
        lacks = np.maximum(lacks, 0 if self.reach < np.inf else AGREEING * lacks)
        errors = np.where(own, 1, -1) * lacks[:, None]
        return replace(self, pull=(inverse @ errors).astype(np.float32))

    def _covariance(self, places: np.ndarray, appearance: np.ndarray) -> np.ndarray:
        marks, trust = self.marks, self.trust
        alike = np.exp(_distances(appearance, marks.appearance) / -LIKENESS)
        total = trust.alike * alike + appearance @ (trust.trend * marks.appearance.T)
        # Far from the corner of a slide, squared places need double precision.
        apart = _distances(places, marks.places).astype(np.float32)
        # Numbers too small for full precision are very slow.
        if apart.min() < 12 * AROUND:
            for weight, distance in (trust.around, AROUND), (trust.beside, BESIDE):
                total += weight * alike * np.exp(np.maximum(apart / -distance, -40))
        if self.reach < np.inf:
            # Askey's function is a covariance that ends at a distance.
            total *= np.square(np.square(np.maximum(1 - apart / np.float32(self.reach), 0)))
        return total


def diffused(shifts: np.ndarray, appearance: np.ndarray) -> np.ndarray:
    """Shifts (rows, columns, labels), evened out between neighbours that look alike."""
    down, across = (
        0.22 * np.exp(np.einsum("ijk,ijk->ij", steps, steps) / -(EDGE**2))[..., None]
        for steps in (np.diff(appearance, axis=axis) for axis in (0, 1))
    )
    shifts = shifts.copy()
    for _ in range(DIFFUSIONS):
        upwards, leftwards = down * np.diff(shifts, axis=0), across * np.diff(shifts, axis=1)
        shifts[:-1] += upwards
        shifts[1:] -= upwards
        shifts[:, :-1] += leftwards
        shifts[:, 1:] -= leftwards
    return shifts


def _places(window: Window) -> np.ndarray:
    return np.moveaxis(np.mgrid[window.slices], 0, 2).astype(np.float64)


def _ridge(
    appearance: np.ndarray, values: np.ndarray, shrinkage: float
) -> tuple[np.ndarray, np.ndarray]:
    """The matrix and bias that predict how `values` differ from their mean."""
    mean = appearance.mean(axis=0)
    centred = appearance - mean
    spread = centred.T @ centred / len(centred) + shrinkage * np.eye(len(mean))
    matrix = np.linalg.solve(spread, centred.T @ values / len(centred)).astype(np.float32)
    return matrix, -mean @ matrix


def _distances(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    squared = first @ (-2 * second.T)
    squared += np.square(first).sum(axis=1)[:, None]
    squared += np.square(second).sum(axis=1)
    return np.sqrt(np.abs(squared, out=squared), out=squared)
