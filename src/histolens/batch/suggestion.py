"""The reference of a cohort: choosing its most typical sound image, and fitting it in a worker."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from statistics import mode
from typing import NamedTuple

import numpy as np

from histolens.batch.batch_parameters import DEFAULT_MEMORY_GB
from histolens.batch.inputs import find_inputs
from histolens.batch.workers.processes import ProcessPool, WorkerDiedError, report
from histolens.batch.workers.scheduling import (
    evenly,
    gigabytes,
    plan_workers,
    result_of,
    run_bounded,
)
from histolens.common.errors import HistoLensError
from histolens.common.files import PathLike
from histolens.common.progress import Progress, no_progress
from histolens.common.threads import single_threaded
from histolens.slides import open_image
from histolens.stains import StainModel, StainSettings, fit_reference, fit_with_settings
from histolens.stains.normalization.reference import check_fitted_reference
from histolens.tissue import map_tissue

_MOST_EXAMINED = 300
_AMPLE_TISSUE = 0.5
"""As a share of the cohort's median area."""


class _Candidate(NamedTuple):
    model: StainModel
    tissue_mm2: float
    is_sound: bool


def suggest_reference(
    inputs: Iterable[PathLike],
    out: PathLike | None = None,
    stains: StainSettings | None = None,
    progress: Progress = no_progress,
) -> Path:
    """The image whose stains are nearest to all the others', among those fit to be a reference.

    It has the commonest staining, unless `stains` names one. Earlier outputs in `out` are left out.
    Of a large cohort, 300 evenly spread images are examined.

    >>> import histolens as hl
    >>> from histolens.slides.phantom import he_phantom
    >>> hl.write_image("field.png", he_phantom((192, 256)).image)
    >>> suggest_reference(["."]).name
    'field.png'
    """
    settings = stains or StainSettings.of()
    paths = [source.path for source in evenly(find_inputs(inputs, out).sources, _MOST_EXAMINED)]
    models: dict[Path, _Candidate | None] = {}

    def tick() -> None:
        progress(len(models) / len(paths), "Looking for the most typical image")

    workers, budget = plan_workers(len(paths), DEFAULT_MEMORY_GB)
    fit = partial(_candidate, settings)
    with ProcessPool(workers) as pool:
        costed = zip(paths, gigabytes(pool, paths, tick), strict=True)
        fitted = run_bounded(pool, fit, costed, tick, slots=lambda: workers, budget=budget)
        for path, future in fitted:
            crashed = isinstance(future.exception(), WorkerDiedError)
            models[path] = None if crashed else future.result()
    return _most_typical({path: model for path in paths if (model := models[path])})


def fit_reference_in_worker(
    paths: Sequence[Path], settings: StainSettings, progress: Progress
) -> StainModel:
    """`fit_reference` in another process, so that a file that crashes a decoder is named."""
    latest = [(0.0, "Fitting the reference")]

    def fit(chosen: Sequence[Path]) -> StainModel:
        future = pool.submit(fit_reference, list(chosen), settings, report)
        return result_of(future, lambda: progress(*latest[-1]))

    with ProcessPool(1, lambda *values: latest.append(values)) as pool:
        with suppress(WorkerDiedError):
            return fit(paths)
        for path in paths:
            try:
                fit([path])
            except WorkerDiedError as error:
                raise HistoLensError(f"{path.name} cannot be the reference. {error}") from error
            except HistoLensError:
                continue
    raise HistoLensError("Pooling the references crashed, perhaps for lack of memory. Give fewer.")


def _candidate(settings: StainSettings, path: Path) -> _Candidate | None:
    found = None
    try:
        with single_threaded(), open_image(path) as slide:
            model = fit_with_settings(slide, settings)
            if model.other_stain_set or not all(stain.typical_density for stain in model.stains):
                return None
            found = _Candidate(model, map_tissue(slide).likely_area_mm2, is_sound=False)
            check_fitted_reference(model, [slide], settings)
    except HistoLensError:
        return found
    return found._replace(is_sound=True)


def _most_typical(stained: dict[Path, _Candidate]) -> Path:
    usual = mode(each.model.stain_set for each in stained.values()) if stained else None
    usable = {
        path: each
        for path, each in stained.items()
        if each.is_sound and each.model.stain_set == usual
    }
    if not usable and usual not in (None, "H&E", "H-DAB"):
        raise HistoLensError(
            f"Most of these images look like {usual}, and none can be the reference. "
            "Choose their stains, or choose a well-stained reference yourself."
        )
    if not usable:
        raise HistoLensError("None of these images has enough of every stain to be the reference.")
    models = [each.model for each in usable.values()]
    colours = np.array([[stain.typical_density for stain in model.stains] for model in models])
    colours = colours.reshape(len(models), -1)
    distance = np.linalg.norm(colours[:, None] - colours, axis=2).sum(axis=1)
    tissue = np.array([each.tissue_mm2 for each in usable.values()])
    scant = tissue < _AMPLE_TISSUE * np.median(tissue)
    flawed = [bool(model.warnings) for model in models]
    return list(usable)[np.lexsort((distance, scant, flawed))[0]]
