"""The layers that HistoLens adds: one for each role, in a fixed order, on top of their image."""

from collections import deque
from collections.abc import Callable, Collection
from dataclasses import dataclass
from enum import IntEnum
from functools import partial
from typing import Any

import numpy as np
from napari.components import LayerList
from napari.layers import Image, Labels, Layer
from qtpy.QtCore import QObject, QTimer, Signal

from histolens.slides import Window

ROLE_KEY = "histolens_role"
ORIGINAL = "original"

TRANSFORMS = ("scale", "translate", "rotate", "shear", "affine", "units")
_ONE_PIXEL = Window(0, 0, 1, 1)


class Rank(IntEnum):
    """Where a layer lies, from the bottom up."""

    PICTURE = 0
    """Shown in place of the image: a stain, or the normalized colours."""
    MAP = 1
    LABELS = 2
    OUTLINE = 3


@dataclass
class _Entry:
    layer: Layer
    window: Window
    rank: Rank
    was_visible: bool = True
    """What it goes back to, after being emptied or set aside."""


def placement(source: Image, window: Window) -> dict[str, Any]:
    """The layer settings that lay an array covering `window` exactly over `source`."""
    step = window.downsample
    first_centre = np.array([window.top, window.left]) * step + (step - 1) / 2
    shift = np.subtract(source.data_to_world(first_centre), source.data_to_world((0, 0)))
    return {name: getattr(source, name) for name in TRANSFORMS} | {
        "scale": np.multiply(source.scale, step),
        "translate": source.translate + np.linalg.solve(source.affine.linear_matrix, shift),
        "affine": source.affine.affine_matrix,
    }


