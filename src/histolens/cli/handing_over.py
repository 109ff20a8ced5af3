"""`figure`, `reduce` and `tiles`: files for other people."""

import sys
from argparse import Namespace
from collections.abc import Iterable
from pathlib import Path

from histolens import annotations, exports, rois
from histolens.annotations import Annotation
from histolens.annotations.exchange.annotation_files import MASK_SUFFIXES
from histolens.annotations.exchange.mask_files import check_mask_size
from histolens.cli.cohorts import check_out_folder, load_detector
from histolens.cli.terminal import shown_progress
from histolens.common.errors import HistoLensError
from histolens.common.progress import Progress, stage
from histolens.common.wording import counted, listed
from histolens.exports.imported_rois import labels_from
from histolens.slides import Slide, Window, fingerprint, open_image, write_image
from histolens.slides.reduction_parameters import reduced_path
from histolens.slides.writers.reduction import size_report


def figure(options: Namespace) -> int:
    """Write one figure of an image."""
    with shown_progress() as progress:
        slide, labels, detector = _inputs(options, stage(progress, 0, 0.1))
        window, found = None, None
        if options.area:
            x, y, width, height = options.area
            window = Window(y, x, y + height, x + width)
        if labels is None and (options.detect or options.detector or options.roi is not None):
            found = detector.detect(slide, window, stage(progress, 0.1, 0.5))
        if options.roi is not None:
            frames = exports.rois_by_size(labels or found)
            if not 0 < options.roi <= len(frames):
                count = counted(len(frames), "ROI")
                raise HistoLensError(f"There is no ROI {options.roi}: {slide.name} has {count}.")
            window = frames[options.roi - 1]
        saved = exports.write_figure(
            options.out,
            slide,
            labels or found,
            window=window,
            panels=options.panels,
            width_mm=options.width_mm,
            dpi=options.dpi,
            tint=options.tint,
            legend=options.legend,
            scale_bar=options.scale_bar,
            reference=options.reference,
            saliency=found if found and found.analysis.exact else detector,
            progress=stage(progress, 0.5, 1),
        )
    _warn([*slide.notes, *(found.warnings if found else ()), *saved.notes])
    print(f"Saved {options.out}: {saved.size}")
    return 0


def reduce(options: Namespace) -> int:
    """Write a reduced slide, under a name that says so."""
    if options.out.suffix.lower() not in (".tif", ".tiff"):
        raise HistoLensError(f"Cannot save {options.out.name}: end its name in .tif.")
    path = reduced_path(options.out)
    with shown_progress() as progress:
        slide, labels, detector = _inputs(options, stage(progress, 0, 0.1))
        found = None if labels else detector.detect(slide, progress=stage(progress, 0.1, 0.5))
        saving = stage(progress, 0.5, 1)
        write_image(path, slide, keep=labels or found, margin_um=options.margin_um, progress=saving)
    _warn(slide.notes)
    if found:
        _warn([*found.warnings, "The ROIs are a detector's proposal. Look before you send it."])
    print(f"Saved {path}: {size_report(path, slide)}")
    return 0


def tiles(options: Namespace) -> int:
    """Write a project's reviewed areas as tiles, and return 1 if any image could not be read."""
    check_out_folder(options.out)
    with shown_progress() as progress:
        saved = exports.write_tiles(
            options.out,
            options.folder,
            pixel_size_um=options.pixel_size_um,
            side=options.side,
            file_names=options.file_names,
            progress=progress,
        )
    _warn(saved.notes)
    print(f"Saved {saved.tally} in {options.out}.")
    return 1 if saved.failed else 0


def _inputs(
    options: Namespace, progress: Progress
) -> tuple[Slide, Annotation | None, rois.Detector]:
    """The image, the labels that `--rois` gives it, and the detector."""
    slide, labels = open_image(options.image), None
    detector = load_detector(options.detector) if options.detector else None
    if options.rois and options.rois.is_dir():
        project = annotations.Project.open(options.rois).consensus()
        entry = project.find(fingerprint(options.image))
        if entry is None or (labels := project.annotation(entry)) is None:
            raise HistoLensError(f"{options.rois} has no labels for {slide.name}.")
        slide = open_image(slide, pixel_size_um=entry.pixel_size_um)
        detector = detector or project.detector()
    elif options.rois:
        labels = _imported(options.rois, slide, progress)
    slide = open_image(slide, pixel_size_um=options.pixel_size_um)
    return slide, labels, detector or rois.Detector.builtin()


def _imported(path: Path, slide: Slide, progress: Progress) -> Annotation:
    outlines = annotations.read_annotations(path, progress)
    if outlines.shape and path.suffix.lower() in MASK_SUFFIXES:
        check_mask_size(path, outlines.shape, slide.shape)
    outlines = outlines.on(slide)
    others = [name for name in outlines.classes if name not in outlines.roi_classes]
    _warn([*outlines.notes, *[f"Not taken as ROIs: {listed(others)}."] * bool(others)])
    return labels_from(outlines, slide, progress)


def _warn(notes: Iterable[str]) -> None:
    for note in dict.fromkeys(notes):
        print(note, file=sys.stderr)
