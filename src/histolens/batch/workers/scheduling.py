"""Jobs on all cores, or on a cluster, with only as many under way as memory allows."""

from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_SECONDS_BETWEEN_TICKS = 0.1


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
