"""The one answer to what is tissue, for fitting, normalization, detection and measurement."""

import math
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from histolens.slides import ImageLike, Slide, Window, open_image
from histolens.slides.geometry import resampled_mask
from histolens.slides.slide import OVERVIEW_SIDE
from histolens.tissue.artefacts import NOT_CLEAN, Artefacts, Kind, find_artefacts
from histolens.tissue.density import MIN_STAINED_DENSITY, optical_density, total_density
from histolens.tissue.ink_outlines import enclosed
from histolens.tissue.photographs import is_photograph
from histolens.tissue.unscanned import disc

MAX_GAP_UM = 200
"""A clear space in the tissue up to this width is fat or a lumen. A wider one is glass."""
NOT_A_SECTION = "This looks like a label or a photograph, not a tissue section."

_USUAL_PIXEL_UM = 0.5
_FIELD_CELLS = 1024
_FAINT_TINT = 0.022
"""Fat at low power is hardly darker than glass, but its channels differ by this density."""
_MEMBRANE_BREAK = 7
_SPECK_CELLS = 12
_LITTLE_MM2, _LITTLE_FRACTION = 0.05, 0.02
"""Tissue is little if it is below both: a small tile may be full, and a slide nearly empty."""


@dataclass(frozen=True, eq=False)
class TissueMap:
    """Glass, tissue, ink, folds and unscanned areas. Each pixel is exactly one of them.

    The arrays have the size of a field. For a whole slide they are on the grid of `window`.
    """

    window: Window
    pixel_size_um: float | None
    artefacts: Artefacts
    cells: Window
    """The grid on which tissue is told from glass."""
    section: np.ndarray
    """Boolean, over `cells`: not glass."""
    is_photograph: bool
    """A slide label or an everyday picture, in which nothing is tissue."""

    @cached_property
    def labels(self) -> np.ndarray:
        """The `Kind` of each pixel, as uint8."""
        return self.labels_in(self.window)

    @property
    def tissue(self) -> np.ndarray:
        """Boolean: tissue that can be judged, with its fat and lumina."""
        return self.labels == Kind.TISSUE

    @property
    def glass(self) -> np.ndarray:
        """Boolean: around and between the sections."""
        return self.labels == Kind.GLASS

    @property
    def ink(self) -> np.ndarray:
        """Boolean: pen on the slide, over tissue or not."""
        return self.labels == Kind.INK

    @property
    def folds(self) -> np.ndarray:
        """Boolean: where the section lies double."""
        return self.labels == Kind.FOLD

    @property
    def unscanned(self) -> np.ndarray:
        """Boolean: margins, black fill and the surround of an eyepiece."""
        return self.labels == Kind.UNSCANNED

    @cached_property
    def area_px(self) -> int:
        """The area of `tissue`, in full-resolution pixels."""
        return round(np.count_nonzero(self.tissue) * self.window.downsample**2)

    @property
    def area_mm2(self) -> float | None:
        """The area of `tissue`, or None if the pixel size is unknown."""
        return self.area_px * (self.pixel_size_um / 1000) ** 2 if self.pixel_size_um else None

    @property
    def likely_area_mm2(self) -> float:
        """`area_mm2`, taking an unknown pixel size to be that of 20×."""
        return self.area_px * ((self.pixel_size_um or _USUAL_PIXEL_UM) / 1000) ** 2

    @property
    def is_little(self) -> bool:
        """Whether there is so little tissue that it may be dust."""
        share = self.area_px / self.window.at(1).size
        return self.likely_area_mm2 < _LITTLE_MM2 and share < _LITTLE_FRACTION

    def labels_in(self, window: Window) -> np.ndarray:
        """`labels` on any other grid."""
        labels = resampled_mask(self.section, self.cells, window).view(np.uint8)
        for kind in (Kind.FOLD, Kind.INK, Kind.UNSCANNED):
            if (covered := self.artefacts.covered(window, [kind])) is not None:
                labels[covered] = kind
        return labels

    def inside_ink(self) -> np.ndarray:
        """Boolean: the tissue that pen outlines enclose. They may be dotted or have small gaps."""
        inside = self.artefacts.resampled(enclosed(self.artefacts.kinds == Kind.INK), self.window)
        return inside & self.tissue

    def tiles(self, area: Window, side: int) -> list[Window]:
        """The tiles of `area`, of `side` cells each, that hold any of the section."""
        tiles = area.tiles(side)
        return [tile for tile in tiles if self.section[tile.at(self.cells.downsample).slices].any()]


