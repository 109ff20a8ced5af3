"""A run: find the inputs, work through them, and report."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from pathlib import Path

from histolens.batch.batch_parameters import DEFAULT_MEMORY_GB, MEMORY, Task
from histolens.batch.image_job import Job, StagedOutputs, run_job
from histolens.batch.inputs import BatchInput, find_inputs
from histolens.batch.outputs.folder import OutputFolder, keep_recipe
from histolens.batch.outputs.record import OutputRecord
from histolens.batch.planning import plan_outputs
from histolens.batch.recipe import Recipe
from histolens.batch.reports.batch_report import write_reports
from histolens.batch.sharing import fit_shared
from histolens.batch.summary import Outcome, Summary
from histolens.batch.workers import cluster, processes
from histolens.batch.workers.pace import Pace
from histolens.batch.workers.scheduling import gigabytes, plan_workers, run_bounded
from histolens.common.errors import HistoLensError, describe
from histolens.common.files import PathLike, delete_file
from histolens.common.progress import Progress, no_progress, stage
from histolens.common.threads import core_count
from histolens.stains import StainModel

_LARGE_GB = 0.5
"""A job that needs more is worth spreading over all cores by itself."""
_NOT_REACHED = "Not done: the run was stopped first. Run it again to go on."


def run_batch(
    task: Task,
    inputs: Iterable[PathLike],
    out: PathLike,
    recipe: Recipe | None = None,
    *,
    groups: PathLike | None = None,
    memory_gb: float = DEFAULT_MEMORY_GB,
    scheduler: str | None = None,
    progress: Progress = no_progress,
) -> Summary:
    """Separate, normalize or detect in files, folders and projects, and write reports to `out`.

    A bad file fails alone, and finished outputs are not made again. `groups` is a table of patient
    or slide groups, for a shared fit. `memory_gb` bounds, in gigabytes, how many images are worked
    on at once on this machine. `scheduler` is the address of a Dask cluster to use instead. A run
    that is cancelled keeps and reports what it finished. Returns an outcome for each input.

    >>> import histolens as hl
    >>> from histolens.slides.phantom import he_phantom
    >>> hl.write_image("field.png", he_phantom((192, 256)).image)
    >>> summary = run_batch("separate", ["field.png"], "out", Recipe(densities=False))
    >>> summary.outcomes[0].outputs, summary.table.name
    (['field_hematoxylin.png', 'field_eosin.png'], 'report.csv')
    """
    given = recipe or Recipe()
    recipe, out = given.for_task(task), Path(out).resolve()
    MEMORY.check(memory_gb)
    progress(0, "Finding the images")
    with ExitStack() as stack:
        if scheduler is None:
            stack.enter_context(processes.standby())
        found = find_inputs(inputs, out, task, groups)
        notes = [*found.notes, *given.notes()]
        remote = None if scheduler is None else stack.enter_context(cluster.connect(scheduler))
        fitting = 0 if recipe.share_fit == "none" else 0.1
        shared = fit_shared(
            found.sources, recipe.share_fit, recipe.stains, stage(progress, 0, fitting), memory_gb
        )
        folder = stack.enter_context(OutputFolder.open(out, task))
        run = _Run(task, found.sources, folder, recipe, keep_recipe(recipe, out), shared)
        try:
            if remote:
                run.on_cluster(*remote, stage(progress, fitting, 1))
            else:
                run.here(memory_gb, stage(progress, fitting, 1))
        finally:
            pairs = zip(run.outcomes, found.sources, strict=True)
            run.outcomes = [replace(outcome, patient=source.group) for outcome, source in pairs]
            table, page = write_reports(task, recipe, run.outcomes, notes, folder, run.recipe_path)
    return Summary(run.outcomes, notes, table, page)


@dataclass
class _Run:
    task: Task
    sources: list[BatchInput]
    folder: OutputFolder
    recipe: Recipe
    recipe_path: Path
    shared: dict[Path, StainModel]
    outcomes: list[Outcome] = field(init=False)
    under_way: dict[int, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.outcomes = [Outcome(source.name, problem=_NOT_REACHED) for source in self.sources]
        self._entries = plan_outputs(self.task, self.sources, self.folder)
        self._sizes = [source.size for source in self.sources]
        self._model = self.recipe.detector.model if self.recipe.detector else None
        self._running_flag = self.folder.staging / "running"
        self._running_flag.touch()

    def here(self, memory_gb: float, progress: Progress) -> None:
        # Each worker would load its own copy of a pretrained model, which uses all cores anyway.
        workers, budget = plan_workers(1 if self._model else len(self.sources), memory_gb)

        def costed(costs: list[float]) -> Iterator[tuple[Job, float]]:
            for index, cost in enumerate(costs):
                fills_cores = workers == core_count() and cost * workers <= budget
                yield self._job(index, fills_cores and cost < _LARGE_GB, processes.report), cost

        with processes.ProcessPool(workers, self.under_way.__setitem__) as pool:
            paths = [source.path for source in self.sources]
            costs = gigabytes(pool, paths, lambda: progress(0, "Looking at the images"))
            self._work(pool, costed(costs), lambda: 2 * workers, budget, progress)

    def on_cluster(
        self, executor: Executor, threads: Callable[[], int], progress: Progress
    ) -> None:
        def report(fraction: float, message: str) -> None:
            progress(fraction, message if threads() else f"{message}. Waiting for a worker")

        jobs = ((self._job(index, True, None), 0) for index in range(len(self.sources)))
        self._work(executor, jobs, lambda: 2 * threads() + 1, 0, report)

    def _job(
        self, index: int, one_core: bool, on_progress: Callable[[int, float], None] | None
    ) -> Job:
        source = self.sources[index]
        return Job(
            index=index,
            task=self.task,
            path=source.path,
            pixel_size_um=source.pixel_size_um,
            member=source.member if self.task == "detect" else None,
            out=self.folder.path,
            recipe_path=self.recipe_path,
            earlier=self._entries[index],
            stem=self.folder.staging / str(index),
            running_flag=self._running_flag,
            shared_model=self.shared.get(source.path),
            tuned_seal=self.recipe.tuned_seal(),
            model=self._model,
            one_core=one_core,
            on_progress=on_progress,
        )

    def _work(
        self,
        executor: Executor,
        jobs: Iterable[tuple[Job, float]],
        slots: Callable[[], int],
        budget: float,
        progress: Progress,
    ) -> None:
        pace = Pace(self._sizes)

        def tick() -> None:
            progress(*pace.report(self.under_way.copy()))

        finishing = run_bounded(executor, run_job, jobs, tick, slots=slots, budget=budget)
        try:
            with closing(finishing):
                for job, future in finishing:
                    outcome = self.outcomes[job.index] = self._outcome(job, future)
                    self.under_way.pop(job.index, None)
                    pace.finish(job.index, skipped=outcome.skipped)
        finally:
            delete_file(self._running_flag)
        tick()

    def _outcome(self, job: Job, future: Future[StagedOutputs | OutputRecord | str]) -> Outcome:
        name = self.sources[job.index].name
        if future.cancelled():
            raise HistoLensError("The cluster dropped the work. Run it again to go on.")
        try:
            result = future.result()
            if isinstance(result, StagedOutputs):
                return Outcome(name, self.folder.place(result.entry, job.stem, result.picture))
        except Exception as error:
            result = describe(error)
        if isinstance(result, OutputRecord):
            return Outcome(name, job.earlier, skipped=True)
        self.folder.discard(job.stem)
        return Outcome(name, problem=result)
