"""How many jobs are under way at once: as many as the cores and the memory allow."""

import math
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from histolens.batch.workers.processes import ProcessPool, WorkerDiedError
from histolens.common.errors import HistoLensError
from histolens.common.threads import core_count
from histolens.slides import image_shape
from histolens.slides.slide import MAX_FIELD_PIXELS

Item = TypeVar("Item")
Result = TypeVar("Result")

_SECONDS_BETWEEN_TICKS = 0.1
_IDLE_WORKER_GB = 0.12
_JOB_GB = 0.04
_BYTES_PER_PIXEL = 18


def plan_workers(jobs: int, memory_gb: float) -> tuple[int, float]:
    """How many worker processes to start, and the gigabytes that this leaves for their images."""
    workers = max(min(core_count(), jobs, int(memory_gb / 2 / _IDLE_WORKER_GB)), 1)
    return workers, memory_gb - workers * _IDLE_WORKER_GB


def gigabytes(pool: ProcessPool, paths: Sequence[Path], tick: Callable[[], None]) -> list[float]:
    """The most memory that any task needs for each image. Infinite for a slide, which runs alone.

    Even a header can crash a decoder, so the workers read them.
    """
    if pool.workers == 1:
        return [math.inf] * len(paths)
    return [cost or _JOB_GB for cost in map_surviving(pool, _gigabytes, paths, tick)]


def map_surviving(
    pool: ProcessPool,
    function: Callable[[Item], Result],
    items: Sequence[Item],
    tick: Callable[[], None],
) -> list[Result | None]:
    """`function` of each item, from the workers. None for an item that crashed its worker."""
    results: dict[Item, Result] = {}
    free = ((item, 0) for item in items)
    for item, future in run_bounded(
        pool, function, free, tick, slots=lambda: 2 * pool.workers, budget=0
    ):
        with suppress(WorkerDiedError):
            results[item] = future.result()
    return [results.get(item) for item in items]


def result_of(future: Future[Result], tick: Callable[[], None]) -> Result:
    """Wait for a result. `tick` is called several times a second, and may raise to stop."""
    while not wait([future], _SECONDS_BETWEEN_TICKS).done:
        tick()
    return future.result()


def _gigabytes(path: Path) -> float:
    try:
        pixels = math.prod(image_shape(path))
    except HistoLensError:
        pixels = 0  # It will fail at once, and be reported then.
    return math.inf if pixels > MAX_FIELD_PIXELS else _JOB_GB + pixels * _BYTES_PER_PIXEL / 1e9


def run_bounded(
    executor: Executor,
    function: Callable[[Item], Result],
    items: Iterable[tuple[Item, float]],
    tick: Callable[[], None],
    *,
    slots: Callable[[], int],
    budget: float,
) -> Generator[tuple[Item, Future[Result]], None, None]:
    """Yield each item with its future as it finishes. `items` pairs each with its cost.

    At most `slots()` items, costing at most `budget` together, are submitted at any time; one
    that costs more runs alone. `tick` is called several times a second, and may raise to stop.
    """
    running: dict[Future[Result], tuple[Item, float]] = {}

    def finished() -> Iterator[tuple[Item, Future[Result]]]:
        tick()
        for future in wait(running, _SECONDS_BETWEEN_TICKS, FIRST_COMPLETED).done:
            yield running.pop(future)[0], future

    def spent() -> float:
        return sum(cost for _, cost in running.values())

    try:
        for item, cost in items:
            while running and (len(running) >= slots() or spent() + cost > budget):
                yield from finished()
            running[executor.submit(function, item)] = item, cost
        while running:
            yield from finished()
    finally:
        for future in running:
            future.cancel()


def evenly(items: Sequence[Item], most: int) -> list[Item]:
    """At most `most` of the items, spread evenly and the same on every run."""
    count = min(len(items), most)
    return [items[index * len(items) // count] for index in range(count)]
