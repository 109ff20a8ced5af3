"""Find or take the nuclei of a field or a slide, tile by tile, and measure them."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import cv2
import numpy as np

from histolens.cells.counted_area import CountedArea, window_of
from histolens.cells.counted_cells import Cells, checked_threshold
from histolens.cells.nuclear_scale import USUAL_DIAMETER_UM, estimate_pixel_size
from histolens.cells.nuclei import Nuclei, indices_in
from histolens.cells.nucleus_colours import measured, under_white, with_colours
from histolens.cells.nucleus_network import NETWORK_PIXEL_UM, nucleus_maps, split_nuclei
from histolens.cells.nucleus_shapes import nuclei_of_labels, nuclei_of_polygons
from histolens.common.errors import HistoLensError
from histolens.common.progress import Progress, no_progress, stage
from histolens.common.threads import thread_map
from histolens.rois.covering import covering, touched
from histolens.slides import ImageLike, Slide, Window, open_image
from histolens.stains import StainSet, StainSettings, likely_staining
from histolens.stains.stain_parameters import AUTOMATIC
from histolens.tissue import map_tissue
from histolens.tissue.artefacts import NOT_CLEAN, find_artefacts
from histolens.tissue.tissue_map import NOT_A_SECTION

MAX_PIXEL_UM = 2.1
MAX_NUCLEUS_UM = 100
TILE = 512
_HALO, _STEP = 48, 16
"""All are multiples of the network's stride, so every tile meets it on the same grid."""
_LABELS_TILE, _LABELS_HALO = 2048, 256
_GAP_UM = 100


def detect_cells(
    image: ImageLike,
    stains: StainSet | str = AUTOMATIC,
    *,
    within: Any = None,
    nuclei: Any = None,
    threshold: float | None = None,
    pixel_size_um: float | None = None,
    progress: Progress = no_progress,
) -> Cells:
    """Find the nuclei of a field or a slide. On an immunostain, call each positive or negative.

    `image` is an RGB(A) array (rows, columns, 3 or 4), a path or a `Slide`. `stains` is "H&E",
    "H-DAB", another standard set or a `StainSet`, and is recognised unless it is given.

    `within` limits the count to a `Window`, a `Detection` or a mask of the whole image. `nuclei`
    are scored instead of finding any: an integer array with a number for each, or shapely polygons
    such as `read_nuclei` gives. `threshold` is the mean optical density of the chromogen above
    which a nucleus is positive, and suits the image unless it is given. Without a pixel size in
    µm, the scale is estimated from the nuclei, and the result's `notes` say so.

    >>> from histolens.slides.phantom import he_phantom
    >>> cells = detect_cells(he_phantom((256, 320)).image, pixel_size_um=0.5)
    >>> cells.labels.shape, cells.centres.shape == (len(cells), 2), bool(cells.positive.any())
    ((256, 320), True, False)
    """
    slide = open_image(image, pixel_size_um=pixel_size_um)
    settings, threshold = StainSettings.of(stains=stains), checked_threshold(threshold)
    area = CountedArea.of(slide, within)
    progress(0, "Finding the tissue")
    if nuclei is None:
        size = slide.pixel_size_um or estimate_pixel_size(slide)
        found = _detected(slide, area, size, progress)
    else:
        found = _given(slide, nuclei, stage(progress, 0, 0.3))
        size = slide.pixel_size_um or USUAL_DIAMETER_UM / 2 / float(np.median(found.radii))
        _check_sizes(found, slide)
        if within is None and not _is_labels(nuclei):
            area = CountedArea.around(slide, found.centres, _GAP_UM / size)
        found = _measured(slide, found[area.holds(found.centres)], size, stage(progress, 0.3, 1))
    chosen = stains_of(slide, settings.stains)
    return Cells.of(slide, found, area, chosen, size, nuclei is not None).with_threshold(threshold)


def stains_of(slide: Slide, stains: StainSet | str) -> StainSet:
    """The stains that are asked for, or else those that the image shows."""
    settings = StainSettings.of(stains=stains)
    is_automatic = settings.stains == AUTOMATIC
    return settings.recognised(likely_staining(slide) if is_automatic else None).stain_set


