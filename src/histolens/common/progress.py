"""Progress reports and cancellation, through one plain callback."""

import threading
from collections.abc import Callable
from functools import partial
from typing import TypeAlias

Progress: TypeAlias = Callable[[float, str], None]
"""Called with the fraction done and what is being done. It raises `Cancelled` to stop the work."""


def no_progress(fraction: float, message: str) -> None:
    """Ignore progress."""


def stage(progress: Progress, start: float, end: float) -> Progress:
    """The callback for one stage of a job, which covers `start` to `end` of the whole."""
    return lambda fraction, message: progress(start + fraction * (end - start), message)


def side_by_side(progress: Progress, count: int) -> list[Progress]:
    """The callbacks for equal parts of a job, which may run on several threads at once."""
    fractions, lock = [0.0] * count, threading.Lock()

    def report(part: int, fraction: float, message: str) -> None:
        with lock:
            fractions[part] = max(fractions[part], fraction)
            progress(sum(fractions) / count, message)

    return [partial(report, part) for part in range(count)]
