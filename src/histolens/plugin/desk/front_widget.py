"""The widget in front shows its own result, and those behind it take theirs off the image."""

from collections.abc import Collection
from dataclasses import dataclass

from qtpy.compat import isalive
from qtpy.QtCore import QObject, QTimer, Signal

from histolens.plugin.controls.dock import Dock
from histolens.plugin.display.layers import ORIGINAL, ResultLayers


@dataclass
class _Claim:
    pictures: frozenset[str]
    overlays: frozenset[str]
    view: tuple[str, ...] = (ORIGINAL,)
    """The pictures that it last showed."""
    was_in_front: bool = False


class FrontWidget(QObject):
    """Widgets that are in sight together show their results together."""

    changed = Signal()

    def __init__(self, layers: ResultLayers) -> None:
        super().__init__(layers)
        self._layers = layers
        self._claims: dict[Dock, _Claim] = {}
        self._is_switching = False
        self.canvas: QObject | None = None
        # One tab goes and another comes in separate signals.
        self._next_turn = QTimer(self, singleShot=True)
        self._next_turn.timeout.connect(self._switch)
        layers.view_changed.connect(self._note_view)

    @property
    def is_any_in_front(self) -> bool:
        return any(isalive(dock) and dock.is_in_front for dock in self._claims)

    def add(self, dock: Dock, pictures: Collection[str], overlays: Collection[str]) -> None:
        """Follow `dock`, whose results are the layers with these roles."""
        self._claims[dock] = _Claim(frozenset(pictures), frozenset(overlays))
        dock.front_changed.connect(self._next_turn.start)
        dock.destroyed.connect(self._next_turn.start)

    def _note_view(self) -> None:
        view = self._layers.view
        for claim in () if self._is_switching else self._claims.values():
            if claim.pictures & {*view} or (claim.was_in_front and view == (ORIGINAL,)):
                claim.view = view

    def _switch(self) -> None:
        # The widgets also go when the window does, and then there is nothing left to draw on.
        if self.canvas is not None and not isalive(self.canvas):
            return
        self._claims = {dock: claim for dock, claim in self._claims.items() if isalive(dock)}
        front = [claim for dock, claim in self._claims.items() if dock.is_in_front]
        behind = [claim for dock, claim in self._claims.items() if not dock.is_in_front]
        view = self._layers.view
        if front and any(claim.pictures & {*view} for claim in behind):
            view = (ORIGINAL,)
        for claim in front:
            if not claim.was_in_front and claim.view != (ORIGINAL,):
                view = claim.view
        for dock, claim in self._claims.items():
            claim.was_in_front = dock.is_in_front
        in_the_way = {role for claim in behind for role in claim.overlays} if front else set()
        self._layers.set_aside(in_the_way - {role for claim in front for role in claim.overlays})
        if view != self._layers.view:
            self._is_switching = True
            self._layers.show_only(*view)
            self._is_switching = False
        self.changed.emit()
