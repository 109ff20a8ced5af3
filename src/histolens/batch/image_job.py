"""One input's share of a run, as a value that a worker here or on a cluster can carry out."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from histolens.batch.batch_parameters import Task
from histolens.batch.corrections import Corrections
from histolens.batch.outputs.folder import staged_path
from histolens.batch.outputs.record import ImageFacts, OutputRecord
from histolens.batch.previews import Thumbnail
from histolens.batch.recipe import Recipe, installed_versions, short_hash
from histolens.batch.tasks import RUN, TaskInput
from histolens.common.errors import Cancelled, HistoLensError, describe, is_expected
from histolens.common.faults import WorkerFault
from histolens.common.pages import picture_uri
from histolens.common.seals import Seal
from histolens.common.threads import single_threaded
from histolens.slides import fingerprint, open_image
from histolens.stains import StainModel


@dataclass(frozen=True)
class Job:
    """The work on one input. Paths are absolute, and the recipe is a path to keep it small."""

    index: int
    task: Task
    path: Path
    pixel_size_um: float | None
    member: tuple[Path, str] | None
    """The project whose labels are honoured, and the image's id there."""
    out: Path
    recipe_path: Path
    earlier: OutputRecord
    """This input's entry in the record. Without outputs if it has none yet."""
    stem: Path
    """Where the outputs are staged."""
    running_flag: Path
    """A file that is deleted to cancel the run, which workers on any machine can see."""
    shared_model: StainModel | None
    tuned_seal: Seal | None
    model: str | None
    """The detector's pretrained model. Like the seal, it is not in the recipe's file."""
    one_core: bool
    on_progress: Callable[[int, float], None] | None


@dataclass(frozen=True)
class StagedOutputs:
    """New outputs that are still in the staging folder, and their picture for the report."""

    entry: OutputRecord
    picture: str


def run_job(job: Job) -> StagedOutputs | OutputRecord | str:
    """New outputs; or the earlier entry, if it still holds; or why the input failed."""
    try:
        with single_threaded() if job.one_core else nullcontext():
            return _run(job)
    except Cancelled:
        return "The run was stopped."
    except Exception as error:
        if is_expected(error):
            return describe(error)
        fault = WorkerFault.of(error)
    # Out here it has no context, which Dask would send along with the error's own text.
    raise fault


@lru_cache(maxsize=2)
def _load(path: Path) -> tuple[Recipe, str]:
    """A kept recipe is named after its content, so the path is a safe key."""
    recipe = Recipe.load(path)
    wanted, installed = recipe.versions["HistoLens"], installed_versions()["HistoLens"]
    if wanted != installed:
        raise HistoLensError(f"A worker has HistoLens {installed}, but this run uses {wanted}.")
    return recipe, recipe.treatment()


def _run(job: Job) -> StagedOutputs | OutputRecord:
    def progress(fraction: float, _: str) -> None:
        if not job.running_flag.exists():
            raise Cancelled
        if job.on_progress:
            job.on_progress(job.index, fraction)

    recipe, treatment = _load(job.recipe_path)
    content, earlier = fingerprint(job.path), job.earlier
    if recipe.detector and job.model:
        recipe = recipe.changed(detector=recipe.detector.model_copy(update={"model": job.model}))
    mark = job.tuned_seal and job.tuned_seal.on(content)
    tuned = recipe.tuned if recipe.tuned and recipe.tuned.content == mark else None
    typed = (tuned and tuned.pixel_size_um) or job.pixel_size_um
    own = [value.model_dump_json() for value in (tuned, job.shared_model) if value]
    corrections = Corrections.of(*job.member, content) if job.member else None
    own += [corrections.key] if corrections else []
    treatment = short_hash(treatment, str(typed), *own)
    unchanged = (earlier.content, earlier.treatment) == (content, treatment)
    if unchanged and len(earlier.untouched_outputs(job.out)) == len(earlier.outputs):
        return earlier

    endings: list[str] = []

    def output(ending: str) -> Path:
        endings.append(ending)
        return staged_path(job.stem, ending)

    progress(0, "")
    with open_image(job.path) as slide:
        slide.pixel_size_um = typed or slide.pixel_size_um or recipe.pixel_size_um
        settings = tuned.stains if tuned else recipe.stains
        preview = Thumbnail(slide)
        work = TaskInput(
            slide, settings, job.shared_model, recipe, preview, output, progress, corrections
        )
        findings, picture = RUN[job.task](work)
    outputs = {ending: fingerprint(staged_path(job.stem, ending)) for ending in endings}
    findings = _completed(findings, preview)
    findings = findings.model_copy(update={"warnings": (*slide.notes, *findings.warnings)})
    update = {"content": content, "treatment": treatment, "outputs": outputs, "findings": findings}
    return StagedOutputs(earlier.model_copy(update=update), picture_uri(picture))


def _completed(findings: ImageFacts, preview: Thumbnail) -> ImageFacts:
    figures = {name: round(value, 5) for name, value in findings.figures.items()}
    before = preview.tissue_colour(preview.original)
    return findings.model_copy(update={"figures": figures, "before": before})