class ResultLayers(QObject):
    """Adds, updates and removes the result layers of the current image."""

    removed_by_user = Signal(str)
    view_changed = Signal()
    shown_changed = Signal()
    """Any of the layers has been shown or hidden."""

    def __init__(self, layers: LayerList, parent: QObject) -> None:
        super().__init__(parent)
        self._layers = layers
        self._source: Image | None = None
        self._entries: dict[str, _Entry] = {}
        # Emptied and hidden, for the next image: napari needs a quarter of a second to replace one.
        self._idle: dict[str, _Entry] = {}
        self.view: tuple[str, ...] = (ORIGINAL,)
        """The roles of the pictures on show."""
        self._aside: frozenset[str] = frozenset()
        self._keeps_source = False
        self._chores: deque[Callable[[], None]] = deque()
        self._next_turn = QTimer(self, singleShot=True)
        self._next_turn.timeout.connect(self._do_a_chore)
        layers.events.removed.connect(self._on_removed)

    def set_source(self, source: Image | None) -> None:
        """Empty the results of the last image, and lay later ones over `source`."""
        for role, entry in list(self._entries.items()):
            if isinstance(entry.layer, Image | Labels):
                self._idle[role] = self._entries.pop(role)
                self._hide_for_now(role, entry)
            else:
                self.remove(role)
        self._apply_view()
        for name in TRANSFORMS:
            if self._source is not None:
                self._source.events[name].disconnect(self._follow_source)
            if source is not None:
                source.events[name].connect(self._follow_source)
        self._source = source
        if source is not None:
            self._lower_beneath_results(source)
            self._apply_view()
        for role in self._idle:
            self.later(partial(self._empty, role))

    def get(self, role: str) -> Layer | None:
        """The layer with this role, whatever the user has renamed it to."""
        entry = self._entries.get(role)
        return entry.layer if entry else None

    def wants(self, *roles: str) -> bool:
        """Whether any of these pictures has a layer or is meant to be on show."""
        return any(role in (*self.view, *self._entries, *self._idle) for role in roles)

    def placement(self, window: Window) -> dict[str, Any]:
        """`placement` over the current image."""
        assert self._source is not None
        return placement(self._source, window)

    def add(self, role: str, layer: Layer, window: Window, rank: Rank) -> None:
        """Add a layer that was built with `placement(window)`. The selection stays as it is."""
        self.remove(role)
        layer.metadata[ROLE_KEY] = role
        above = [self._layers.index(e.layer) for e in self._all_entries() if e.rank > rank]
        self._entries[role] = _Entry(layer, window, rank)
        self.set_visible(role, layer.visible)
        layer.events.visible.connect(self._on_eye_changed)
        # A new layer would otherwise take the brush out of the user's hand.
        active = self._layers.selection.active
        self._layers.insert(min(above, default=len(self._layers)), layer)
        if active is not None:
            self._layers.selection.active = active
        if rank is Rank.PICTURE:
            self._apply_view()
        self.shown_changed.emit()

    def show_image(
        self, role: str, data: Any, window: Window, rank: Rank = Rank.MAP, **style: Any
    ) -> Image:
        """Update the image layer with this role in place, or create it with `style`."""
        layer = self.get(role)
        if layer is None and self._can_refill(role, data):
            return self._refill(role, data, window, style)
        if layer is None:
            layer = Image(data, **self.placement(window), **style)
            self.add(role, layer, window, rank)
        else:
            layer.data = data
            self.move(role, window)
        return layer

    def move(self, role: str, window: Window) -> None:
        """Say that the layer's array now covers `window`."""
        entry = self._entries[role]
        if entry.window != window:
            entry.window = window
            self._place(entry)

    def put_back(self, role: str) -> None:
        """Lay the layer with this role over its image again, if it has been moved off it."""
        if entry := self._entries.get(role):
            self._place(entry)

    def remove(self, role: str) -> None:
        """Remove the layer with this role, if there is one."""
        entry = self._entries.pop(role, None) or self._idle.pop(role, None)
        if entry is not None:
            entry.layer.visible = False
            self._apply_view()
            # Free its name now but take it out later: napari may be part-way through removing
            # several layers, this one among them.
            entry.layer.name = f"{entry.layer.name} (closing)"
            self.discard_soon(entry.layer)

    def discard(self, layer: Layer) -> None:
        """Take any layer out of the viewer, unless it has gone already."""
        if layer in self._layers:
            self._layers.remove(layer)

    def later(self, chore: Callable[[], None]) -> None:
        """Do slow work on a layer in a turn of the event loop that it shares with no other."""
        self._chores.append(chore)
        self._next_turn.start()

    def discard_soon(self, layer: Layer) -> None:
        """`discard` in a turn of its own."""
        self.later(partial(self.discard, layer))

    def discard_idle(self) -> None:
        """Remove the emptied layers that were kept for the next image."""
        for role in list(self._idle):
            self.remove(role)

    def show_only(self, *roles: str) -> None:
        """Show these pictures and hide the others. The original stands in until they exist."""
        self.view = roles or (ORIGINAL,)
        self._apply_view()
        self.view_changed.emit()

    def set_visible(self, role: str, is_visible: bool) -> None:
        """Show or hide an overlay. One that is set aside waits until it is brought back."""
        if entry := self._entries.get(role):
            entry.was_visible = is_visible
            if entry.layer.visible != (is_visible := is_visible and role not in self._aside):
                entry.layer.visible = is_visible

    def set_aside(self, roles: Collection[str]) -> None:
        """Take these overlays off the image for now, and bring back all others."""
        before, after = self._aside, frozenset(roles)
        for role in (after - before) & self._entries.keys():
            self._entries[role].was_visible = self._entries[role].layer.visible
        self._aside = after
        for role in (before ^ after) & self._entries.keys():
            entry = self._entries[role]
            self.set_visible(role, entry.was_visible or entry.layer.visible)
        self.shown_changed.emit()

    def is_set_aside(self, role: str) -> bool:
        return role in self._aside

    def keep_source_visible(self, is_kept: bool) -> None:
        """Leave the original visible beneath the pictures, to compare them with it."""
        self._keeps_source = is_kept
        self._apply_view()

    def pictures_on_show(self) -> list[Layer]:
        """The visible layers that stand in for the image."""
        return [e.layer for e in self._on_show() if e.rank is Rank.PICTURE]

    def results_on_show(self) -> list[Layer]:
        """All visible results, from the bottom up."""
        return [e.layer for e in sorted(self._on_show(), key=lambda entry: entry.rank)]

    def _on_show(self) -> list[_Entry]:
        return [entry for entry in self._entries.values() if entry.layer.visible]

    def _hide_for_now(self, role: str, entry: _Entry) -> None:
        if role not in self._aside:
            entry.was_visible = entry.layer.visible
        if entry.layer.visible:
            entry.layer.visible = False

    def _do_a_chore(self) -> None:
        try:
            self._chores.popleft()()
        finally:
            # Only now, so that whatever has come due meanwhile goes first.
            if self._chores:
                self._next_turn.start()

    def _empty(self, role: str) -> None:
        if (entry := self._idle.get(role)) is None:
            return
        if entry.window != _ONE_PIXEL:
            layer, entry.window = entry.layer, _ONE_PIXEL
            nothing = np.zeros((1, 1, *layer.data.shape[2:]), layer.dtype)
            layer.data = [nothing] if layer.multiscale else nothing
        if self._source is not None:
            self._place(entry)

    def _on_eye_changed(self) -> None:
        self.shown_changed.emit()

    def _all_entries(self) -> list[_Entry]:
        return [*self._entries.values(), *self._idle.values()]

    def _can_refill(self, role: str, data: Any) -> bool:
        return role in self._idle and self._idle[role].layer.multiscale == isinstance(data, list)

    def _refill(self, role: str, data: Any, window: Window, style: dict[str, Any]) -> Image:
        entry = self._entries[role] = self._idle.pop(role)
        entry.layer.data = data
        for name in {"name", "contrast_limits"} & style.keys():
            setattr(entry.layer, name, style[name])
        entry.window = window
        self._place(entry)
        if entry.rank is Rank.PICTURE:
            self._apply_view()
        else:
            self.set_visible(role, entry.was_visible)
        return entry.layer

    def _lower_beneath_results(self, source: Image) -> None:
        lowest = min((self._layers.index(e.layer) for e in self._all_entries()), default=None)
        if lowest is not None and lowest < self._layers.index(source):
            self._layers.move(self._layers.index(source), lowest)

    def _apply_view(self) -> None:
        pictures = {r: e.layer for r, e in self._entries.items() if e.rank is Rank.PICTURE}
        wanted = {layer: role in self.view for role, layer in pictures.items()}
        if self._source is not None:
            wanted[self._source] = self._keeps_source or not any(wanted.values())
        for layer, visible in wanted.items():
            if layer.visible != visible:
                layer.visible = visible

    def _place(self, entry: _Entry) -> None:
        for name, value in self.placement(entry.window).items():
            current = getattr(entry.layer, name)
            if not np.array_equal(getattr(current, "affine_matrix", current), value):
                setattr(entry.layer, name, value)

    def _follow_source(self) -> None:
        for entry in self._all_entries():
            self._place(entry)

    def _on_removed(self, event: Any) -> None:
        self._idle = {r: e for r, e in self._idle.items() if e.layer is not event.value}
        for role, entry in list(self._entries.items()):
            if entry.layer is event.value:
                del self._entries[role]
                self.show_only(*(shown for shown in self.view if shown != role))
                self.removed_by_user.emit(role)
