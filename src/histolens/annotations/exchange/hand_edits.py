"""Outlines from a file, as hand edits of an annotation."""

from collections.abc import Collection

from histolens.annotations.exchange.outlines import Outlines, hex_colours, is_ignored, largest_first
from histolens.annotations.labels.annotation import Annotation
from histolens.annotations.labels.classes import NOT_ROI, folded
from histolens.annotations.labels.runs import Runs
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
    into: int | None = None,
) -> Annotation:
    """A copy of `annotation` with the regions of `classes`, set by hand from the file `source`.

    They all get the class with the id `into` or, without one, keep their names and colours.
    """
    result, grid = annotation.copy(), annotation.window
    ignored = outlines.runs(grid, set(filter(is_ignored, outlines.classes)) - set(classes))
    marks: list[tuple[Runs, State, int | None]]
    if into is None:
        named = {
            name: outlines.colours[name] for name in classes if folded(name) != folded(NOT_ROI)
        }
        result.classes = result.classes.with_names(hex_colours(named))
        marks = [
            (outlines.runs(grid, name), State.ROI if class_id else State.NOT_ROI, class_id)
            for name, class_id in zip(
                classes, result.classes.ids_named(classes)[1:].tolist(), strict=True
            )
        ]
    else:
        marks = [(outlines.runs(grid, classes), State.ROI, into)]
    if not any(len(runs) for runs, *_ in marks):
        raise HistoLensError("The ticked classes cover no part of this image.")
    marks = [marks[index] for index in largest_first([runs for runs, *_ in marks])]
    for runs, state, class_id in [(ignored, State.IGNORED, None), *marks]:
        tiles = list(runs.tiles(grid, 4 * SIDE))
        for done, tile in enumerate(tiles):
            progress(done / len(tiles), "Marking the ROIs")
            result.mark(tile, runs.mask(tile), state, class_id, amend=True, source=source)
    return result
