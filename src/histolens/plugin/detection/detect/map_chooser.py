"""The map layers of a detection, of which one at a time is on show."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any

import cv2
import numpy as np
from napari.utils import Colormap
from qtpy.QtCore import Qt, QTimer
from qtpy.QtWidgets import QLabel, QWidget

from histolens.plugin.controls.basic import combo_box, stack, tooltip
from histolens.plugin.display.layers import ROLE_KEY
from histolens.plugin.jobs import Runner
from histolens.plugin.preferences import recall, remember
from histolens.plugin.session import Session
from histolens.rois.roi_parameters import LEARNED
from histolens.slides import Window

if TYPE_CHECKING:
    from histolens.rois.detection import SaliencyMaps

NO_MAP = "none"
MAPS = {
    NO_MAP: "The tissue and its ROIs alone.",
    "saliency": "What the threshold applies to.",
    "uncertainty": "Where a stroke would teach the detector most.",
    "itti": "What catches the eye: the mean of intensity, colour and orientation.",
    "entropy": "How disordered the tissue is.",
    LEARNED: "How much the tissue looks like the ROIs that the detector knows.",
    "intensity": "What is darker or lighter than its surroundings.",
    "colour": "What differs in colour from its surroundings.",
    "orientation": "What runs in another direction than its surroundings.",
    "regions": "The regions that a click adds or removes.",
}
ALWAYS_ADDED = ("itti", "entropy", "saliency")

_DECIDED = {"saliency", "uncertainty", "regions"}
"""These follow the sliders. The others stay the same for one analysis."""
_MAX_OUTLINE_CELLS = 2048**2
_KEY = "map on show"


@dataclass(frozen=True)
class _Map:
    values: np.ndarray
    window: Window
    limits: tuple[float, float] = (0, 1)


class MapChooser(QWidget):
    """A list that picks the map to lay over the tissue. It follows napari's eye buttons too."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self._found: SaliencyMaps | None = None
        self._drawn_from: dict[str, object] = {}
        self._waiting: dict[str, _Map] = {}
        self._followed: set[str] = set()
        self._unwanted: set[str] = set()
        self.runner = Runner(self)
        self.choices = combo_box()
        self.choices.setAccessibleName("Map")
        for index, (name, meaning) in enumerate(MAPS.items()):
            self.choices.addItem(name.capitalize(), name)
            self.choices.setItemData(index, tooltip(meaning), Qt.ItemDataRole.ToolTipRole)
        self.choose(recall(_KEY, NO_MAP))
        stack(self, QLabel("Map"), self.choices, across=True)
        # napari takes a while over each layer, so they are drawn in separate turns of its loop.
        self._next_turn = QTimer(self, singleShot=True)
        self._next_turn.timeout.connect(self._draw_one)
        self.choices.currentIndexChanged.connect(self._on_chosen)
        session.layers.removed_by_user.connect(self._on_removed)
        session.image_changing.connect(self._forget)

    @property
    def chosen(self) -> str:
        """The name of the map on show."""
        return self.choices.currentData()

    def choose(self, name: str) -> None:
        """Show this map, and hide the others."""
        self.choices.setCurrentIndex(max(self.choices.findData(name), 0))

    def show_maps(self, found: SaliencyMaps) -> None:
        """Bring the layers up to date with a detection."""
        self._found = found
        self._refresh()

    def _refresh(self) -> None:
        found = self._found
        if found is None:
            return
        wanted = ({*ALWAYS_ADDED} - self._unwanted) | {self.chosen}
        sources = {
            name: found if name in _DECIDED else found.analysis
            for name in wanted & {*_DECIDED, *found.maps}
        }
        stale = {name: of for name, of in sources.items() if self._drawn_from.get(name) is not of}

        def draw(maps: dict[str, _Map]) -> None:
            self._drawn_from |= stale
            self._waiting |= maps
            self._draw_one()

        self.runner.submit(
            lambda _: {name: _prepared(name, found) for name in sorted(stale)},
            draw,
            interrupt=False,
        )

    def _draw_one(self) -> None:
        if self._waiting:
            name = self.chosen if self.chosen in self._waiting else next(iter(self._waiting))
            drawn = self._waiting.pop(name)
            layer = self._session.layers.show_image(
                name,
                drawn.values,
                drawn.window,
                name=name.capitalize(),
                colormap=_colormap(),
                contrast_limits=drawn.limits,
                interpolation2d="linear",
                visible=name == self.chosen,
            )
            if tuple(layer.contrast_limits) != drawn.limits:
                layer.contrast_limits = drawn.limits
            layer.events.visible.connect(self._on_eye_clicked)
            self._followed.add(name)
            self._next_turn.start()
        self._show_only_chosen()

    def _show_only_chosen(self) -> None:
        for name in MAPS:
            self._session.layers.set_visible(name, name == self.chosen)

    def _on_chosen(self) -> None:
        remember(_KEY, self.chosen)
        self._unwanted.discard(self.chosen)
        self._show_only_chosen()
        self._refresh()

    def _on_eye_clicked(self, event: Any) -> None:
        name, is_visible = event.source.metadata.get(ROLE_KEY), event.source.visible
        if name in self._followed and self._session.layers.get(name) is event.source:
            if is_visible:
                self.choose(name)
            elif name == self.chosen and not self._session.layers.is_set_aside(name):
                self.choose(NO_MAP)

    def _on_removed(self, role: str) -> None:
        self._unwanted.add(role)
        self._drawn_from.pop(role, None)
        if role == self.chosen:
            self.choose(NO_MAP)

    def _forget(self) -> None:
        self.runner.cancel()
        self._found, self._drawn_from, self._waiting, self._followed = None, {}, {}, set()


def _prepared(name: str, found: SaliencyMaps) -> _Map:
    if name == "regions":
        return _outlines(found.regions, found.window)
    if name in _DECIDED:
        return _Map(getattr(found, name), found.window)
    values = found.maps[name]
    if name == LEARNED:
        return _Map(values, found.window)
    # On tissue, the paper's maps fill only a part of their range.
    on_tissue = values[found.analysis.decider.maps.cropped(found.window).eligible]
    low, high = np.percentile(on_tissue, (5, 99.5)) if on_tissue.size else (0, 1)
    return _Map(values, found.window, (float(low), max(float(high), float(low) + 1e-3)))


def _outlines(labels: np.ndarray, window: Window) -> _Map:
    """The borders between regions, on a finer grid so that the lines are thin."""
    zoom = int(np.clip(math.isqrt(_MAX_OUTLINE_CELLS // window.size), 1, 4))
    fine = labels.astype(np.float32).repeat(zoom, axis=0).repeat(zoom, axis=1)
    edges = cv2.morphologyEx(fine, cv2.MORPH_GRADIENT, np.ones((2, 2))) > 0
    return _Map(edges.astype(np.float32), window.at(window.downsample / zoom))


@cache
def _colormap() -> Colormap:
    """Clear, dark teal, bright cyan: no colour of H&E or of the labels, ordered by lightness."""
    return Colormap(
        [(0, 0.2, 0.3, 0), (0, 0.45, 0.55, 0.6), (0.2, 1, 1, 0.85)], name="HistoLens map"
    )
