"""The evaluation as one HTML page, and its figures as CSV."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from histolens.common.errors import HistoLensError
from histolens.common.files import new_folder, write_bytes
from histolens.common.pages import figure_uri, render_page
from histolens.common.tables import write_csv
from histolens.rois.attention.energy import MAX_DISTANCE
from histolens.rois.evaluation.scores import (
    MEASURES,
    METHODS,
    OURS,
    TESTED,
    ImageScore,
    formatted,
    per_group,
)
from histolens.rois.examples import GroundTruth
from histolens.rois.metrics import MEANINGFUL_SHARE, Agreement
from histolens.slides.grids import resampled_mask

if TYPE_CHECKING:
    from histolens.rois.evaluation.cross_validation import Evaluation

REPORT, SUMMARY_TABLE, IMAGE_TABLE = "evaluation.html", "evaluation.csv", "evaluation-images.csv"
OVERLAY_SIDE = 400
MAX_OVERLAYS = 100

# Okabe and Ito's colours, which colour-blind readers can tell apart.
OUTCOME_COLOURS = {"found": (0, 158, 115), "missed": (0, 90, 230), "added": (255, 194, 10)}
_METHOD_STYLES = (("#0072b2", "o"), ("#e69f00", "s"), ("#cc79a7", "^"), ("#777777", "x"))


def agreement_overlay(truth: GroundTruth, mask: np.ndarray) -> np.ndarray:
    """A small picture of the image in grey, tinted by outcome, and paler where nothing is known."""
    full = truth.window.at(1)
    small = truth.window.at(max(max(full.shape) / OVERLAY_SIDE, 1))
    marked, roi, known = (
        resampled_mask(plane, truth.window, small) for plane in (mask, truth.roi, truth.known)
    )
    picture = truth.slide.read(small).mean(axis=2, keepdims=True).repeat(3, axis=2)
    outcomes = (marked & roi, ~marked & roi, marked & ~roi)
    for pixels, colour in zip(outcomes, OUTCOME_COLOURS.values(), strict=True):
        picture[pixels & known] = (picture[pixels & known] + colour) / 2
    picture[~known] = (picture[~known] + 3 * 255) / 4
    return picture.astype(np.uint8)


def write_report(evaluation: "Evaluation", folder: Path) -> Path:
    """Write the page and the two tables into `folder`, and return the page's path."""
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
    if any((folder / name).exists() for name in (REPORT, SUMMARY_TABLE, IMAGE_TABLE)):
        return new_folder(folder, "evaluation")
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise HistoLensError(f"Could not create {folder}: {error.strerror}.") from error
    return folder


def _write_tables(evaluation: "Evaluation", folder: Path) -> None:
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


def _values(agreement: Agreement) -> list[float]:
    return [getattr(agreement, measure) for measure in MEASURES]


def _plots(worst_first: Sequence[ImageScore]) -> str:
    """Each tested measure image by image, as in the paper's figure 7, and patient by patient."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(11, 6), layout="constrained")
    panels = figure.subplots(len(TESTED), 2, width_ratios=(3, 2), sharex="col", sharey="row")
    for measure, (by_image, by_group) in zip(TESTED, panels, strict=True):
        for place, (method, (colour, marker)) in enumerate(
            zip(METHODS, _METHOD_STYLES, strict=True)
        ):
            values = [getattr(score.agreements[method], measure) for score in worst_first]
            style = {"color": colour, "marker": marker, "markersize": 4, "linestyle": "none"}
            by_image.plot(range(1, len(values) + 1), values, label=method, **style)
            values = [getattr(group, measure) for group in per_group(worst_first, method)]
            by_group.boxplot(values, positions=[place], widths=0.6, showfliers=False)
            by_group.plot(place + np.linspace(-0.2, 0.2, len(values)), values, **style)
        by_image.set_ylabel(MEASURES[measure][0])
    by_image.set_xlabel(f"Images, from the lowest {OURS} Dice to the highest")
    by_image.xaxis.get_major_locator().set_params(integer=True)
    by_group.set_xticks(range(len(METHODS)), [method.replace(" ", "\n") for method in METHODS])
    by_group.set_xlabel("One point for each patient or slide")
    figure.legend(*by_image.get_legend_handles_labels(), loc="outside upper left", ncols=4)
    return figure_uri(figure)
