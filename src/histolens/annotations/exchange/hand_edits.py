"""Outlines from a file, as hand edits of an annotation."""

from collections.abc import Collection

from histolens.annotations.exchange.outlines import Outlines, is_ignored
from histolens.annotations.labels.annotation import Annotation
from histolens.annotations.labels.states import State
from histolens.annotations.labels.tiles import SIDE
from histolens.common.errors import HistoLensError
from histolens.common.progress import Progress, no_progress


def with_outlines(
    annotation: Annotation,
    outlines: Outlines,
    classes: Collection[str],
    source: str,
    progress: Progress = no_progress,
) -> Annotation:
    """A copy of `annotation` in which `classes` are ROI, set by hand from the file `source`."""
    result, grid = annotation.copy(), annotation.window
    rois = outlines.runs(grid, classes)
    if not len(rois):
        raise HistoLensError("The ticked classes cover no part of this image.")
    ignored = outlines.runs(grid, set(filter(is_ignored, outlines.classes)) - set(classes))
    for runs, state in ((ignored, State.IGNORED), (rois, State.ROI)):
        tiles = list(runs.tiles(grid, 4 * SIDE))
        for done, tile in enumerate(tiles):
            progress(done / len(tiles), "Marking the ROIs")
            result.mark(tile, runs.mask(tile), state, amend=True, source=source)
    return result
