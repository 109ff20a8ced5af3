"""The reviewed areas of a project as image and mask tiles, for training in another program."""

import json
import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np

from histolens.annotations.labels.annotation import Annotation
from histolens.annotations.labels.classes import NOT_ROI
from histolens.annotations.project.entries import Entry
from histolens.annotations.project.project_view import ProjectView
from histolens.annotations.study.each_image import for_each_image
from histolens.common.errors import HistoLensError, cause_of
from histolens.common.files import PathLike, patiently
from histolens.common.progress import Progress, no_progress, stage
from histolens.common.tables import write_csv
from histolens.common.threads import thread_map
from histolens.common.wording import counted, listed
from histolens.exports.export_parameters import TILE_PIXEL_SIZE, TILE_SIDE, USUAL_TILE_SIDE
from histolens.slides import Slide, Window
from histolens.slides.geometry import cells_under
from histolens.slides.pixels import WHITE
from histolens.slides.reduction_parameters import REDUCED_DESCRIPTION
from histolens.slides.writers.encoders import encode_png

IGNORE = 255
MAX_TILES = 1_000_000
FORMAT, FORMAT_VERSION = "HistoLens training tiles", 1
COLUMNS = ("file", "patient", "source", "x", "y", "downsample", "pixel_size_um", "known_px")

_SAME_SIZE = 0.001
"""Pixel sizes this close differ only by rounding, and are not worth a resampling."""
_MOST_ENLARGEMENT = 4
_LEFT_OUT = "Left out"


@dataclass(frozen=True)
class SavedTiles:
    """How many tiles were written, and what their user should know."""

    count: int
    images: int
    notes: tuple[str, ...]
    failed: int
    """Images that could not be read."""

    @property
    def tally(self) -> str:
        """Such as "120 tiles from 3 images"."""
        return f"{counted(self.count, 'tile')} from {counted(self.images, 'image')}"


def write_tiles(
    folder: PathLike,
    project: ProjectView | PathLike,
    *,
    pixel_size_um: float | None = None,
    side: int = USUAL_TILE_SIDE.default,
    file_names: bool = False,
    progress: Progress = no_progress,
) -> SavedTiles:
    """Write what is saved as ground truth into a new or empty `folder`, as PNG tiles.

    Tiles are `side` pixels square, and their pixels are `pixel_size_um` wide, or by default as
    each image's. In a mask, 0 is reviewed and of no class, k is the k-th class, and 255 is not
    known. `index.csv` has each tile's patient, and with `file_names` the name of its image.

    >>> import histolens as hl
    >>> from histolens.slides.phantom import he_phantom
    >>> phantom = he_phantom((192, 256))
    >>> hl.write_image("field.png", hl.open_image(phantom.image, pixel_size_um=0.5))
    >>> hl.write_annotations("field_mask.png", phantom.roi)
    >>> notes = hl.Project.create("study").import_masks(".")
    >>> hl.write_tiles("tiles", "study", pixel_size_um=1.0, side=64).count
    4
    """
    project = project if isinstance(project, ProjectView) else ProjectView.open(project)
    target = Path(folder).resolve()
    if TILE_SIDE.check(side) != int(side):
        raise HistoLensError(f"The side of a tile is a whole number of pixels, not {side}.")
    if pixel_size_um is not None:
        TILE_PIXEL_SIZE.check(pixel_size_um)
    if target.exists() and (not target.is_dir() or any(target.iterdir())):
        raise HistoLensError(f"{target} is not an empty folder, and tiles must not be mixed.")
    export = _TileExport(project.consensus(), int(side), pixel_size_um, file_names)
    sources = export.plan(stage(progress, 0, 0.1))
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(
            prefix=".", suffix=".partial", dir=target.parent, ignore_cleanup_errors=True
        ) as hidden:
            saved = export.write(Path(hidden) / "tiles", sources, stage(progress, 0.1, 1))
            with suppress(FileNotFoundError):
                target.rmdir()
            patiently(lambda: (Path(hidden) / "tiles").rename(target))
    except OSError as error:
        raise HistoLensError(f"Could not write {target}: {cause_of(error)}.") from error
    return saved


