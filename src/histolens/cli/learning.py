"""`train` and `evaluate`, on a project or a folder of images and masks, and `repair`."""

from argparse import Namespace
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from histolens import annotations, rois
from histolens.annotations.project.project_folder import DamagedListError
from histolens.annotations.project.repairs import Repair
from histolens.cli.terminal import shown_progress
from histolens.common.errors import DamagedFileError, HistoLensError
from histolens.common.wording import counted
from histolens.rois.roi_parameters import deep_missing
from histolens.slides.pixel_size import PIXEL_SIZE

_DETECTOR_FILE = "detector.json"


def train(options: Namespace) -> int:
    """Train, save the detector, and say how well it does on images that it has not seen."""
    size = None if options.pixel_size is None else PIXEL_SIZE.check(options.pixel_size)
    is_project = annotations.is_project(options.folder)
    project = annotations.Project.open(options.folder) if is_project else None
    path = None if project and not options.out else _detector_path(options.out or Path())
    examples = _examples(options)
    if path:
        path.parent.mkdir(parents=True, exist_ok=True)
    try:
        previous = project.detector() if project else None
    except HistoLensError:
        previous = None
        print("The project's detector cannot be read, so the new one is not compared with it.")
    with shown_progress() as progress:
        detector = rois.train_on_examples(
            examples, options.features, previous, progress, model=options.model
        )
    if size and not detector.pixel_size_um:
        detector = detector.with_pixel_size(size)
    if path:
        detector.save(path)
    elif project:
        project.set_detector(detector)
    print(f"Trained on {counted(len(examples), 'example')}.")
    print(detector.held_out.describe() if detector.held_out else detector.held_out_note)
    if not detector.pixel_size_um:
        print("The images state no pixel size. To use other magnifications, give --pixel-size.")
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


def repair(options: Namespace) -> int:
    """Make the repairs that the options ask for, and list those that are left."""
    project = annotations.Project(options.folder)
    with suppress(DamagedListError):
        project = annotations.Project.open(options.folder)
    if options.image and options.image not in (entry.name for entry in project.entries):
        raise HistoLensError(f"The project has no image called {options.image}.")
    answered: set[str] = set()

    def action(found: Repair) -> Callable[[], None] | None:
        if options.image and (found.entry and found.entry.name) != options.image:
            return None
        if found.set_aside is None:
            return found.accept if options.restore else None
        return found.accept if options.merge else found.set_aside if options.set_aside else None

    # One answer can reveal more, as when a merged list brings images whose labels are lost.
    while todo := [
        (f, act) for f in project.check() if f.text not in answered and (act := action(f))
    ]:
        for found, act in todo:
            act()
            answered.add(found.text)
            done = found.offer if act is found.accept else "Set aside"
            print(f"{found.text} Done: {done}.")
    left = project.check()
    for found in left:
        flags = "--merge or --set-aside" if found.set_aside else f"--restore ({found.offer})"
        print(f"{found.text} Use {flags}.")
    if not left:
        print("Nothing needs repair.")
    return int(bool(left))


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
            if not (isinstance(error, DamagedFileError) and _was_a_detector(path)):
                message = f"{path} is not a detector, and will not be replaced."
                raise HistoLensError(message) from error
    return path


def _was_a_detector(path: Path) -> bool:
    """Whether a file begins as a detector does, as far as a crash has left anything of it."""
    start = b'{"format": "HistoLens detector"'
    with path.open("rb") as file:
        return start.startswith(file.read(len(start)).rstrip(b"\0"))
