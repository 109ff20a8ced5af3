"""`train` and `evaluate`, on a project or a folder of images and masks."""

from argparse import Namespace
from dataclasses import replace
from pathlib import Path

from histolens import annotations, rois
from histolens.cli.terminal import shown_progress
from histolens.common.errors import HistoLensError
from histolens.common.wording import counted
from histolens.rois.roi_parameters import deep_missing

_DETECTOR_FILE = "detector.json"


def train(options: Namespace) -> int:
    """Train, save the detector, and say how well it does on images that it has not seen."""
    is_project = annotations.is_project(options.folder)
    project = annotations.Project.open(options.folder) if is_project else None
    path = None if project and not options.out else _detector_path(options.out or Path())
    examples = _examples(options)
    if path:
        path.parent.mkdir(parents=True, exist_ok=True)
    previous = project.detector() if project else None
    with shown_progress() as progress:
        detector = rois.train_on_examples(
            examples, options.features, previous, progress, model=options.model
        )
    if path:
        detector.save(path)
    elif project:
        project.set_detector(detector)
    print(f"Trained on {counted(len(examples), 'example')}.")
    print(detector.held_out.describe() if detector.held_out else detector.held_out_note)
    print(f"Detector: {path or f'in the project {options.folder}'}")
    return 0


def evaluate(options: Namespace) -> int:
    """Cross-validate, print the main figures, and write the report."""
    examples = _examples(options)
    # Before the work, so that a folder that cannot be made does not waste it.
    options.out.mkdir(parents=True, exist_ok=True)
    with shown_progress() as progress:
        evaluation = rois.evaluate(examples, options.features, progress, model=options.model)
        page = evaluation.write_report(options.out)
    print(evaluation.describe(), *evaluation.notes, f"Report: {page}", sep="\n")
    return 0


def _examples(options: Namespace) -> "list[rois.Example]":
    if options.model and options.features != "deep":
        raise HistoLensError("--model is for --features deep.")
    if options.features == "deep" and (advice := deep_missing()):
        raise HistoLensError(advice)
    examples = annotations.load_examples(options.folder, on_note=print)
    if options.groups is None:
        return examples
    table = annotations.read_groups(options.groups)
    names = [example.image or example.name for example in examples]
    images = list(dict.fromkeys(names))
    found = table.match(images)
    print(table.summary(found))
    rows = map(dict(zip(images, found, strict=True)).get, names)
    return [
        replace(
            example,
            group=row.group or example.group,
            magnification=row.magnification or example.magnification,
        )
        if row
        else example
        for example, row in zip(examples, rows, strict=True)
    ]


def _detector_path(out: Path) -> Path:
    path = out / _DETECTOR_FILE if out.is_dir() or not out.suffix else out
    if path.exists():
        try:
            rois.Detector.load(path)
        except HistoLensError as error:
            raise HistoLensError(f"{path} is not a detector, and will not be replaced.") from error
    return path