@dataclass(frozen=True)
class _ReviewedImage:
    entry: Entry
    labels: Annotation
    downsample: float
    side: int

    @property
    def areas(self) -> list[Window]:
        return self.labels.snapshot.finished_windows

    @property
    def count(self) -> int:
        return sum(Window.whole(self._cells(a).shape, self.side).size for a in self.areas)

    def tiles(self) -> Iterator[tuple[int, Window]]:
        """The number of an area and a tile of it. They start at its corner, to waste little."""
        for number, cells in enumerate(map(self._cells, self.areas)):
            for top in range(cells.top, cells.bottom, self.side):
                for left in range(cells.left, cells.right, self.side):
                    tile = Window(top, left, top + self.side, left + self.side, self.downsample)
                    yield number, tile

    def read(self, slide: Slide, number: int, tile: Window) -> tuple[np.ndarray, np.ndarray]:
        """The RGB pixels and the mask. Where areas overlap, only the first labels a pixel."""
        labels, areas = self.labels, self.areas
        complete = [
            area.window
            for area in labels.snapshot.areas
            if area.is_finished and not labels.classes.unknown(area.classes)
        ]
        truth = labels.truth(slide, tile)
        own = self._inside(areas[number : number + 1], tile) & ~self._inside(areas[:number], tile)
        # Where a class was added after the review, "none of the classes" may be that class.
        known = truth.known & own & (truth.roi | self._inside(complete, tile))
        rgb = np.where(self._inside(areas, tile)[..., None], slide.read(tile), np.uint8(WHITE))
        return rgb, np.where(known, truth.labels, np.uint8(IGNORE))

    def _cells(self, area: Window) -> Window:
        return area.at(self.downsample).clipped(Window.whole(self.labels.image_shape))

    def _inside(self, areas: Sequence[Window], tile: Window) -> np.ndarray:
        """Which cells have their centres on the image and in any of `areas`."""
        inside = np.zeros(tile.shape, bool)
        rows, columns = cells_under(tile, self.labels.downsample)
        for area in areas:
            down = slice(*np.searchsorted(rows, [area.top, area.bottom]))
            inside[down, slice(*np.searchsorted(columns, [area.left, area.right]))] = True
        pixels = zip(cells_under(tile, 1), self.labels.image_shape, strict=True)
        return inside & np.outer(*(places < size for places, size in pixels))


