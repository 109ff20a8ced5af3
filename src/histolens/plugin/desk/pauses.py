"""Spares the window the pauses of Python itself: first imports, full collections, and its lock."""

import gc
import sys
from functools import partial
from importlib import import_module
from typing import Any

import pint
from napari.components import LayerList
from napari.utils.colormaps import label_colormap
from qtpy.QtCore import QEvent, QObject, QTimer
from qtpy.QtWidgets import QWidget

from histolens.plugin.display.layers import ROLE_KEY
from histolens.plugin.jobs import Runner
from histolens.plugin.reader import SOURCE_KEY

_NEEDED_SOON = (
    # napari imports these for its first image layer and its first labels layer.
    "scipy.ndimage",
    "pandas",
    "histolens.plugin.separation.separation_widget",
    "histolens.plugin.normalization.normalization_widget",
    "histolens.plugin.detection.detection_widget",
    "histolens.plugin.cells.cells_widget",
    "histolens.plugin.batch.batch_widget",
)
_SWITCH_SECONDS = 0.0005
"""How long a busy job may keep Python's lock from the window, which needs it for every event."""


class FewerPauses(QObject):
    """Acts on the whole process, until `window` closes.

    A full collection of garbage stops every thread for a quarter of a second, and napari asks for
    one whenever a layer goes. Nearly all that it visits are the libraries' own objects, so these
    are frozen. Whatever else exists by then is freed when the user removes a layer of their own.
    """

    def __init__(self, layers: LayerList, window: QWidget) -> None:
        super().__init__(window)
        self._layers, self._is_open = layers, True
        self._usual_switch = sys.getswitchinterval()
        sys.setswitchinterval(_SWITCH_SECONDS)
        self._freeze()
        self._loader = Runner(self)
        # Later, so as not to compete with building the widget.
        QTimer(self, singleShot=True, timeout=self._load_units).start()
        window.installEventFilter(self)
        layers.events.removing.connect(self._on_removing)

    def eventFilter(self, _: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.Close and self._is_open:
            self._is_open = False
            sys.setswitchinterval(self._usual_switch)
            gc.unfreeze()
        return False

    def _load_units(self) -> None:
        # pint builds its own for napari's first layer, and no job may touch that meanwhile.
        build = partial(pint.UnitRegistry, on_redefinition="raise")
        self._loader.submit(lambda _: None if _has_units() else build(), self._load_modules)

    def _load_modules(self, units: pint.UnitRegistry | None) -> None:
        if not _has_units():
            pint.set_application_registry(units)
        self._loader.submit(lambda _: _import_all(), self._freeze)

    def _freeze(self, _: None = None) -> None:
        if self._is_open:
            gc.freeze()

    def _on_removing(self, event: Any) -> None:
        if not {ROLE_KEY, SOURCE_KEY} & self._layers[event.index].metadata.keys():
            gc.unfreeze()


def _has_units() -> bool:
    return type(pint.get_application_registry().get()) is not pint.LazyRegistry


def _import_all() -> None:
    for name in _NEEDED_SOON:
        import_module(name)
    label_colormap()
