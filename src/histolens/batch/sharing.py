"""One stain fit for all the fields or tiles of a slide, so that they match at their borders."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from itertools import compress
from pathlib import Path

from histolens.batch.batch_parameters import DEFAULT_MEMORY_GB, MOST_POOLED, Sharing
from histolens.batch.inputs import BatchInput
from histolens.batch.workers.processes import ProcessPool, WorkerDiedError
from histolens.batch.workers.scheduling import evenly, map_surviving, plan_workers, result_of
from histolens.common.errors import HistoLensError
from histolens.common.progress import Progress
from histolens.common.threads import single_threaded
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


def _has_tissue(settings: StainSettings, path: Path) -> bool:
    try:
        with single_threaded(), open_image(path) as slide:
            model = fit_with_settings(slide, settings)
    except (HistoLensError, MemoryError):
        return False
    return any(stain.typical_density for stain in model.stains)


def _with_tissue(
    pool: ProcessPool, paths: list[Path], settings: StainSettings, tick: Callable[[], None]
) -> list[Path]:
    """Readable images with tissue, spread evenly over a group. Most tiles may be bare glass."""
    tried = evenly(paths, _MOST_TRIED)
    found: list[Path] = []
    rounds = -(-len(tried) // MOST_POOLED)
    for start in range(rounds):
        part = tried[start::rounds]
        found += compress(part, map_surviving(pool, partial(_has_tissue, settings), part, tick))
        if len(found) >= MOST_POOLED // 2:
            break
    return evenly(found, MOST_POOLED)
