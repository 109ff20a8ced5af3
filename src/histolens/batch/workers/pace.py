"""How far a run has come, and how long it still needs."""

import time
from collections.abc import Callable, Sequence

_SECONDS_BEFORE_GUESSING = 1.0
_LEAST_WEIGHT = 50_000


class Pace:
    """Progress and time left. Files count by their size in bytes, and skipped ones take no time."""

    def __init__(self, sizes: Sequence[int], clock: Callable[[], float] = time.monotonic) -> None:
        self._weights = [max(size, _LEAST_WEIGHT) for size in sizes]
        self._total = sum(self._weights)
        self._clock = clock
        self._started = clock()
        self._count = self._worked = self._skipped = 0

    def finish(self, index: int, *, skipped: bool) -> None:
        """Count the file at `index` as done."""
        self._count += 1
        if skipped:
            self._skipped += self._weights[index]
        else:
            self._worked += self._weights[index]

    def report(self, under_way: dict[int, float]) -> tuple[float, str]:
        """The fraction done and a sentence, given how far each running file has come."""
        worked = self._worked + sum(self._weights[i] * part for i, part in under_way.items())
        left = max(self._total - self._skipped - worked, 0)
        message = f"{self._count:,} of {len(self._weights):,} done"
        elapsed = self._clock() - self._started
        if worked and left and elapsed > _SECONDS_BEFORE_GUESSING:
            message += f", about {_in_words(elapsed * left / worked)} left"
        return 1 - left / self._total, message


def _in_words(seconds: float) -> str:
    if seconds < 90:
        return f"{max(round(seconds), 1)} s"
    if seconds < 90 * 60:
        return f"{round(seconds / 60)} min"
    return f"{seconds / 3600:.1f} h"
