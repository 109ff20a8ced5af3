"""report.csv, with a row for each input, and report.html, with those that deserve a look."""

import os
from collections.abc import Iterator
from itertools import chain, count
from pathlib import Path

from histolens.batch.batch_parameters import TASKS, Task
from histolens.batch.outputs.folder import OutputFolder, staged_path
from histolens.batch.outputs.record import REPORT_TASK, OutputRecord
from histolens.batch.recipe import Recipe
from histolens.batch.reports.colour_plot import plot_colours
from histolens.batch.reports.methods import methods_paragraph
from histolens.batch.summary import Outcome, tally
from histolens.common.files import write_bytes
from histolens.common.pages import picture_uri, render_page
from histolens.common.tables import write_csv
from histolens.slides import fingerprint

MOST_PICTURES = 120
MOST_PROBLEMS = 500
_ENDINGS = (".csv", ".html")


def write_reports(
    task: Task,
    recipe: Recipe,
    outcomes: list[Outcome],
    notes: list[str],
    folder: OutputFolder,
    recipe_path: Path,
) -> tuple[Path, Path]:
    """Write the table and the page, and return their paths. This may add to `notes`."""
    held = folder.remove_reports()
    base = next(
        base
        for base in chain(["report"], (f"report_{number}" for number in count(2)))
        if not any(os.path.lexists(folder.path / (base + ending)) for ending in _ENDINGS)
    )
    notes += [
        f"{path.name} is open in another program and is out of date. See {base}{path.suffix}."
        for path in held
    ]
    stem = folder.staging / REPORT_TASK
    _write_table(staged_path(stem, ".csv"), outcomes)
    ranked = worst_first(outcomes)
    problems = [outcome for outcome in ranked if outcome.status != "ok"]
    finished = [(outcome, outcome.entry) for outcome in ranked if outcome.entry]
    stainings = [entry.findings.staining for _, entry in finished]
    bases = [entry.findings.labels for _, entry in finished]
    preview = recipe.reference.preview if recipe.reference else None
    page = render_page(
        "histolens.batch.reports",
        "report.html",
        task=task,
        title=TASKS[task],
        tally=tally(outcomes),
        notes=notes,
        problems=problems[:MOST_PROBLEMS],
        problem_count=len(problems),
        sheet=[(outcome, folder.picture(entry)) for outcome, entry in finished[:MOST_PICTURES]],
        finished_count=len(finished),
        plot=plot_colours([(outcome.file, entry.findings) for outcome, entry in finished]),
        reference=preview and (preview.name, picture_uri(preview.thumbnail)),
        methods=methods_paragraph(task, recipe, stainings, bases).split("\n"),
        recipe=recipe_path.relative_to(folder.path).as_posix(),
    )
    write_bytes(staged_path(stem, ".html"), page.encode(errors="replace"), durable=False)
    outputs = {ending: fingerprint(staged_path(stem, ending)) for ending in _ENDINGS}
    # Each name has its own entry, so that a report that was open is still cleared away later.
    table, html = folder.place(
        OutputRecord(task=REPORT_TASK, source=base, base=base, outputs=outputs), stem
    ).names
    return folder.path / table, folder.path / html


def worst_first(outcomes: list[Outcome]) -> list[Outcome]:
    """Failures, then warnings, then the rest, each with the most doubtful first."""

    def rank(outcome: Outcome) -> tuple[int, float]:
        doubt = outcome.entry.findings.doubt if outcome.entry else 0
        return ("failed", "warning", "ok").index(outcome.status), -doubt

    return sorted(outcomes, key=rank)


def _write_table(path: Path, outcomes: list[Outcome]) -> None:
    figures = [outcome.entry.findings.figures if outcome.entry else {} for outcome in outcomes]
    columns = list(dict.fromkeys(name for each in figures for name in each))
    others = max(len(outcome.outputs) for outcome in outcomes) - 1
    of_project = any(each.entry and each.entry.findings.labels for each in outcomes)

    def rows() -> Iterator[list[object]]:
        for outcome, known in zip(outcomes, figures, strict=True):
            main, *rest = outcome.outputs or [""]
            rest += [""] * (others - len(rest))
            yield [
                outcome.file,
                outcome.status,
                main,
                outcome.message,
                *map(known.get, columns),
                *rest,
                outcome.entry and outcome.entry.findings.staining,
                *([outcome.patient, outcome.entry and outcome.entry.findings.labels] * of_project),
            ]

    further = [f"output_{number + 2}" for number in range(others)]
    last = ["staining", *["patient", "labels"] * of_project]
    write_csv(path, ["file", "status", "output", "message", *columns, *further, *last], rows())
