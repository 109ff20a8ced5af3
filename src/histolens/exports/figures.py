"""A figure for a paper or a talk, drawn from the image's own pixels and not from the screen."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from histolens.annotations.exchange.outlines import Outlines
from histolens.annotations.exchange.roi_grid import Rois
from histolens.annotations.labels.annotation import Annotation
from histolens.common.errors import HistoLensError
from histolens.common.files import PathLike, write_bytes
from histolens.common.progress import Progress, no_progress, stage
from histolens.exports.export_parameters import DPI, FIGURE_SUFFIXES, PANELS, WIDTH
from histolens.exports.figure_drawing import FigureContent, encode_figure, missing_letters
from histolens.exports.figure_layout import MM_PER_INCH, FigureLayout, scale_bar_for
from histolens.exports.figure_panels import PanelSources, class_outlines, window_for
from histolens.exports.imported_rois import labels_from
from histolens.rois import Detection, Detector
from histolens.rois.tiling import area_of
from histolens.slides import ImageLike, Slide, Window, open_image
from histolens.slides.writers.reduction import check_rois_fit
from histolens.slides.writers.writing import check_not_original
from histolens.stains import StainModel

_PAGE_MM = 250
_DISPUTED = "What the readers still dispute is not outlined."
_REDUCED = "From a reduced slide."


@dataclass(frozen=True)
class SavedFigure:
    """The size of a figure, and what its author should know."""

    shape: tuple[int, int]
    """Rows and columns."""
    dpi: float
    notes: tuple[str, ...]

    @property
    def size(self) -> str:
        """One sentence with its size in print and in pixels."""
        rows, columns = self.shape
        height, width = (side / self.dpi * MM_PER_INCH for side in self.shape)
        return f"{width:.0f} × {height:.0f} mm at {self.dpi:g} dpi ({columns:,} × {rows:,} pixels)."


def write_figure(
    path: PathLike,
    image: ImageLike,
    rois: Any = None,
    *,
    window: Window | None = None,
    panels: Sequence[str] = ("original",),
    width_mm: float = WIDTH.default,
    dpi: float | None = None,
    classes: Sequence[str] | None = None,
    tint: bool = False,
    legend: bool = True,
    scale_bar: bool = True,
    stains: StainModel | None = None,
    reference: Any = None,
    strength: float = 1.0,
    saliency: Detection | Detector | None = None,
    progress: Progress = no_progress,
) -> SavedFigure:
    """Write `window` (default: all) of an image as a PNG, TIFF or PDF that is `width_mm` wide.

    `rois` are outlined on the first panel: a `Detection`, an `Annotation`, `Outlines`, or a
    (rows, columns) mask in which k is `classes[k - 1]`. `panels` are any of "original", "stains",
    "normalized" and "saliency". `stains` is fitted if it is not given, and `reference` and
    `strength` are as in `normalize`.
    `saliency` is by default that of `rois`, or else of the built-in detector.
    Without `dpi`, it is from 300 to 1200, as needed to hold each pixel. The scale bar counts
    pixels if their size is unknown.

    >>> import histolens as hl
    >>> from histolens.slides.phantom import he_phantom
    >>> phantom = he_phantom((192, 256))
    >>> image = hl.open_image(phantom.image, pixel_size_um=0.5)
    >>> hl.write_figure("figure.png", image, phantom.roi, width_mm=85).size
    '85 × 69 mm at 300 dpi (1,004 × 819 pixels).'
    """
    target, slide = Path(path), open_image(image)
    if target.suffix.lower() not in FIGURE_SUFFIXES:
        raise HistoLensError(f"Cannot save {target.name}: end its name in .png, .tif or .pdf.")
    check_not_original(target, slide)
    area = area_of(slide, window)
    kinds = list(dict.fromkeys([panels] if isinstance(panels, str) else panels))
    if not kinds or set(kinds) - set(PANELS):
        raise HistoLensError(f"Choose one or more panels from {', '.join(PANELS)}.")
    WIDTH.check(width_mm)
    dpi = None if dpi is None else DPI.check(dpi)
    grid = _checked_rois(rois, classes, slide)

    progress(0, "Drawing the figure")
    saliency = saliency or (rois if isinstance(rois, Detection) else None)
    notes = [_DISPUTED] if isinstance(rois, Annotation) and rois.has_disputes else []
    sources = PanelSources(slide, area, stains, reference, strength, saliency, notes)
    chosen = list(sources.panels(kinds))
    layout = FigureLayout.of(area, len(chosen), width_mm, dpi)
    shown, share = window_for(area, layout.panel_shape), 0.8 / len(chosen)
    pictures = [
        (title, picture(shown, stage(progress, done * share, (done + 1) * share)))
        for done, (title, picture) in enumerate(chosen)
    ]
    outlines = list(class_outlines(grid, shown)) if grid else []
    bar = scale_bar_for(area.shape[1], slide.pixel_size_um) if scale_bar else None
    remark = _REDUCED * slide.is_reduced
    content = FigureContent(
        layout, shown, pictures, outlines, tint, legend, "saliency" in kinds, bar, remark
    )
    progress(0.8, "Saving the figure")
    encoded, shape = encode_figure(content, target.suffix.lower())
    progress(1, "Saving the figure")
    write_bytes(target, encoded)
    return SavedFigure(shape, layout.dpi, tuple(dict.fromkeys(_notes(slide, content) + notes)))


def _checked_rois(rois: Any, classes: Sequence[str] | None, slide: Slide) -> Rois | None:
    if isinstance(rois, Outlines):
        rois = labels_from(rois.on(slide), slide)
    grid = None if rois is None else Rois.of(rois, classes)
    if grid:
        check_rois_fit(grid.shape, slide)
    return grid


def _notes(slide: Slide, content: FigureContent) -> list[str]:
    layout, notes = content.layout, []
    if content.scale_bar and not slide.pixel_size_um:
        notes.append("The pixel size is unknown, so the scale bar counts pixels. Give it for µm.")
    if layout.downsample > 1:
        notes.append(f"The area is shown at {100 / layout.downsample:.2g}% of its resolution.")
    if layout.shape[0] > layout.pixels(_PAGE_MM) and layout.width_mm < _PAGE_MM:
        notes.append("It is taller than a page.")
    if content.legend and (lost := missing_letters("".join(o.name for o in content.outlines))):
        notes.append(f"No installed font has “{lost}”, so the legend shows question marks.")
    return notes
