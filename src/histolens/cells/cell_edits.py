"""Corrections by hand. They are tied to places, so they outlast the nuclei that were found."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from histolens.cells.counted_cells import Cells
from histolens.cells.nuclear_scale import USUAL_DIAMETER_UM
from histolens.cells.nuclei import Nuclei
from histolens.cells.nucleus_colours import measured
from histolens.cells.stored_edits import CellEdit, Verdict
from histolens.common.errors import HistoLensError

_SAME = 0.7
"""A nucleus whose centre lies within this share of an edit's radius is the one that was meant."""
_CLICK_REACH_UM = 15


def addition(cells: Cells, point: tuple[float, float]) -> CellEdit:
    """The edit that adds a nucleus of the usual size at a (row, column)."""
    if not cells.area.holds(np.array([point]))[0]:
        raise HistoLensError("Cells have not been counted here. Count them first.")
    radii = cells.nuclei[:: len(cells) // 1000 + 1].radii
    radius = float(np.median(radii)) if len(radii) else USUAL_DIAMETER_UM / 2 / cells.scale_um
    if cells.nuclei.nearest(point, _SAME * radius) is not None:
        raise HistoLensError("There is a cell here already.")
    nucleus = Nuclei.round(np.array([point]), np.array([radius]))
    return _edit("added", measured(cells.slide, nucleus, 1), 0)


def removal(cells: Cells, point: tuple[float, float]) -> CellEdit:
    """The edit that removes the cell at a (row, column)."""
    return _edit("removed", cells.nuclei, _clicked(cells, point))


def flip(cells: Cells, point: tuple[float, float]) -> CellEdit:
    """The edit that calls a positive cell negative, or a negative one positive."""
    if not cells.is_scored:
        raise HistoLensError(f"Cells are not called positive or negative in {cells.stains.name}.")
    index = _clicked(cells, point)
    return _edit("negative" if cells.positive[index] else "positive", cells.nuclei, index)


def with_edits(cells: Cells, edits: Sequence[CellEdit]) -> Cells:
    """The cells as they were found, with these edits made in order."""
    edits = [edit for edit in edits if cells.area.holds(np.array([edit.centre]))[0]]
    if not edits:
        return cells
    own = Nuclei.round(np.array([e.centre for e in edits]), np.array([e.radius for e in edits]))
    own = replace(own, densities=np.array([edit.density for edit in edits], np.float32))
    verdicts = _verdicts(cells.nuclei, own, edits)
    found = len(cells)
    kept = np.arange(found + len(edits)) < found
    kept[list(verdicts)] = [verdict != "removed" for verdict in verdicts.values()]
    nuclei, places = _chosen(cells.nuclei, own, kept)
    left = {int(places[key]): verdict for key, verdict in verdicts.items() if kept[key]}
    return replace(
        cells,
        nuclei=nuclei,
        calls={at: verdict == "positive" for at, verdict in left.items() if verdict != "added"},
        by_hand=tuple(left),
    )


def removed_places(cells: Cells, edits: Sequence[CellEdit]) -> list[tuple[float, float]]:
    """Where `edits` removed a cell that is still missing from the edited `cells`."""
    removals = (edit for edit in edits if edit.verdict == "removed")
    return [e.centre for e in removals if cells.nuclei.nearest(e.centre, _SAME * e.radius) is None]


def _chosen(found: Nuclei, own: Nuclei, kept: np.ndarray) -> tuple[Nuclei, np.ndarray]:
    """The `kept` ones of both tables, from the top down, and where each of them now is."""
    stays, added = np.split(kept, [len(found)])
    places = np.arange(len(kept))
    if stays.all() and not added.any():  # A million rows are slow to copy.
        return found, places
    rows = np.concatenate([found.centres[:, 0], own.centres[:, 0]])
    order = np.flatnonzero(kept)[np.argsort(rows[kept], kind="stable")]
    places[order] = np.arange(len(order))
    columns = zip(found.arrays.values(), own.arrays.values(), strict=True)
    return Nuclei(*(np.concatenate(pair).take(order, 0) for pair in columns)), places


def _verdicts(found: Nuclei, own: Nuclei, edits: Sequence[CellEdit]) -> dict[int, Verdict]:
    """The last word on each nucleus. The edits' `own` are numbered after those that were found."""
    verdicts: dict[int, Verdict] = {}
    is_drawn = np.zeros(len(edits), bool)
    for number, edit in enumerate(edits):
        reach = _SAME * edit.radius
        key = found.nearest(edit.centre, reach)
        if key is not None:
            reach = float(np.hypot(*(found.centres[key] - edit.centre)))
        distances = np.where(is_drawn, np.hypot(*(own.centres - edit.centre).T), np.inf)
        if distances.min() < reach:
            key = len(found) + int(distances.argmin())
        elif key is None:
            key, is_drawn[number] = len(found) + number, True
        verdicts[key] = edit.verdict
    return verdicts


def _clicked(cells: Cells, point: tuple[float, float]) -> int:
    """The nucleus under a point, or else the one whose edge is just beside it."""
    near = cells.nuclei.around(point, _CLICK_REACH_UM / cells.scale_um)
    if len(near):
        nuclei = cells.nuclei[near]
        offsets = np.subtract(point, nuclei.centres)
        corners = nuclei.corners.astype(np.float32)
        lengths = np.maximum(np.hypot(corners[..., 0], corners[..., 1]), 0.5)
        facing = (np.einsum("nkc,nc->nk", corners, offsets) / lengths).argmax(1)
        shares = np.hypot(*offsets.T) / lengths[np.arange(len(near)), facing]
        if shares.min() < 1.5:
            return int(near[shares.argmin()])
    raise HistoLensError("There is no cell here.")


def _edit(verdict: Verdict, nuclei: Nuclei, index: int) -> CellEdit:
    one = nuclei[index : index + 1]
    centre, density = one.centres[0].tolist(), one.densities[0].tolist()
    return CellEdit(verdict=verdict, centre=centre, radius=float(one.radii[0]), density=density)
