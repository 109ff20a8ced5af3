"""`Cells`: the nuclei of an image, each called positive or negative."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from histolens.cells.cell_parameters import HOT_SPOT_AREA, POSITIVE_THRESHOLD
from histolens.cells.cell_scores import CellScore
from histolens.cells.counted_area import CountedArea
from histolens.cells.hot_spots import HOT_SPOT_CELLS, HotSpot, density_map, find_hot_spot
from histolens.cells.nuclei import Nuclei
from histolens.cells.nucleus_colours import overview_densities
from histolens.cells.positivity import GRADES, Positivity, fit_positivity, is_immunostain
from histolens.common.errors import HistoLensError
from histolens.common.wording import counted
from histolens.slides import Slide, Window
from histolens.slides.geometry import resampled_mask
from histolens.stains import StainSet
from histolens.tissue import map_tissue
from histolens.tissue.artefacts import Kind

_COARSE_UM = 1.1
_DENSITY_SIGMA_UM = 40
_DENSITY_SIDE = 1024
_CLEARLY_STAINED = 0.2


@dataclass(frozen=True, eq=False)
class Cells:
    """Cells from the top of the image down. `len()` counts them."""

    slide: Slide
    nuclei: Nuclei
    area: CountedArea
    stains: StainSet
    positivity: Positivity
    pixel_size_um: float
    """That at which the nuclei were found: the image's own, or an estimate if it had none."""
    is_imported: bool = False
    """Whether the nuclei were given, and not found by HistoLens."""
    fixed_threshold: float | None = None
    calls: dict[int, bool] = field(default_factory=dict)
    """For the cells that were called by hand: whether they are positive."""
    by_hand: tuple[int, ...] = ()
    """The cells that were added or called by hand."""

    @classmethod
    def of(
        cls,
        slide: Slide,
        nuclei: Nuclei,
        area: CountedArea,
        stains: StainSet,
        pixel_size_um: float,
        is_imported: bool = False,
    ) -> "Cells":
        """Cells under the threshold that suits these nuclei."""
        positivity = fit_positivity(nuclei, stains)
        return cls(slide, nuclei, area, stains, positivity, pixel_size_um, is_imported)

    def __len__(self) -> int:
        return len(self.nuclei)

    def __repr__(self) -> str:
        share = f", {self.positive.mean():.1%} positive" if self.is_scored and len(self) else ""
        return f"<Cells: {counted(len(self), 'cell')}{share}>"

    @property
    def centres(self) -> np.ndarray:
        """(n, 2) rows and columns, at full resolution."""
        return self.nuclei.centres

    @cached_property
    def labels(self) -> np.ndarray:
        """For a field, int32 (rows, columns): 0, or k in the nucleus of `centres[k - 1]`."""
        if not self.slide.is_field:
            raise HistoLensError(f"{self.slide.name} is a whole slide, too large for one array.")
        return self.nuclei.labels(self.slide.window())

    @property
    def is_scored(self) -> bool:
        """Whether this is an immunostain. Otherwise cells are counted, and none is positive."""
        return is_immunostain(self.stains)

    @property
    def scale_um(self) -> float:
        """The best pixel size that is known."""
        return self.slide.pixel_size_um or self.pixel_size_um

    @property
    def is_stale(self) -> bool:
        """Whether the image has been given another pixel size since the nuclei were found."""
        return not (
            self.is_imported or math.isclose(self.scale_um, self.pixel_size_um, rel_tol=0.1)
        )

    @property
    def notes(self) -> tuple[str, ...]:
        """What the user should know about these cells."""
        if self.is_stale:
            return (f"These cells were found at {self.pixel_size_um:.2g} µm a pixel. Count again.",)
        notes = []
        if map_tissue(self.slide).is_little:
            notes.append("Little or no tissue was found, so any cells may be dust.")
        if self.is_scored and self._stains_more_than_nuclei:
            notes.append(
                f"Most of the {self.stains.names[1]} lies outside the nuclei. Only nuclei are "
                "scored, so these figures do not measure a cytoplasmic or membrane stain."
            )
        if self.pixel_size_um > _COARSE_UM and not self.is_imported:
            notes.append("The pixels are coarse, so small nuclei are missed. Count at 20× or 40×.")
        if not self.slide.pixel_size_um:
            notes.append(
                f"The pixel size is unknown, and was estimated from the nuclei as "
                f"{self.pixel_size_um:.2g} µm. Give the true one to get cells per mm²."
            )
        return tuple(notes)

    @property
    def _stains_more_than_nuclei(self) -> bool:
        window, densities = self.slide.derived(overview_densities)
        counted = resampled_mask(self.counted_tissue(), self.area.window, window)
        stained = self.positivity.amounts(densities[counted])[:, 1] > _CLEARLY_STAINED
        nuclear = np.pi * np.square(self.nuclei.radii[self.positive] / window.downsample).sum()
        return bool(stained.sum() > 3 * nuclear + 0.05 * len(stained))

    @cached_property
    def amounts(self) -> np.ndarray:
        """(n, 2): the mean optical density of hematoxylin, and of the second stain."""
        return self.positivity.amounts(self.nuclei.densities)

    @property
    def threshold(self) -> float:
        """The optical density of the chromogen above which a nucleus is positive."""
        return self.fixed_threshold or self.positivity.threshold

    @cached_property
    def positive(self) -> np.ndarray:
        """(n,) boolean."""
        positive = self.amounts[:, 1] > self.threshold
        positive[list(self.calls)] = list(self.calls.values())
        return positive & self.is_scored

    @cached_property
    def grades(self) -> np.ndarray:
        """(n,) uint8: 0 is negative, and 1 to 3 are weakly to strongly positive."""
        moderate, strong = (self.amounts[:, 1] > limit for limit in GRADES)
        return (1 + moderate.view(np.uint8) + strong) * self.positive

    def with_threshold(self, threshold: float | None) -> "Cells":
        """The same cells under another threshold. None is the one that suits the image."""
        changed = replace(self, fixed_threshold=checked_threshold(threshold))
        vars(changed)["amounts"] = self.amounts
        return changed

    def with_stains(self, stains: StainSet) -> "Cells":
        """The same nuclei, read as other stains."""
        return replace(self, stains=stains, positivity=fit_positivity(self.nuclei, stains))

    def updated(self, newer: "Cells") -> "Cells":
        """`newer` where it was counted, and these cells elsewhere if the two are comparable."""
        if self.is_stale or self.is_imported or newer.is_imported:
            return newer
        nuclei = Nuclei.joined([self.nuclei[~newer.area.holds(self.centres)], newer.nuclei])
        area = CountedArea(newer.area.window, self.area.mask | newer.area.mask)
        return Cells.of(newer.slide, nuclei, area, newer.stains, newer.pixel_size_um)

    def counted_tissue(self) -> np.ndarray:
        """Boolean, over `area.window`: the tissue in which cells were counted."""
        return self.area.mask & self.slide.derived(tissue_on_grid)

    def counted_share(self) -> float:
        """How much of the image's tissue that is, from 0 to 1."""
        tissue = np.count_nonzero(self.slide.derived(tissue_on_grid))
        return np.count_nonzero(self.counted_tissue()) / tissue if tissue else 1.0

    def score(self, chosen: np.ndarray | None = None, area_px: float | None = None) -> CellScore:
        """The figures of all cells, or of the `chosen` ones, which lie in `area_px` of tissue."""
        grades = self.grades if chosen is None else self.grades[chosen]
        if chosen is None and area_px is None:
            area_px = np.count_nonzero(self.counted_tissue()) * self.area.window.downsample**2
        size = self.slide.pixel_size_um
        area = float(area_px * (size / 1000) ** 2) if size and area_px is not None else None
        counts = np.bincount(grades, minlength=4) * self.is_scored
        return CellScore(len(grades), tuple(counts.tolist()), area)

    def hot_spot(
        self,
        count: int = HOT_SPOT_CELLS,
        *,
        area_mm2: float | None = None,
        chosen: np.ndarray | None = None,
    ) -> HotSpot | None:
        """The circle of `count` cells, or of `area_mm2`, with the highest share of positive ones.

        Without positive cells it is the most crowded circle, and without any cells it is None.
        `chosen` is a boolean for each cell, such as whether it is tumour.
        """
        if count < 1:
            raise HistoLensError(f"A hot spot needs at least one cell, not {count}.")
        radius = None
        if area_mm2 is not None:
            if not self.slide.pixel_size_um:
                raise HistoLensError(
                    "A hot spot in mm² needs the image's pixel size. Give that, or use 500 cells."
                )
            radius = math.sqrt(HOT_SPOT_AREA.check(area_mm2) / math.pi) * 1000 / self.scale_um
        among = slice(None) if chosen is None else chosen
        return find_hot_spot(self.centres[among], self.positive[among], count, radius)

    def density(self, chosen: np.ndarray | None = None) -> tuple[np.ndarray, Window]:
        """A smooth map of all or the `chosen` cells per mm², and the grid that it is on."""
        sigma = _DENSITY_SIGMA_UM / self.scale_um
        window = self.slide.window(max(sigma / 8, max(self.slide.shape) / _DENSITY_SIDE))
        centres = self.centres if chosen is None else self.centres[chosen]
        per_pixel = density_map(centres, window, sigma, self.slide.shape)
        return per_pixel * (1000 / self.scale_um) ** 2, window


def tissue_on_grid(slide: Slide) -> np.ndarray:
    """Boolean, over the grid of a `CountedArea`."""
    return map_tissue(slide).labels_in(CountedArea.grid(slide)) == Kind.TISSUE


def checked_threshold(threshold: float | None) -> float | None:
    """`threshold`, or an error that states its range."""
    return None if threshold is None else POSITIVE_THRESHOLD.check(threshold)
