"""Detection over any area, one tile at a time, in memory that does not grow with the slide."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeAlias

import numpy as np

from histolens.common.errors import HistoLensError
from histolens.common.progress import Progress, stage
from histolens.rois.attention.bottom_up import BottomUp
from histolens.rois.attention.itti import CONSPICUITIES
from histolens.rois.covering import covering, touching
from histolens.rois.decision import Decider, decision_halo
from histolens.rois.detection import Analysis, Detection
from histolens.rois.detection_settings import DetectionSettings
from histolens.rois.detector_input import MAX_WHOLE_CELLS, DetectorInput, sample_tiles
from histolens.rois.map_grids import CELL, coarsened, even_parts, regrid_planes
from histolens.rois.maps import Maps
from histolens.slides import Slide, Window
from histolens.slides.slide import MAX_FIELD_PIXELS
from histolens.tissue import Kind, map_tissue

TILE = 640
"""In cells. Larger tiles waste less on their margins, and take more memory."""
MAX_OVERVIEW_CELLS = 1280**2
LEARNED_HALO = 48
"""How far around a cell the learned map bears on its decision."""
BOTTOM_UP_MAPS = (*CONSPICUITIES, "itti", "entropy")

OnPartial: TypeAlias = Callable[[Window, np.ndarray], None]
"""Called with each finished part of the labels of a large area."""
LearnedMap: TypeAlias = Callable[[BottomUp, Maps, Progress], np.ndarray]
"""The probabilities of the classes over the window of some bottom-up maps."""

_WIDEST_HALO = 192
_FIRST_SIDE = 192
_TILE_STEP, _TILE_MARGIN = 16, 64
"""In cells: where tiles may be cut, and about how much around a tile is computed with it."""
_ATTENTION_HALO = 8
"""How far around a cell the networks read the bottom-up maps."""


def area_of(slide: Slide, window: Window | None) -> Window:
    """The full-resolution part of `slide` that lies in `window`, or an error if there is none."""
    area = (window or slide.window()).at(1.0).clipped(slide.window())
    if not area.size:
        raise HistoLensError(f"That area lies outside {slide.name}.")
    return area


@dataclass(frozen=True)
class Tiling:
    """A detector fitted to one image, which works through an area tile by tile."""

    bottom_up: BottomUp
    learned: LearnedMap | None
    area: Window
    """At full resolution."""
    identity: str
    classes: tuple[str, ...]
    warnings: tuple[str, ...]

    @property
    def detector_input(self) -> DetectorInput:
        """The image at the detector's scale."""
        return self.bottom_up.detector_input

    @cached_property
    def cells(self) -> Window:
        """The area, on the grid of the maps."""
        return self.area.at(self.detector_input.cells.downsample).clipped(self.detector_input.cells)

    @property
    def is_large(self) -> bool:
        """Whether only an overview of the maps can be kept."""
        return self.cells.size > MAX_WHOLE_CELLS

    @property
    def mask_window(self) -> Window:
        """The area, on the grid of its labels."""
        is_field = self.detector_input.slide.is_field
        return self.area if is_field else coarsened(self.cells, MAX_FIELD_PIXELS)

    def within(self, window: Window | None) -> "Tiling":
        """The same for the part of the image in `window`, or for all of it."""
        return replace(self, area=area_of(self.detector_input.slide, window))

    def sampled(self) -> list["Tiling"]:
        """This tiling or, if it is large, a few small ones spread over the tissue."""
        if not self.is_large:
            return [self]
        tiles = sample_tiles(self.detector_input.slide, self.cells.downsample)[:4]
        return [replace(self, area=tile.at(1.0).clipped(self.area)) for tile in tiles]

    def analyze(self, progress: Progress, halo: int = _WIDEST_HALO) -> Analysis:
        """The maps of the area, and of `halo` cells around it."""
        area = self.cells if self.is_large else self.padded(self.cells, halo)
        if area.size <= TILE**2:
            return self.analysis(self.decider(self.maps(area, progress)))
        maps = self._blank(area, len(self.classes) if self.learned else 0)
        for tile, step in _with_progress(self._tiles(area), progress):
            maps.paste(self.maps(tile, step))
        return self.analysis(self.decider(maps))

    def detect(
        self, settings: DetectionSettings, progress: Progress, on_partial: OnPartial | None
    ) -> Detection:
        """The ROIs in full detail, however large the area is."""
        halo = decision_halo(settings)
        if not self.is_large:
            return self.analyze(progress, halo).decide(settings)

        def decider_of(tile: Window, step: Progress) -> Decider:
            return self.decider(self.maps(self.padded(tile, halo), step, tile))

        return self.by_tiles(decider_of, settings, progress, on_partial)

    def by_tiles(
        self,
        decider_of: Callable[[Window, Progress], Decider],
        settings: DetectionSettings,
        progress: Progress,
        on_partial: OnPartial | None,
        view: Window | None = None,
    ) -> Detection:
        """The ROIs of a large area, from a decider for each tile. Those in `view` come first."""
        tiles = self._tiles(self.cells) or [next(self.cells.tiles(1))]
        if view:
            middle = view.at(self.cells.downsample)
            tiles.sort(key=lambda tile: _distance(tile, middle))
            tiles = list(dict.fromkeys([*self.parts_in(view), *tiles]))
        overview, window = None, self.mask_window
        labels = np.zeros(window.shape, np.uint8)
        for tile, step in _with_progress(tiles, progress):
            step(0, "Detecting ROIs")
            decider = decider_of(tile, step)
            part = tile.at(window.downsample).clipped(window)
            labels[part.slices_in(window)] = found = decider.decide(settings).labels(part)
            if on_partial:
                on_partial(part, found)
            learned = decider.maps.probabilities
            overview = overview or self._blank(self.cells, 0 if learned is None else len(learned))
            overview.paste(decider.maps.cropped(tile))
        assert overview is not None
        cell = CELL * round(overview.window.downsample / self.cells.downsample)
        small = Decider(overview, decider.means, decider.classes, cell, decider.is_corrected)
        return replace(self.analysis(small).decide(settings), labels=labels, window=window)

    def parts_in(self, view: Window) -> list[Window]:
        """The cells of `view`, in parts. The first is small, so that something shows at once.

        ROIs are likeliest among nuclei, which absorb red, so the darkest parts come first.
        """
        seen = view.at(self.cells.downsample).clipped(self.cells)
        if seen.size <= _FIRST_SIDE**2:
            return [seen] if seen.size else []
        slide = self.detector_input.slide
        tissue = map_tissue(slide)
        grid = seen.at(tissue.cells.downsample).clipped(tissue.cells)
        darkness = ~slide.read(grid)[..., 0] * (tissue.labels_in(grid) == Kind.TISSUE)

        def paleness(part: Window) -> float:
            return -darkness[part.at(grid.downsample).clipped(grid).slices_in(grid)].mean()

        parts = [part for tile in self._tiles(self.cells) if (part := tile.clipped(seen)).size]
        pieces = (piece for part in parts for piece in even_parts(part, _FIRST_SIDE))
        return sorted(pieces, key=paleness)[:1] + sorted(parts, key=paleness)

    def maps(self, cells: Window, progress: Progress, core: Window | None = None) -> Maps:
        """The maps in `cells`. The learned one is exact only near `core`, if that is given."""
        progress(0, "Detecting ROIs")
        if not self.learned:
            return self.bottom_up.maps(cells)
        maps = self.bottom_up.maps(self.padded(cells, _ATTENTION_HALO))
        # Far from the `core` that is decided, cells only shape regions, which follow intensity.
        near = core.padded(LEARNED_HALO).clipped(cells) if core else cells
        near = self.padded(near, _ATTENTION_HALO)
        learned = self.learned(self.bottom_up, maps.cropped(near), progress)
        return maps.cropped(cells).with_learned(regrid_planes(learned, near, cells))

    def padded(self, cells: Window, halo: int) -> Window:
        """`cells` and those around them, as far as the image reaches."""
        return cells.padded(halo).clipped(self.detector_input.cells)

    def decider(self, maps: Maps) -> Decider:
        """What applies settings to maps of this image, in full detail or as an overview."""
        cell = CELL * round(maps.window.downsample / self.cells.downsample)
        return Decider(maps, self.bottom_up.means, self.classes, cell)

    def analysis(self, decider: Decider) -> Analysis:
        """That of the area, from a decider whose maps cover it."""
        return Analysis(
            decider,
            self.cells.at(decider.maps.window.downsample),
            self.mask_window,
            self.detector_input.slide.shape,
            self.identity,
            self.warnings,
        )

    def _tiles(self, area: Window) -> list[Window]:
        """In a large area, only the part of each tile that is near tissue."""
        if not self.is_large:
            return list(area.tiles(TILE))
        slide, steps = self.detector_input.slide, area.at(area.downsample * _TILE_STEP)
        is_used = touching(slide, steps)
        parts = covering(is_used, steps, _TILE_MARGIN // _TILE_STEP, TILE // _TILE_STEP)
        return [part.at(area.downsample).clipped(area) for part in parts]

    def _blank(self, area: Window, classes: int) -> Maps:
        window = coarsened(area, MAX_OVERVIEW_CELLS) if self.is_large else area
        return Maps.blank(window, list(BOTTOM_UP_MAPS), classes)


def _with_progress(tiles: list[Window], progress: Progress) -> Iterator[tuple[Window, Progress]]:
    for done, tile in enumerate(tiles):
        yield tile, stage(progress, done / len(tiles), (done + 1) / len(tiles))


def _distance(first: Window, second: Window) -> float:
    """Between their middles."""
    down = first.top + first.bottom - second.top - second.bottom
    return math.hypot(down, first.left + first.right - second.left - second.right) / 2
