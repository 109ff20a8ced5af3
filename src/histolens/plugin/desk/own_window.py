"""The layout of a window that `histolens` itself opens. Nobody else's napari is rearranged."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from napari.settings import get_settings
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QDockWidget, QLabel, QTabBar, QTabWidget, QWidget

from histolens.plugin.controls.dock import WIDTH, Dock
from histolens.plugin.controls.icons import IconButton
from histolens.plugin.desk.reading_desk import desk_of
from histolens.plugin.earlier_images import EarlierImages

_NAPARI_PANELS = ("layer controls", "layer list")
_WINDOW_SETTINGS = (
    *("window_maximized", "window_fullscreen", "window_position", "window_size"),
    *("window_statusbar", "window_state"),
)
_SHARE_OF_WIDTH = 0.22


def arrange_window(widgets: list[Dock]) -> None:
    """Fold napari's panels behind a button, and give the widgets no more room than they need."""
    session, window = widgets[0].session, widgets[0].window()
    panels = [window.findChild(QDockWidget, name) for name in _NAPARI_PANELS]
    window.setTabPosition(Qt.DockWidgetArea.AllDockWidgetAreas, QTabWidget.TabPosition.North)
    docks = [widget.parent() for widget in widgets]
    for dock in docks:
        # The tab says the same, and nothing here should be closed by accident.
        dock.setTitleBarWidget(QWidget())
    for tabs in window.findChildren(QTabBar):
        tabs.setDrawBase(False)
    # Its hints are about napari's tools, which are folded away: "use <2> for transform".
    for hint in window.findChildren(QLabel, "help status"):
        hint.setMaximumHeight(0)
    width = max(WIDTH, round(_SHARE_OF_WIDTH * window.screen().availableGeometry().width()))
    window.resizeDocks(docks, [width] * len(docks), Qt.Orientation.Horizontal)
    EarlierImages.of(session).closes_every_file = True

    def fold(is_folded: bool) -> None:
        for panel in panels:
            panel.setHidden(is_folded)

    fold(True)
    if (desk := desk_of(session)) is not None:
        tip = "Show napari's list of layers, and their controls."
        toggle = IconButton("layers", "Layers", lambda: fold(not toggle.isChecked()), tip)
        toggle.setCheckable(True)
        panels[-1].toggleViewAction().toggled.connect(toggle.setChecked)
        desk.stays = True
        desk.add_tool(toggle, first=True)


@contextmanager
def napari_layout_kept() -> Iterator[None]:
    """napari saves a window's layout when it closes, and would start the user's own with ours."""
    application: Any = get_settings().application
    theirs = {name: getattr(application, name) for name in _WINDOW_SETTINGS}
    try:
        yield
    finally:
        for name, value in theirs.items():
            if getattr(application, name) != value:
                setattr(application, name, value)
