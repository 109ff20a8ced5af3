"""Working through the images of a project, so that one that fails does not stop the others."""

from collections.abc import Callable, Sequence

from histolens.annotations.project.entries import Entry
from histolens.common.errors import HistoLensError, describe
from histolens.common.progress import Progress


def for_each_image(
    entries: Sequence[Entry],
    work: Callable[[Entry, Progress], object],
    doing: str,
    progress: Progress,
) -> list[str]:
    """Do `work` on each image, and return a line for each failure."""
    failures = []
    for done, entry in enumerate(entries):

        def report(fraction: float, _: str, done: int = done) -> None:
            message = f"{doing}: image {done + 1:,} of {len(entries):,}"
            progress((done + fraction) / len(entries), message)

        report(0, "")
        try:
            work(entry, report)
        except (HistoLensError, OSError) as error:
            problem = describe(error)
            failures.append(problem if entry.name in problem else f"{entry.name}: {problem}")
    return failures