class _TileExport:
    def __init__(
        self, project: ProjectView, side: int, pixel_size_um: float | None, file_names: bool
    ) -> None:
        self._project, self._classes = project, project.classes
        self._side, self._pixel_size_um, self._file_names = side, pixel_size_um, file_names
        self._remarks: dict[str, list[str]] = {}
        self._failures: list[str] = []

    def plan(self, progress: Progress) -> list[_ReviewedImage]:
        sources, sizes = [], set()

        def take(entry: Entry, _: Progress) -> None:
            labels = self._project.annotation(entry)
            if labels is None or not labels.snapshot.finished_windows:
                self._remark(f"{_LEFT_OUT}, since nothing is saved as ground truth", entry)
                return
            with self._project.open_image(entry) as slide:
                if downsample := self._downsample(entry, slide):
                    sources.append(_ReviewedImage(entry, labels, downsample, self._side))
                    self._classes = self._classes.including(labels.classes)[0]
                    size = slide.pixel_size_um
                    sizes.add(f"{size:.2g} µm" if size else "unknown")

        failures = for_each_image(self._project.entries, take, "Reading the labels", progress)
        self._failures = [f"{_LEFT_OUT}: {failure}" for failure in failures]
        if not sources:
            raise HistoLensError(" ".join(["There are no reviewed areas to export.", *self._notes]))
        if (count := sum(source.count for source in sources)) > MAX_TILES:
            raise HistoLensError(
                f"That would be {count:,} tiles, over the limit of {MAX_TILES:,}. "
                "Choose larger tiles or a larger pixel size."
            )
        if len(sizes) > 1 and not self._pixel_size_um:
            text = "The tiles differ in scale, until you choose a pixel size"
            self._remarks[text] = sorted(sizes)
        return sources

    def write(self, folder: Path, sources: list[_ReviewedImage], progress: Progress) -> SavedTiles:
        for kind in ("images", "masks"):
            (folder / kind).mkdir(parents=True)
        rows: list[list[object]] = []
        total, images = sum(source.count for source in sources), 0
        for number, source in enumerate(sources, 1):
            source.labels.use_classes(self._classes)
            self._check(source)
            before = len(rows)
            for row in self._write_image(folder, f"image-{number:04d}", source):
                progress(len(rows) / total, f"Writing tiles: image {number:,} of {len(sources):,}")
                rows += [row] if row else []
            images += len(rows) > before
        if not rows:
            raise HistoLensError(
                " ".join(["No pixel of the reviewed areas is known.", *self._notes])
            )
        write_csv(folder / "index.csv", COLUMNS + ("source_file",) * self._file_names, rows)
        named = [(number, each.name, each.colour) for number, each in enumerate(self._classes, 1)]
        values = [(0, NOT_ROI, None), *named, (IGNORE, "ignore", None)]
        write_csv(folder / "classes.csv", ("value", "name", "colour"), values)
        about = {"format": FORMAT, "format_version": FORMAT_VERSION, "side": self._side}
        about |= {"pixel_size_um": self._pixel_size_um, "ignore": IGNORE}
        (folder / "tiles.json").write_text(json.dumps(about))
        return SavedTiles(len(rows), images, tuple(self._notes), len(self._failures))

    def _write_image(
        self, folder: Path, code: str, source: _ReviewedImage
    ) -> Iterator[list[object] | None]:
        entry, downsample = source.entry, source.downsample
        with self._project.open_image(entry) as slide:
            size = slide.pixel_size_um and slide.pixel_size_um * downsample
            comment = REDUCED_DESCRIPTION * slide.is_reduced

            def write(numbered: tuple[int, tuple[int, Window]]) -> list[object] | None:
                number, (area, tile) = numbered
                rgb, mask = source.read(slide, area, tile)
                if not (known := np.count_nonzero(mask != IGNORE)):
                    return None
                name = f"{code}_{number:05d}.png"
                (folder / "images" / name).write_bytes(encode_png(rgb, size, comment))
                (folder / "masks" / name).write_bytes(cv2.imencode(".png", mask)[1].data)
                place = tile.left * downsample, tile.top * downsample, downsample, size
                row: list[object] = [name, entry.group or code, code, *place, known]
                return row + [entry.name] * self._file_names

            yield from thread_map(write, list(enumerate(source.tiles(), 1)))

    def _downsample(self, entry: Entry, slide: Slide) -> float | None:
        wanted, own = self._pixel_size_um, slide.pixel_size_um
        if wanted and not own:
            self._remark(f"{_LEFT_OUT}, since their pixel size is unknown", entry)
            return None
        downsample = wanted / own if wanted and own else 1.0
        downsample = 1.0 if math.isclose(downsample, 1, rel_tol=_SAME_SIZE) else downsample
        if downsample * _MOST_ENLARGEMENT < 1:
            self._remark(f"{_LEFT_OUT}, since their pixels are much too large", entry)
            return None
        if downsample < 0.9:
            self._remark("Enlarged, so they have less detail than the pixel size implies", entry)
        if slide.is_reduced:
            self._remark("Reduced slides, so their tiles may be blurred", entry)
        return downsample

    def _check(self, source: _ReviewedImage) -> None:
        if not source.entry.group:
            self._remark("No patient is set, so each counts as its own", source.entry)
        if source.labels.unknown_classes():
            text = "Finished before a class was added, so their background is marked as not known"
            self._remark(text, source.entry)

    def _remark(self, text: str, entry: Entry) -> None:
        self._remarks.setdefault(text, []).append(entry.name)

    @property
    def _notes(self) -> list[str]:
        remarks = [f"{text}: {listed(names, 3)}." for text, names in self._remarks.items()]
        return remarks + self._failures
