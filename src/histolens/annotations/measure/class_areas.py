"""How much of one image's tissue each class takes, and how strongly it is stained."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
from pydantic import Field

from histolens.annotations.labels.annotation import Annotation
from histolens.annotations.labels.snapshot import covered
from histolens.annotations.labels.states import State
from histolens.common.progress import Progress, no_progress, stage
from histolens.common.stored import Frozen
from histolens.common.threads import thread_map
from histolens.slides import Slide, Window
from histolens.stains import fit_stains
from histolens.stains.stain_parameters import AUTOMATIC
from histolens.tissue import Kind, map_tissue

_IDS = 256
_TILE = 1024
_MOST_CELLS = 8192
"""A slide's areas are counted on a grid of at most this many cells a side."""
_PATCHES, _PATCH_SIDE, _PATCH_MAP_SIDE = 200, 64, 2048


class ClassArea(Frozen):
    """One class in one image. Areas are in full-resolution pixels."""

    area_px: int = 0
    """On tissue."""
    outside_tissue_px: int = 0
    """On glass, ink, folds or unscanned areas."""
    stain_means: dict[str, float] = Field(default_factory=dict)
    """The mean optical density of each stain over `area_px`."""


class TissueAreas(Frozen):
    """An image's tissue, and the classes that occur in it, by id."""

    tissue_px: int
    disputed_px: int = 0
    """Tissue on which readers disagree. It is in neither `tissue_px` nor any class."""
    classes: dict[int, ClassArea]


def measure_classes(
    slide: Slide,
    labels: Annotation,
    within: Sequence[Window] | None = None,
    *,
    stains: bool = True,
    progress: Progress = no_progress,
) -> TissueAreas:
    """Count the tissue and its classes, in the whole image or only `within` some areas."""
    grid = slide.window()
    if not slide.is_field:
        grid = slide.window(max(labels.downsample, slide.overview(_MOST_CELLS).downsample))

    def count(tile: Window) -> np.ndarray:
        ids, tissue = labels.class_map(tile), map_tissue(slide).labels_in(tile) == Kind.TISSUE
        keys = ids + tissue * np.uint16(_IDS)
        if has_disputes:
            keys[tissue & (labels.states(tile) == State.DISPUTED)] = 2 * _IDS
        wanted = keys.ravel() if within is None else keys[covered(within, tile)]
        return np.bincount(wanted, minlength=3 * _IDS)

    map_tissue(slide)
    has_disputes = labels.has_disputes
    cells, tiles = np.zeros(3 * _IDS, np.int64), list(grid.tiles(_TILE))
    for done, counts in enumerate(thread_map(count, tiles)):
        progress(0.5 * done / len(tiles), f"Measuring {slide.name}")
        cells += counts
    pixels = np.rint(cells * grid.downsample**2).astype(np.int64)
    outside, inside, disputed = pixels.reshape(3, _IDS)
    means = {}
    if stains and inside[1:].any():
        means = _stain_means(slide, labels, within, stage(progress, 0.5, 1))
    return TissueAreas(
        tissue_px=int(inside.sum()),
        disputed_px=int(disputed.sum()),
        classes={
            key: ClassArea(
                area_px=int(inside[key]),
                outside_tissue_px=int(outside[key]),
                stain_means=means.get(key, {}),
            )
            for key in range(1, _IDS)
            if inside[key] or outside[key]
        },
    )


def classes_on_tissue(
    slide: Slide, labels: Annotation, within: Sequence[Window] | None, window: Window
) -> tuple[np.ndarray, np.ndarray]:
    """The class ids that are counted in `window`, and the boolean tissue that is."""
    tissue = map_tissue(slide).labels_in(window) == Kind.TISSUE
    if within is not None:
        tissue &= covered(within, window)
    if labels.has_disputes:
        tissue &= labels.states(window) != State.DISPUTED
    return labels.class_map(window) * tissue, tissue


def _stain_means(
    slide: Slide, labels: Annotation, within: Sequence[Window] | None, progress: Progress
) -> dict[int, dict[str, float]]:
    model = fit_stains(slide, AUTOMATIC)
    separation = model.separation()

    def add_up(part: tuple[Window, int | None]) -> np.ndarray:
        """For each class, its pixels and then the sum of each stain."""
        window, only = part
        ids = classes_on_tissue(slide, labels, within, window)[0].ravel()
        amounts = slide.apply(separation, window).reshape(len(ids), -1).T
        planes = (None, *amounts[: len(model.names)])
        sums = np.array([np.bincount(ids, plane, _IDS) for plane in planes], float).T
        if only is None:
            return sums
        # Patches are drawn in proportion to their class's area, so each weighs the same.
        return sums * (np.arange(_IDS) == only)[:, None] / max(sums[only, 0], 1)

    parts = list(_parts(slide, labels, within))
    totals = np.zeros((_IDS, 1 + len(model.names)))
    for done, sums in enumerate(thread_map(add_up, parts)):
        progress(done / len(parts), f"Measuring the stains of {slide.name}")
        totals += sums
    return {
        key: dict(zip(model.names, (sums / pixels).tolist(), strict=True))
        for key, (pixels, sums) in enumerate(zip(totals[:, 0], totals[:, 1:], strict=True))
        if key and pixels
    }


def _parts(
    slide: Slide, labels: Annotation, within: Sequence[Window] | None
) -> Iterator[tuple[Window, int | None]]:
    """All of a field, or patches of a slide at full resolution, each with the class it samples."""
    if slide.is_field:
        yield from ((tile, None) for tile in slide.window().tiles(_TILE))
        return
    overview = slide.overview(_PATCH_MAP_SIDE)
    ids = classes_on_tissue(slide, labels, within, overview)[0]
    for key in np.unique(ids[ids > 0]).tolist():
        cells = np.argwhere(ids == key)
        for cell in cells[:: math.ceil(len(cells) / _PATCHES)]:
            row, column = ((cell + 0.5) * overview.downsample).astype(int).tolist()
            patch = Window(row, column, row, column).padded(_PATCH_SIDE // 2)
            if (patch := patch.clipped(slide.window())).size:
                yield patch, key
