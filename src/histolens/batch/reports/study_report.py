"""A study's results as files: two CSV tables, a workbook, and a page with overlays."""

from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np

from histolens.annotations.measure.image_results import ImageResult
from histolens.annotations.measure.results import Results, Row
from histolens.annotations.project.entries import Entry
from histolens.annotations.project.project_view import ProjectView
from histolens.batch.reports.methods import study_methods
from histolens.common.errors import HistoLensError, cause_of
from histolens.common.files import PathLike, write_bytes
from histolens.common.pages import picture_uri, render_page
from histolens.common.progress import Progress, no_progress
from histolens.common.tables import write_csv, write_workbook
from histolens.common.threads import thread_map
from histolens.rois import Detector

FILES = ("images.csv", "patients.csv", "results.xlsx", "results.html")
MOST_OVERLAYS = 600
_TINT = 0.35


def write_results(
    project: ProjectView, results: Results, out: PathLike, progress: Progress = no_progress
) -> Path:
    """Write images.csv, patients.csv, results.xlsx and results.html in `out`. Returns the page.

    `results` is what `measure_project` gave for `project`. Files of these names are replaced.

    >>> import histolens as hl
    >>> project = hl.Project.create("study")
    >>> write_results(project, hl.measure_project(project), "out").name
    'results.html'
    """
    folder = Path(out)
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise HistoLensError(f"Could not create {folder}: {cause_of(error)}.") from error
    methods = study_methods(results, _detector(project)).split("\n")
    # The slow part comes first, so that a cancelled export leaves no mix of old and new files.
    page = _page(project, results, methods, progress)
    images = results.image_columns, [list(row.values()) for row in results.images]
    patients = results.patient_columns, [list(row.values()) for row in results.patients]
    about = [[line] for line in (results.tally, *results.notes, *methods) if line]
    sheets = {"Patients": patients, "Images": images, "Methods": ((results.name,), about)}
    images_path, patients_path, workbook_path, page_path = (folder / name for name in FILES)
    write_workbook(workbook_path, sheets)
    write_csv(images_path, *images)
    write_csv(patients_path, *patients)
    write_bytes(page_path, page.encode(errors="replace"), durable=False)
    return page_path


def _detector(project: ProjectView) -> Detector | None:
    with suppress(HistoLensError):
        return project.detector()
    return None


def _page(project: ProjectView, results: Results, methods: list[str], progress: Progress) -> str:
    colours = np.zeros((256, 3), np.uint8)
    for kind in results.classes:
        colours[kind.id] = list(bytes.fromhex(kind.colour[1:7]))
    shown = results.measured[:MOST_OVERLAYS]
    pictures: list[str] = []
    for picture in thread_map(lambda each: _overlay(project, *each, colours), shown):
        progress(len(pictures) / len(shown), "Drawing the overlays")
        pictures.append(picture)
    pictures += [""] * (len(results.measured) - len(shown))
    count = len(results.kinds)
    by_patient: dict[str | None, list[tuple[list[Row], str]]] = {}
    for rows, picture in zip(_grouped(results.images, count), pictures, strict=True):
        by_patient.setdefault(rows[0]["patient"] or None, []).append((rows, picture))
    return render_page(
        "histolens.batch.reports",
        "results.html",
        results=results,
        patients=_grouped(results.patients, count),
        images=by_patient,
        class_count=count - bool(results.cells),
        most_overlays=MOST_OVERLAYS,
        methods=methods,
    )


def _grouped(rows: list[Row], count: int) -> list[list[Row]]:
    return [rows[start : start + count] for start in range(0, len(rows), count)]


def _overlay(project: ProjectView, entry: Entry, result: ImageResult, colours: np.ndarray) -> str:
    """The image with its classes tinted and outlined, and pale where it is not counted."""
    if not result.overview:
        return ""
    ids, tissue = result.counted()
    try:
        with project.open_image(entry) as slide:
            picture = cv2.resize(slide.thumbnail(max(ids.shape)), ids.shape[::-1])
    except HistoLensError:
        return ""
    is_edge = cv2.morphologyEx(ids, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)) > 0
    tint = np.where(is_edge, 1, _TINT)[..., None] * (ids > 0)[..., None]
    picture = (picture * (1 - tint) + colours[ids] * tint).astype(np.uint8)
    return picture_uri(np.where(tissue[..., None], picture, picture // 4 + 165))
