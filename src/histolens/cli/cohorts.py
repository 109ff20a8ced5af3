"""`separate`, `normalize` and `detect`: options become a recipe, which the batch engine runs."""

import sys
from argparse import Namespace
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from histolens import annotations, batch, rois, stains
from histolens.batch.batch_parameters import MOST_POOLED
from histolens.batch.workers.scheduling import evenly
from histolens.cli.terminal import shown_progress
from histolens.common.errors import HistoLensError
from histolens.common.progress import Progress
from histolens.rois.roi_parameters import SETTINGS, WEIGHTS
from histolens.slides.readers.formats import IMAGE_SUFFIXES
from histolens.stains.normalization.reference import is_profile
from histolens.stains.stain_parameters import AUTOMATIC

_MOST_LISTED = 20
_PLAIN_CHOICES = (
    "strength",
    "share_fit",
    "pixel_size_um",
    "field_format",
    "ome",
    "densities",
    "from_pen",
)


def run(options: Namespace) -> int:
    """Run the task, list what went wrong, and return 1 if any file failed."""
    check_out_folder(options.out)
    with shown_progress() as progress:
        summary = batch.run_batch(
            options.command,
            options.inputs,
            options.out,
            _recipe(options, progress),
            groups=getattr(options, "groups", None),
            memory_gb=options.memory,
            scheduler=options.scheduler,
            progress=progress,
        )
    for status in ("warning", "failed"):
        listed = [outcome for outcome in summary.outcomes if outcome.status == status]
        for outcome in listed[:_MOST_LISTED]:
            print(f"{status}: {outcome.line}", file=sys.stderr)
        if len(listed) > _MOST_LISTED:
            print(f"{status}: {len(listed) - _MOST_LISTED:,} more, in the report", file=sys.stderr)
    print(*summary.notes, batch.tally(summary.outcomes), f"Report: {summary.page}", sep="\n")
    return 1 if summary.failed else 0


def check_out_folder(out: Path) -> None:
    """Refuse the name of an image in place of a folder."""
    if out.suffix.lower() in IMAGE_SUFFIXES and not out.is_dir():
        raise HistoLensError(f"--out names a folder for the outputs, not a file: {out}")


def _given(options: Namespace, names: Iterable[str]) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(options, name, None)) is not None}


def _recipe(options: Namespace, progress: Progress) -> batch.Recipe:
    recipe = batch.Recipe.load(options.recipe) if options.recipe else batch.Recipe()
    recipe = recipe.changed(**_given(options, _PLAIN_CHOICES))
    if options.command == "detect":
        return recipe.changed(detector=_detector(options, recipe.detector))
    if options.groups and recipe.share_fit == "none" and not options.share_fit:
        recipe = recipe.changed(share_fit="group")
    references = getattr(options, "reference", None) or []
    profile = _profile(references)
    numbers = _given(options, ("beta", "alpha", "gamma"))
    choices = _given(options, ("stains", "method"))
    choices |= {name: _setting(value) for name, value in numbers.items()}
    if profile and not options.recipe:
        choices.setdefault("stains", stains.settings_for(profile).stains)
    recipe = recipe.with_stains(**choices)
    if references:
        return recipe.changed(reference=profile or _fitted(options, recipe.stains, progress))
    if options.command == "normalize" and recipe.reference is None:
        raise HistoLensError("Give --reference: an image, a stain profile, or auto.")
    return recipe


def _setting(value: Any) -> Any:
    if isinstance(value, list):
        return tuple(map(_setting, value)) if value[1:] else _setting(value[0])
    return None if value == AUTOMATIC else value


def _profile(references: list[str]) -> "stains.StainModel | None":
    if not any(map(is_profile, references)):
        return None
    if references[1:]:
        raise HistoLensError("A stain profile cannot be pooled with other references.")
    return stains.load_reference(references[0])


def _fitted(
    options: Namespace, settings: "stains.StainSettings", progress: Progress
) -> "stains.StainModel":
    if options.reference == [AUTOMATIC]:
        paths = [batch.suggest_reference(options.inputs, options.out, settings, progress)]
        print(f"Reference: {paths[0]}")
    else:
        found = batch.find_inputs(options.reference).sources
        paths = [source.path for source in evenly(found, MOST_POOLED)]
    return batch.fit_reference_in_worker(paths, settings, progress)


def _detector(options: Namespace, saved: "rois.Detector | None") -> "rois.Detector":
    if options.detector:
        detector = load_detector(options.detector)
    elif options.features:
        detector = rois.Detector.builtin(options.features)
    else:
        own = None if options.recipe or options.inputs[1:] else _project_detector(options.inputs[0])
        detector = saved or own or rois.Detector.builtin()
    changes = _given(options, (parameter.name for parameter in SETTINGS))
    for name in WEIGHTS:
        if (weight := getattr(options, f"{name}_weight")) is not None:
            if name not in detector.settings.weights:
                raise HistoLensError(f"This detector has no {name} map to weigh.")
            changes["weights"] = changes.get("weights", detector.settings.weights) | {name: weight}
    return detector.with_settings(detector.settings.changed(**changes)) if changes else detector


def load_detector(path: Path) -> "rois.Detector":
    """A saved detector, or that of a project."""
    detector = _project_detector(path) if path.is_dir() else rois.Detector.load(path)
    if detector is None:
        raise HistoLensError(f"{path} is not a project with a trained detector.")
    return detector


def _project_detector(folder: Path) -> "rois.Detector | None":
    return annotations.Project.open(folder).detector() if annotations.is_project(folder) else None
