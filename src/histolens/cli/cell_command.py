"""`cells`: count a project, or images that are first listed in a project of their own."""

import os
import sys
from argparse import Namespace
from contextlib import suppress
from pathlib import Path

from histolens import annotations, batch
from histolens.annotations.counts.cell_files import cell_settings
from histolens.annotations.project.entries import Entry
from histolens.annotations.project.importing import apply_groups
from histolens.annotations.study.each_image import for_each_image
from histolens.annotations.study.proposing import detect_on_all
from histolens.batch.outputs.naming import Names, preferred_bases
from histolens.cli.cohorts import check_out_folder, load_detector
from histolens.cli.terminal import shown_progress
from histolens.common.errors import HistoLensError
from histolens.common.files import safe_name
from histolens.common.progress import Progress, stage
from histolens.common.wording import listed
from histolens.slides import fingerprint, scene_path, scene_paths, search_folders, split_scene
from histolens.slides.readers.opening import read_header
from histolens.stains.stain_parameters import AUTOMATIC


def count(options: Namespace) -> int:
    """Write the tables and each image's cells, and return 1 if any image failed."""
    check_out_folder(options.out)
    with shown_progress() as progress:
        project, notes, is_complete = _project(options, stage(progress, 0, 0.05))
        detector = load_detector(options.detector) if options.detector else project.detector()
        if detector is not None and (options.detector or detector.is_trained):
            notes += detect_on_all(project, detector, stage(progress, 0.05, 0.2))[1:]
        stains, classes = options.stains or AUTOMATIC, options.classes or ()
        failures = annotations.count_on_all(project, classes, stains, stage(progress, 0.2, 0.75))
        if options.per_cell:
            failures += _write_cells(project, options.out / "cells", stage(progress, 0.75, 0.85))
        notes += _leftovers(options.out / "cells", _stems(project) if options.per_cell else {})
        results = annotations.measure_project(project, progress=stage(progress, 0.85, 0.95))
        page = batch.write_results(project, results, options.out, stage(progress, 0.95, 1))
    for line in dict.fromkeys([*notes, *failures, *results.notes]):
        print(line, file=sys.stderr)
    print(results.cell_tally, f"Report: {page}", sep="\n")
    return 0 if is_complete and not failures else 1


def _project(options: Namespace, progress: Progress) -> tuple[annotations.Project, list[str], bool]:
    """The project with the options in force, notes, and whether it lists every input."""
    is_own = not any(map(annotations.is_project, options.inputs))
    if is_own:
        project, notes, is_complete = _listed(options.inputs, options.out / "project", progress)
    elif options.inputs[1:]:
        raise HistoLensError("Give a project on its own, without other inputs.")
    else:
        project, notes, is_complete = annotations.Project.open(options.inputs[0]), [], True
    if options.groups:
        notes += apply_groups(project, options.groups)
    if options.pixel_size_um:
        unknown = [e for e in project.entries if is_own or not e.pixel_size_um]
        size = {"pixel_size_um": options.pixel_size_um}
        project.update({entry.id: size for entry in unknown if _states_no_size(project, entry)})
    if options.threshold is not None or (is_own and cell_settings(project).for_one_run):
        fixed = None if options.threshold == AUTOMATIC else options.threshold
        annotations.set_study_threshold(project, fixed, for_one_run=is_own)
    elif fixed := annotations.study_threshold(project):
        notes.append(f"The project's threshold of {fixed:g} holds, until “--threshold auto”.")
    return project, notes, is_complete


def _listed(
    inputs: list[Path], folder: Path, progress: Progress
) -> tuple[annotations.Project, list[str], bool]:
    """A project that lists just these images, as their files are now."""
    for path in inputs:
        if not os.path.lexists(split_scene(path)[0]):
            raise HistoLensError(f"{path} does not exist.")
    search, contents = search_folders(inputs), []
    if not search.images:
        raise HistoLensError(" ".join(["No images were found.", *search.notes]))
    for scene in (scene for path, _ in search.images for scene in scene_paths(path)):
        progress(0, f"Reading {scene.name}")
        with suppress(HistoLensError, OSError):
            contents.append(fingerprint(scene))
    project, wanted = annotations.Project.create(folder), set(contents)
    project.remove([entry.id for entry in project.entries if entry.fingerprint not in wanted])
    notes = project.add(inputs, progress)[1:]
    return project, notes, len(contents) >= len(search.images) and all(map(project.find, wanted))


def _states_no_size(project: annotations.Project, entry: Entry) -> bool:
    with (
        suppress(HistoLensError),
        read_header(scene_path(project.path_of(entry), entry.scene)) as slide,
    ):
        return slide.pixel_size_um is None
    return False


def _stems(project: annotations.Project) -> dict[str, str]:
    """By id, the name of each image's files of cells."""
    entries, names = project.entries, Names(())
    bases = preferred_bases([safe_name(entry.name) for entry in entries])
    return {entry.id: names.claim(base) for entry, base in zip(entries, bases, strict=True)}


def _leftovers(folder: Path, stems: dict[str, str]) -> list[str]:
    """A note on tables that are not this run's. They may be the user's own, so they stay."""
    written = set(stems.values())
    old = sorted(path.name for path in folder.glob("*.csv") if path.stem not in written)
    return [f"Not from this run, in {folder}: {listed(old, 3)}."] if old else []


def _write_cells(project: annotations.Project, folder: Path, progress: Progress) -> list[str]:
    entries, stems = project.entries, _stems(project)
    folder.mkdir(parents=True, exist_ok=True)

    def write(entry: Entry, progress: Progress) -> None:
        with project.open_image(entry) as slide:
            if (cells := annotations.saved_cells(project, entry, slide)) is None:
                return
            labels = project.consensus().annotation(entry)
            for half, suffix in enumerate((".csv", ".geojson")):
                part = stage(progress, half / 2, (half + 1) / 2)
                annotations.write_cells(folder / (stems[entry.id] + suffix), cells, labels, part)

    return for_each_image(entries, write, "Writing cells", progress)
