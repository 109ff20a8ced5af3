"""The detector as one more reader. It sees nobody's strokes."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace

from histolens import rois
from histolens.annotations.labels.annotation import Annotation
from histolens.annotations.labels.label_files import encode, load_labels
from histolens.annotations.labels.snapshot import Area
from histolens.annotations.project.entries import Entry
from histolens.annotations.project.project_view import ProjectView
from histolens.annotations.study.proposing import blank_labels
from histolens.annotations.study.result_cache import cache_folder, cache_key
from histolens.common.errors import HistoLensError
from histolens.common.files import write_bytes
from histolens.common.progress import Progress, stage
from histolens.slides import Window


def detector_reading(
    project: ProjectView,
    entry: Entry,
    detector: "rois.Detector",
    areas: Iterable[Window],
    progress: Progress,
) -> Annotation:
    """What it finds in a field, or in some `areas` of a slide, as finished labels. It is cached."""
    windows = [Window.whole(entry.shape)] if entry.is_field else list(areas)
    key = cache_key(
        detector.identity, entry.fingerprint, entry.pixel_size_um, project.classes, windows
    )
    folder = cache_folder("detector as reader")
    path = folder / f"{entry.id} {key}.json"
    with suppress(HistoLensError):
        return load_labels(path)
    with project.open_image(entry) as slide:
        labels = blank_labels(slide, detector, project.classes)
        for done, window in enumerate(windows):
            part = stage(progress, done / len(windows), (done + 1) / len(windows))
            labels.propose(detector.detect(slide, window.at(1), part), detector.identity)
            labels.review(window)
    labels.finish()
    sought = labels.classes.parts(labels.classes.matching(detector.classes)[1:].tolist())
    areas_read = frozenset(Area(a.window, a.stamp, sought) for a in labels.snapshot.areas)
    labels.snapshot = replace(labels.snapshot, areas=areas_read)
    with suppress(HistoLensError, OSError):
        folder.mkdir(parents=True, exist_ok=True)
        for old in folder.glob(f"{entry.id} *.json"):
            old.unlink()
        write_bytes(path, encode(labels), durable=False)
    return labels
