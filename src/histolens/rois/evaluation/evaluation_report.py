"""The result of a cross-validation: in a sentence, as one HTML page, and as CSV."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from histolens.common.errors import HistoLensError, cause_of
from histolens.common.files import PathLike, new_folder, write_bytes
from histolens.common.pages import figure_uri, render_page
from histolens.common.tables import write_csv
from histolens.rois.attention.energy import MAX_DISTANCE
from histolens.rois.evaluation.scores import (
    ACHANTA,
    EVERYTHING,
    ITTI,
    MEASURES,
    METHODS,
    MIN_GROUPS_FOR_TEST,
    OURS,
    TESTED,
    ImageScore,
    SummaryRow,
    formatted,
    measured,
    per_group,
    summarize,
)
from histolens.rois.examples import GroundTruth
from histolens.rois.learn.fitting import MIN_KNOWN_SHARE
from histolens.rois.metrics import (
    MEANINGFUL_SHARE,
    Agreement,
    ClassAgreement,
    dice_by_class,
    listed_dice,
)
from histolens.slides.geometry import resampled_labels

REPORT, SUMMARY_TABLE, IMAGE_TABLE = "evaluation.html", "evaluation.csv", "evaluation-images.csv"
CLASS_TABLE, CONFUSION_TABLE = "evaluation-classes.csv", "evaluation-confusion.csv"
NO_CLASS = "Not ROI"
OVERLAY_SIDE = 400
MAX_OVERLAYS = 100

# Okabe and Ito's colours, which colour-blind readers can tell apart.
OUTCOME_COLOURS = {
    "found": (0, 158, 115),
    "missed": (0, 90, 230),
    "added": (255, 194, 10),
    "wrong class": (204, 121, 167),
}
_METHOD_STYLES = (("#0072b2", "o"), ("#e69f00", "s"), ("#cc79a7", "^"), ("#777777", "x"))


@dataclass(frozen=True)
class Evaluation:
    """The held-out scores of every image."""

    features: str
    classes: tuple[str, ...]
    scores: Sequence[ImageScore]

    @cached_property
    def summary(self) -> list[SummaryRow]:
        """A row for each method, over all images first and then by magnification."""
        return summarize(self.scores)

    @property
    def by_class(self) -> dict[str, Agreement]:
        """How HistoLens did on each class, over all images."""
        return dict(zip(self.classes, self.summary[0].agreement.classes, strict=True))

    @property
    def label_names(self) -> tuple[str, ...]:
        """The rows and the columns of `confusion`."""
        return (NO_CLASS, *self.classes)

    @cached_property
    def confusion(self) -> np.ndarray:
        """The pixels of each true label (rows) that were given each label (columns)."""
        return np.sum([score.confusion for score in self.scores], axis=0).round().astype(np.int64)

    @property
    def confusion_shares(self) -> list[list[str]]:
        """`confusion` as text, in percent of each true label."""
        return [
            [f"{count / row.sum():.0%}" if row.any() else "–" for count in row]
            for row in self.confusion
        ]

    @property
    def folds(self) -> int:
        """How many detectors were trained."""
        return max(score.fold for score in self.scores)

    @property
    def notes(self) -> list[str]:
        """What limits the trust that the figures deserve."""
        notes, total = [], len(self.scores)
        if ungrouped := sum(not score.group for score in self.scores):
            notes.append(
                f"No patient or slide is given for {ungrouped} of {total} images, so each counts "
                "as a patient of its own. If some share a patient, these figures are too good."
            )
        if sparse := sum(score.known_share < MIN_KNOWN_SHARE for score in self.scores):
            notes.append(
                f"Only a small part is marked in {sparse} of {total} images, and only that part "
                "is scored."
            )
        if self.summary[0].groups < MIN_GROUPS_FOR_TEST:
            notes.append(
                f"With fewer than {MIN_GROUPS_FOR_TEST} patients or slides the figures are rough, "
                "and no difference can be significant."
            )
        return notes

    def describe(self) -> str:
        """The main result, in a sentence."""
        dice = {row.method: row.agreement.dice for row in reversed(self.summary)}
        each = listed_dice(dice_by_class(self.summary[0].agreement, self.classes))
        mean = f", as the mean of {each}" if len(self.classes) > 1 else ""
        return (
            f"Dice {dice[OURS]:.2f} on {self.summary[0].groups} patients or slides not trained on"
            f"{mean}. "
            f"Marking everything gives {dice[EVERYTHING]:.2f}, Itti {dice[ITTI]:.2f} and Achanta "
            f"{dice[ACHANTA]:.2f}."
        )

    def write_report(self, folder: PathLike) -> Path:
        """Write the HTML report and the CSV tables into `folder`, and return the report's path."""
        return _write_report(self, Path(folder))