def _detected(slide: Slide, area: CountedArea, size: float, progress: Progress) -> Nuclei:
    if size > MAX_PIXEL_UM:
        raise HistoLensError(
            f"{slide.name} has pixels of {size:.3g} µm, which is too coarse to tell nuclei apart. "
            "Counting needs 2 µm or finer, and is best at 20× or 40×."
        )
    tissue, whole = map_tissue(slide), slide.window(NETWORK_PIXEL_UM / size)
    if tissue.is_photograph:
        raise HistoLensError(NOT_A_SECTION)
    # Dust on the glass looks like small nuclei.
    on_section = cv2.dilate(tissue.section.view(np.uint8), None).view(bool)

    def find(tile: Window) -> Nuclei:
        padded = tile.padded(_HALO).clipped(whole)
        rgb = under_white(slide, padded)
        found = _centred_in(tile, nuclei_of_labels(split_nuclei(*nucleus_maps(rgb)), padded))
        kept = area.holds(found.centres) & on_section[indices_in(tissue.cells, found.centres)]
        if (hidden := find_artefacts(slide).covered(tile, NOT_CLEAN)) is not None:
            kept &= ~hidden[indices_in(tile, found.centres)]
        return with_colours(found[kept], rgb, padded)

    steps = whole.at(whole.downsample * _STEP)
    wanted = touched(on_section, tissue.cells, steps)
    if not area.mask.all():
        wanted &= touched(area.mask, area.window, steps)
    parts = covering(wanted, steps, math.ceil(_HALO / _STEP), TILE // _STEP)
    tiles = [part.at(whole.downsample).clipped(whole) for part in parts]
    return _of_tiles(find, tiles, progress, "Finding nuclei")


def _is_labels(nuclei: Any) -> bool:
    return getattr(nuclei, "dtype", np.dtype(object)).kind != "O"


def _given(slide: Slide, nuclei: Any, progress: Progress) -> Nuclei:
    found = _of_labels(slide, nuclei, progress) if _is_labels(nuclei) else _of_polygons(nuclei)
    found = found[found.within(slide.window())]
    if not len(found):
        raise HistoLensError(f"None of the given nuclei lies on {slide.name}.")
    return found


def _of_polygons(polygons: Any) -> Nuclei:
    import shapely

    shapes = np.asarray(polygons, object)
    if shapes.ndim != 1 or not shapely.is_geometry(shapes).all():
        raise HistoLensError("Nuclei must be an array of labels, or a list of shapely polygons.")
    return Nuclei.joined([nuclei_of_polygons(shapes)])


def _of_labels(slide: Slide, labels: Any, progress: Progress) -> Nuclei:
    grid = window_of(slide, labels, "The array of nuclei")
    if labels.dtype.kind not in "iu":
        raise HistoLensError(
            f"Each nucleus needs a whole number of its own, but the array holds {labels.dtype}."
        )

    def take(tile: Window) -> Nuclei:
        padded = tile.padded(_LABELS_HALO).clipped(grid)
        return _centred_in(tile, nuclei_of_labels(np.asarray(labels[padded.slices]), padded))

    return _of_tiles(take, list(grid.tiles(_LABELS_TILE)), progress, "Reading nuclei")


def _check_sizes(nuclei: Nuclei, slide: Slide) -> None:
    """Refuse regions, or a mask in which all nuclei have the same number."""
    widths = 2 * np.abs(nuclei.corners[:: len(nuclei) // 1000 + 1]).max((1, 2)).astype(float)
    if np.median(widths) * (slide.pixel_size_um or NETWORK_PIXEL_UM) > MAX_NUCLEUS_UM:
        raise HistoLensError(
            "These are too large to be nuclei. Each needs an outline or a number of its own."
        )


def _measured(slide: Slide, nuclei: Nuclei, size: float, progress: Progress) -> Nuclei:
    whole = slide.window(max(NETWORK_PIXEL_UM / size, 1))

    def measure(tile: Window) -> Nuclei:
        return measured(slide, nuclei[nuclei.within(tile)], whole.downsample)

    return _of_tiles(measure, list(whole.tiles(TILE)), progress, "Measuring nuclei")


def _centred_in(tile: Window, nuclei: Nuclei) -> Nuclei:
    ordered = Nuclei.joined([nuclei])
    return ordered[ordered.within(tile)]


def _of_tiles(
    work: Callable[[Window], Nuclei], tiles: Sequence[Window], progress: Progress, doing: str
) -> Nuclei:
    parts = []
    for part in thread_map(work, tiles) if len(tiles) > 1 else map(work, tiles):
        parts.append(part)
        progress(len(parts) / len(tiles), doing)
    return Nuclei.joined(parts)
