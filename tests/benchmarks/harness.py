"""Timing and tables for the benchmarks."""

import statistics
import time

from histolens.tissue.ink_network import recent_outputs


def median_times(*jobs, repeats=7):
    """The median wall time of each job in seconds. They take turns, so they share any noise."""
    for job in jobs:
        job()
    times = [[] for _ in jobs]
    for _ in range(repeats):
        for job, taken in zip(jobs, times, strict=True):
            recent_outputs.cache_clear()  # Or the same image would be quicker the second time.
            start = time.perf_counter()
            job()
            taken.append(time.perf_counter() - start)
    return [statistics.median(taken) for taken in times]


def duration(seconds):
    return f"{seconds:.2f} s" if seconds >= 1 else f"{seconds * 1000:.3g} ms"


def verdict(met):
    return "met" if met else "**not met**"


def table(title, header, rows):
    """A Markdown section."""
    lines = [header, ["---"] * len(header), *rows]
    return f"## {title}\n\n" + "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def cpu_time(job, *arguments, **options):
    """The CPU seconds that a job takes, and its result."""
    recent_outputs.cache_clear()
    start = time.process_time()
    result = job(*arguments, **options)
    return time.process_time() - start, result
