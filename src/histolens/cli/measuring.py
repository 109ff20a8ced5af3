"""`measure`: the tables and the report of a project."""

import sys
from argparse import Namespace

from histolens import annotations, batch
from histolens.cli.terminal import shown_progress
from histolens.common.progress import stage


def measure(options: Namespace) -> int:
    """Write the results, and return 1 if any image could not be measured."""
    project = annotations.Project.open(options.folder)
    with shown_progress() as progress:
        results = annotations.measure_project(project, progress=stage(progress, 0, 0.8))
        page = batch.write_results(project, results, options.out, stage(progress, 0.8, 1))
    for note in results.notes:
        print(note, file=sys.stderr)
    print(results.tally, f"Report: {page}", sep="\n")
    return 1 if any(result.problem for _, result in results.measured) else 0
