"""One stain fit for all the fields or tiles of a slide, so that they match at their borders."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from statistics import mode

from histolens.batch.batch_parameters import DEFAULT_MEMORY_GB, MOST_POOLED, Sharing
from histolens.batch.inputs import BatchInput
from histolens.batch.workers.processes import ProcessPool, WorkerDiedError
from histolens.batch.workers.scheduling import evenly, map_surviving, plan_workers, result_of
from histolens.common.errors import HistoLensError
from histolens.common.progress import Progress
from histolens.common.threads import single_threaded
from histolens.slides import open_image
from histolens.stains import StainModel, StainSettings, fit_with_settings
from histolens.tissue import map_tissue

_MOST_TRIED = 256
_UNDECIDED = "undecided"
"""In place of the staining of an image with one stain only, which suits any group."""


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
    sources: Sequence[BatchInput],
    sharing: Sharing,
    settings: StainSettings,
    progress: Progress,
    memory_gb: float = DEFAULT_MEMORY_GB,
) -> dict[Path, StainModel]:
    """The shared model of each input that has one."""
    groups = group_sources(sources, sharing)
    models: dict[Path, StainModel] = {}
    if not groups:
        return models
    with ProcessPool(plan_workers(max(map(len, groups)), memory_gb)[0]) as pool:
        for done, members in enumerate(groups):
            message = f"Fitting the stains of group {done + 1:,} of {len(groups):,}"
            tick = partial(progress, done / len(groups), message)
            if paths := _with_tissue(pool, [member.path for member in members], settings, tick):
                try:
                    model = result_of(pool.submit(fit_with_settings, paths, settings), tick)
                except WorkerDiedError as error:
                    raise HistoLensError(
                        f"Fitting {members[0].name} together with its group crashed, perhaps for "
                        "lack of memory. Close other programs, or fit each image alone."
                    ) from error
                models |= dict.fromkeys((member.path for member in members), model)
    return models


def _stain_set(settings: StainSettings, path: Path) -> str | None:
    """None for an image that must stay out of any pool."""
    try:
        with single_threaded(), open_image(path) as slide:
            model = fit_with_settings(slide, settings)
            is_odd = model.other_stain_set or map_tissue(slide).is_photograph
    except (HistoLensError, MemoryError):
        return None
    present = [stain.typical_density for stain in model.stains]
    if is_odd or not any(present):
        return None
    return model.stain_set if all(present) else _UNDECIDED


def _with_tissue(
    pool: ProcessPool, paths: list[Path], settings: StainSettings, tick: Callable[[], None]
) -> list[Path]:
    """Readable images of the commonest staining, spread evenly. Most tiles may be bare glass."""
    tried = evenly(paths, _MOST_TRIED)
    found: dict[Path, str] = {}
    rounds = -(-len(tried) // MOST_POOLED)
    for start in range(rounds):
        part = tried[start::rounds]
        names = map_surviving(pool, partial(_stain_set, settings), part, tick)
        found |= {path: name for path, name in zip(part, names, strict=True) if name}
        if len(found) >= MOST_POOLED // 2:
            break
    usual = mode([name for name in found.values() if name != _UNDECIDED] or [_UNDECIDED])
    return evenly(
        [path for path, name in found.items() if name in (usual, _UNDECIDED)], MOST_POOLED
    )
