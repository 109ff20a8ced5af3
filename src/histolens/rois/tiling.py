"""Detection over any area, one tile at a time, in memory that does not grow with the slide."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from histolens.common.progress import Progress, stage
from histolens.rois.attention.bottom_up import BottomUp
from histolens.rois.attention.itti import CONSPICUITIES
from histolens.rois.decision import Decider, decision_halo
from histolens.rois.detection import Analysis, Detection
from histolens.rois.detection_settings import DetectionSettings
from histolens.rois.detector_input import MAX_WHOLE_CELLS, DetectorInput, sample_tiles
from histolens.rois.map_grids import CELL, coarsened, regrid_planes
from histolens.rois.maps import Maps
from histolens.slides import Window
from histolens.slides.slide import MAX_FIELD_PIXELS
from histolens.tissue import map_tissue

TILE = 640
"""In cells. Larger tiles waste less on their margins, and take more memory."""
MAX_OVERVIEW_CELLS = 1280**2

OnPartial: TypeAlias = Callable[[Window, np.ndarray], None]
"""Called with each finished part of the labels of a large area."""
LearnedMap: TypeAlias = Callable[[BottomUp, Maps, Progress], np.ndarray]
"""The probabilities of the classes over the window of some bottom-up maps."""

_WIDEST_HALO, _LEARNED_HALO = 192, 48
_ATTENTION_HALO = 8
"""How far around a cell the networks read the bottom-up maps."""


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

    @property
    def cells(self) -> Window:
        """The area, on the grid of the maps."""
        return self.area.at(self.detector_input.cells.downsample).clipped(self.detector_input.cells)

    @property
    def is_large(self) -> bool:
        """Whether only an overview of the maps can be kept."""
        return self.cells.size > MAX_WHOLE_CELLS

    def sampled(self) -> list["Tiling"]:
        """This tiling or, if it is large, a few small ones spread over the tissue."""
        if not self.is_large:
            return [self]
        tiles = sample_tiles(self.detector_input.slide, self.cells.downsample)[:4]
        return [replace(self, area=tile.at(1.0).clipped(self.area)) for tile in tiles]

    def analyze(self, progress: Progress, halo: int = _WIDEST_HALO) -> Analysis:
        """The maps of the area, and of `halo` cells around it."""
        area = self.cells if self.is_large else self._padded(self.cells, halo)
        if area.size <= TILE**2:
            return self._analysis(self._maps(area, progress))
        maps = self._blank(area)
        for tile, step in self._tiles(area, progress):
            maps.paste(self._maps(tile, step))
        return self._analysis(maps)

    def detect(
        self, settings: DetectionSettings, progress: Progress, on_partial: OnPartial | None
    ) -> Detection:
        """The ROIs in full detail, however large the area is."""
        halo = decision_halo(settings)
        if not self.is_large:
            return self.analyze(progress, halo).decide(settings)
        overview, window = self._blank(self.cells), self._mask_window()
        labels = np.zeros(window.shape, np.uint8)
        for tile, step in self._tiles(self.cells, progress):
            maps = self._maps(self._padded(tile, halo), step, tile)
            decision = Decider(maps, self.bottom_up.means, self.classes).decide(settings)
            part = tile.at(window.downsample).clipped(window)
            labels[part.slices_in(window)] = found = decision.labels(part)
            overview.paste(maps.cropped(tile))
            if on_partial:
                on_partial(part, found)
        return replace(self._analysis(overview).decide(settings), labels=labels, window=window)

    def _maps(self, cells: Window, progress: Progress, core: Window | None = None) -> Maps:
        progress(0, "Detecting ROIs")
        if not self.learned:
            return self.bottom_up.maps(cells)
        maps = self.bottom_up.maps(self._padded(cells, _ATTENTION_HALO))
        # Far from the `core` that is decided, cells only shape regions, which follow intensity.
        near = core.padded(_LEARNED_HALO).clipped(cells) if core else cells
        near = self._padded(near, _ATTENTION_HALO)
        learned = self.learned(self.bottom_up, maps.cropped(near), progress)
        return maps.cropped(cells).with_learned(regrid_planes(learned, near, cells))

    def _tiles(self, area: Window, progress: Progress) -> Iterator[tuple[Window, Progress]]:
        """The part of each tile that is near tissue, and its share of the progress."""
        tiles = self._near_tissue(area) if self.is_large else list(area.tiles(TILE))
        for done, tile in enumerate(tiles):
            yield tile, stage(progress, done / len(tiles), (done + 1) / len(tiles))

    def _near_tissue(self, area: Window) -> list[Window]:
        pieces = map_tissue(self.detector_input.slide).tiles(area, TILE // 8)
        bounds: dict[tuple[int, int], list[Window]] = {}
        for piece in pieces:
            near = piece.padded(2).clipped(area)
            for part in near.tiles(TILE) if near.size else ():
                bounds.setdefault((part.top // TILE, part.left // TILE), []).append(part)
        return [
            Window(
                min(part.top for part in parts),
                min(part.left for part in parts),
                max(part.bottom for part in parts),
                max(part.right for part in parts),
                area.downsample,
            )
            for _, parts in sorted(bounds.items())
        ]

    def _padded(self, cells: Window, halo: int) -> Window:
        return cells.padded(halo).clipped(self.detector_input.cells)

    def _blank(self, area: Window) -> Maps:
        names = [*CONSPICUITIES, "itti", "entropy"]
        window = coarsened(area, MAX_OVERVIEW_CELLS) if self.is_large else area
        return Maps.blank(window, names, len(self.classes) if self.learned else 0)

    def _mask_window(self) -> Window:
        return (
            self.area
            if self.detector_input.slide.is_field
            else coarsened(self.cells, MAX_FIELD_PIXELS)
        )

    def _analysis(self, maps: Maps) -> Analysis:
        cell = CELL * round(maps.window.downsample / self.cells.downsample)
        return Analysis(
            Decider(maps, self.bottom_up.means, self.classes, cell),
            self.cells.at(maps.window.downsample),
            self._mask_window(),
            self.detector_input.slide.shape,
            self.identity,
            self.warnings,
        )