def map_tissue(image: ImageLike) -> TissueMap:
    """Tell tissue from glass, ink, folds and unscanned areas. An open slide is mapped only once.

    `image` is an RGB(A) array (rows, columns, 3 or 4), a path or a `Slide`.

    >>> import numpy as np
    >>> from histolens.slides.phantom import he_phantom
    >>> phantom = he_phantom((384, 512))
    >>> found = map_tissue(open_image(phantom.image, pixel_size_um=0.5))
    >>> found.tissue.shape, round(found.area_mm2, 3), bool(found.ink.any())
    ((384, 512), 0.044, False)
    """
    return open_image(image).derived(_map)


def _map(slide: Slide) -> TissueMap:
    artefacts = find_artefacts(slide)
    cells = slide.overview(OVERVIEW_SIDE)
    if slide.is_field:
        cells = slide.window(max(slide.overview(_FIELD_CELLS).downsample, 2))
    rgb = artefacts.evenly_lit(slide.read(cells), cells)
    hidden = artefacts.covered(cells, NOT_CLEAN)
    unscanned = artefacts.covered(cells, [Kind.UNSCANNED])
    if unscanned is None:
        unscanned = np.zeros(cells.shape, bool)
    density = optical_density(rgb, artefacts.white)
    red, green, blue = cv2.split(cv2.blur(density, (3, 3)))
    tint = cv2.max(cv2.max(red, green), blue) - cv2.min(cv2.min(red, green), blue)
    stained = (total_density(density) > MIN_STAINED_DENSITY) | (tint > _FAINT_TINT)
    # No lamp is magenta, so a field without glass is not taken for glass.
    lamp = np.log10(artefacts.white)
    stained |= green - (red + blue) / 2 + float((lamp[0] + lamp[2]) / 2 - lamp[1]) > _FAINT_TINT
    if hidden is not None:
        stained &= ~hidden
    photograph = is_photograph(density, stained, ~unscanned)
    widest = MAX_GAP_UM / (slide.pixel_size_um or _USUAL_PIXEL_UM) / cells.downsample
    section = _with_gaps(stained & (not photograph), unscanned, widest)
    window = slide.window() if slide.is_field else cells
    return TissueMap(window, slide.pixel_size_um, artefacts, cells, section, photograph)


def _with_gaps(stained: np.ndarray, unscanned: np.ndarray, widest: float) -> np.ndarray:
    """`stained` without specks of dust, and with the clear spaces that it holds.

    A space that the edge of the picture cuts counts if the cut is short, as through one fat cell.
    """
    _, pieces, boxes, _ = cv2.connectedComponentsWithStats(stained.view(np.uint8))
    sizes = boxes[:, cv2.CC_STAT_AREA]
    kept = (sizes >= min(_SPECK_CELLS, stained.size)).take(pieces) & stained
    closed = cv2.morphologyEx(kept.view(np.uint8), cv2.MORPH_CLOSE, disc(_MEMBRANE_BREAK))
    # A pale counterstain shows nuclei alone, and the tissue is where they are scattered.
    reach = widest / 6
    is_nucleus = (sizes >= _SPECK_CELLS) & (sizes < reach**2)
    if np.count_nonzero(is_nucleus) > 20 and sizes[is_nucleus].sum() > 0.2 * np.count_nonzero(kept):
        near = cv2.distanceTransform((~kept).view(np.uint8), cv2.DIST_L2, 3) < reach
        closed |= cv2.distanceTransform(near.view(np.uint8), cv2.DIST_L2, 3) > reach
    beyond = np.pad(unscanned, 1, constant_values=1)
    edge = cv2.dilate(beyond.view(np.uint8), None).view(bool)[1:-1, 1:-1]
    clear = ((closed == 0) & ~unscanned).view(np.uint8)
    count, spaces = cv2.connectedComponents(clear, connectivity=4)
    is_glass = np.bincount(spaces[edge], minlength=count) > min(widest, 0.45 * min(stained.shape))
    is_glass[spaces[cv2.distanceTransform(clear, cv2.DIST_L2, 3) > math.ceil(widest / 2)]] = True
    return (closed > 0) | (~is_glass.take(spaces) & clear.view(bool) & kept.any())
