"""One stain fit for all the fields or tiles of a slide, so that they match at their borders."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from histolens.batch.batch_parameters import MOST_POOLED, Sharing
from histolens.batch.inputs import BatchInput
from histolens.batch.workers.scheduling import evenly
from histolens.common.errors import HistoLensError
from histolens.common.progress import Progress, stage
from histolens.common.threads import thread_map
from histolens.slides import open_image
from histolens.stains import StainModel, StainSettings, fit_with_settings

_MOST_TRIED = 256


def group_sources(sources: Sequence[BatchInput], sharing: Sharing) -> list[list[BatchInput]]:
    """The sets of two or more inputs that share a fit."""
    groups = defaultdict(list)
    for source in sources:
        if (key := _group_key(source, sharing)) is not None:
            groups[key].append(source)
    if sharing == "group" and not groups:
        raise HistoLensError(
            "No image has a patient or slide group. Take the images from a project with groups, "
            "or give a table of groups."
        )
    return [members for members in groups.values() if len(members) > 1]


def _group_key(source: BatchInput, sharing: Sharing) -> object:
    folder = source.path.parent
    return {
        "none": None,
        "folder": folder,
        "name": (folder, source.path.stem.partition("_")[0]),
        "group": source.group,
        "all": "all",
    }[sharing]


def fit_shared(
    sources: Sequence[BatchInput], sharing: Sharing, settings: StainSettings, progress: Progress
) -> dict[Path, StainModel]:
    """The shared model of each input that has one."""
    groups = group_sources(sources, sharing)
    models: dict[Path, StainModel] = {}
    for done, members in enumerate(groups):
        message = f"Fitting the stains of group {done + 1:,} of {len(groups):,}"

        def report(fraction: float, _: str, done: int = done, message: str = message) -> None:
            progress((done + fraction) / len(groups), message)

        paths = _with_tissue([member.path for member in members], settings, stage(report, 0, 0.5))
        if paths:
            model = fit_with_settings(paths, settings, stage(report, 0.5, 1))
            models |= dict.fromkeys((member.path for member in members), model)
    return models


def _with_tissue(paths: list[Path], settings: StainSettings, progress: Progress) -> list[Path]:
    """Readable images with tissue, spread evenly over a group. Most tiles may be bare glass."""

    def has_tissue(path: Path) -> bool:
        try:
            with open_image(path) as slide:
                model = fit_with_settings(slide, settings)
        except HistoLensError:
            return False
        return any(stain.typical_density for stain in model.stains)

    tried = evenly(paths, _MOST_TRIED)
    found: list[Path] = []
    rounds = -(-len(tried) // MOST_POOLED)
    for start in range(rounds):
        part = tried[start::rounds]
        for path, usable in zip(part, thread_map(has_tissue, part), strict=True):
            progress(min(len(found) / MOST_POOLED, 1), "")
            found += [path] * usable
        if len(found) >= MOST_POOLED // 2:
            break
    return evenly(found, MOST_POOLED)