def agreement_overlay(truth: GroundTruth, labels: np.ndarray) -> np.ndarray:
    """A small picture of the image in grey, tinted by outcome, and paler where nothing is known."""
    full = truth.window.at(1)
    small = truth.window.at(max(max(full.shape) / OVERLAY_SIDE, 1))
    given, true, known = (
        resampled_labels(plane, truth.window, small)
        for plane in (labels, truth.labels, truth.known)
    )
    marked, roi = given > 0, true > 0
    known &= roi | ~np.isin(given, truth.unknown_classes)
    picture = truth.slide.read(small).mean(axis=2, keepdims=True).repeat(3, axis=2)
    outcomes = (roi & (given == true), ~marked & roi, marked & ~roi, marked & roi & (given != true))
    for pixels, colour in zip(outcomes, OUTCOME_COLOURS.values(), strict=True):
        picture[pixels & known] = (picture[pixels & known] + colour) / 2
    picture[~known] = (picture[~known] + 3 * 255) / 4
    return picture.astype(np.uint8)


def _write_report(evaluation: Evaluation, folder: Path) -> Path:
    """Write the page and the tables into `folder`, and return the page's path."""
    worst_first = sorted(evaluation.scores, key=lambda score: score.agreements[OURS].dice)
    page = render_page(
        "histolens.rois.evaluation",
        "evaluation.html",
        evaluation=evaluation,
        worst=worst_first[:MAX_OVERLAYS],
        plots=_plots(worst_first),
        ours=OURS,
        measures=MEASURES,
        tested=TESTED,
        formatted=formatted,
        colours=OUTCOME_COLOURS,
        meaningful_share=MEANINGFUL_SHARE,
        max_distance=MAX_DISTANCE,
    )
    folder = _free_folder(folder)
    _write_tables(evaluation, folder)
    write_bytes(folder / REPORT, page.encode(errors="replace"))
    return folder / REPORT


def _free_folder(folder: Path) -> Path:
    """`folder`, or a new one in it if the report would replace a file."""
    names = REPORT, SUMMARY_TABLE, IMAGE_TABLE, CLASS_TABLE, CONFUSION_TABLE
    if any((folder / name).exists() for name in names):
        return new_folder(folder, "evaluation")
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise HistoLensError(f"Could not create {folder}: {cause_of(error)}.") from error
    return folder


def _write_tables(evaluation: Evaluation, folder: Path) -> None:
    p_columns = [f"wilcoxon_p_{measure}" for measure in TESTED]
    write_csv(
        folder / SUMMARY_TABLE,
        ["magnification", "method", "images", "groups", *MEASURES, *p_columns],
        (
            [
                *(row.magnification, row.method, row.agreement.images, row.groups),
                *_values(row.agreement),
                *map(row.p_values.get, TESTED),
            ]
            for row in evaluation.summary
        ),
    )
    write_csv(
        folder / IMAGE_TABLE,
        ["image", "group", "magnification", "fold", "method", *MEASURES],
        (
            [score.name, score.group, score.magnification, score.fold, method, *_values(agreement)]
            for score in evaluation.scores
            for method, agreement in score.agreements.items()
        ),
    )
    write_csv(
        folder / CLASS_TABLE,
        ["class", "true_px", *MEASURES],
        (
            [name, round(each.hit + each.missed), *_values(each)]
            for name, each in evaluation.by_class.items()
        ),
    )
    names = evaluation.label_names
    write_csv(
        folder / CONFUSION_TABLE,
        ["true", "detected", "area_px"],
        (
            [names[row], names[column], int(area)]
            for (row, column), area in np.ndenumerate(evaluation.confusion)
        ),
    )


def _values(agreement: Agreement | ClassAgreement) -> list[float]:
    return [measured(agreement, measure) for measure in MEASURES]


def _plots(worst_first: Sequence[ImageScore]) -> str:
    """Each tested measure image by image, as in the paper's figure 7, and patient by patient."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(11, 6), layout="constrained")
    panels = figure.subplots(len(TESTED), 2, width_ratios=(3, 2), sharex="col", sharey="row")
    for measure, (by_image, by_group) in zip(TESTED, panels, strict=True):
        for place, (method, (colour, marker)) in enumerate(
            zip(METHODS, _METHOD_STYLES, strict=True)
        ):
            values = [score.agreements[method].measure(measure) for score in worst_first]
            style = {"color": colour, "marker": marker, "markersize": 4, "linestyle": "none"}
            by_image.plot(range(1, len(values) + 1), values, label=method, **style)
            values = [group.measure(measure) for group in per_group(worst_first, method)]
            by_group.boxplot(values, positions=[place], widths=0.6, showfliers=False)
            by_group.plot(place + np.linspace(-0.2, 0.2, len(values)), values, **style)
        by_image.set_ylabel(MEASURES[measure][0])
    by_image.set_xlabel(f"Images, from the lowest {OURS} Dice to the highest")
    by_image.xaxis.get_major_locator().set_params(integer=True)
    by_group.set_xticks(range(len(METHODS)), [method.replace(" ", "\n") for method in METHODS])
    by_group.set_xlabel("One point for each patient or slide")
    figure.legend(*by_image.get_legend_handles_labels(), loc="outside upper left", ncols=4)
    return figure_uri(figure)
