"""A detector's proposal, and how it enters the labels."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from histolens.annotations.labels.snapshot import Snapshot, covered
from histolens.annotations.labels.states import OPEN_TO_DETECTION, State, is_in, looked_up
from histolens.annotations.labels.tiles import Key, LabelCells, Tile, tile_parts
from histolens.rois.roi_parameters import ONE_CLASS
from histolens.slides.geometry import Window, resampled_labels, resampled_mask


class Proposal(Protocol):
    """Labels, the window that they cover and the names of their classes, as a `Detection` has."""

    @property
    def labels(self) -> np.ndarray: ...
    @property
    def window(self) -> Window: ...
    @property
    def classes(self) -> tuple[str, ...]: ...


@dataclass(frozen=True)
class ProposedPart:
    """A `Proposal` without a detection's maps. A boolean mask is class 1."""

    window: Window
    labels: np.ndarray
    classes: tuple[str, ...] = ONE_CLASS


def with_proposal(before: Snapshot, proposal: Proposal, ids: np.ndarray, stamp: int) -> Snapshot:
    """`before` with a new proposal wherever the user has not decided. Label k gets `ids[k]`."""
    window, labels = proposal.window, np.asarray(proposal.labels, np.uint8)
    finished, everywhere = before.finished_windows, np.broadcast_to(True, window.shape)

    def proposed(key: Key, part: Window) -> Tile:
        classes = looked_up(resampled_labels(labels, window, part), ids)
        found = classes > 0
        if State.PROPOSED not in before.tile(key).kinds and not found.any():
            return before.tile(key)

        def fill(cells: LabelCells, _: Window) -> None:
            free = is_in(cells.states, OPEN_TO_DETECTION) & ~covered(finished, part)
            free &= resampled_mask(everywhere, window, part)
            cells.set(free, found * np.uint8(State.PROPOSED), classes, found * np.uint16(stamp))

        return before.rewritten_tile(key, part, fill)

    parts = tile_parts(window.at(before.grid.downsample).clipped(before.grid))
    return before.with_tiles({key: proposed(key, part) for key, part in parts})
