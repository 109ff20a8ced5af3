"""Starting the viewer from the command line."""

from collections.abc import Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

from histolens.common.errors import HistoLensError
from histolens.plugin.preferences import recall, remember
from histolens.plugin.start.splash import Splash

PLUGIN = "napari-histolens"
WIDGETS = ("Stain separation", "Color normalization", "ROI detection", "Cells", "Batch")
_TABS = ("Stains", "Normalize", "ROIs", "Cells", "Batch")
_FRONT = "widget in front"
_RESIZE_MS = 300


def open_viewer(files: Sequence[Path]) -> None:
    """Run the viewer on the first of `files`, which may be a project, or on the start page."""
    with closing(Splash()) as splash:
        _open_viewer(files, splash)


def _open_viewer(files: Sequence[Path], splash: Splash) -> None:
    from histolens.annotations import is_project
    from histolens.slides import open_scenes

    project = files[0] if len(files) == 1 and is_project(files[0]) else None
    opened = [] if project else [open_scenes(path) for path in files]
    for scenes in opened[1:]:
        for scene in scenes:
            scene.close()
    if splash.problem:
        raise HistoLensError(f"The viewer cannot open. {splash.problem}")
    from histolens.plugin.earlier_images import EarlierImages
    from histolens.plugin.reader import scene_layers

    viewer, widgets, page = build_window(recall(_FRONT, WIDGETS[0]), resumes=bool(opened))
    session = widgets[WIDGETS[0]].session
    EarlierImages.of(session).add_files(Path(path).resolve() for path in files[1:])
    for scenes in opened[:1]:
        for data, style, _ in scene_layers(scenes):
            viewer.add_image(data, **style)
    for name, widget in widgets.items():
        widget.parent().visibilityChanged.connect(partial(_remember_front, name))
    if not opened:
        page.present()
    if project:
        page.open_project(project)
    _run(viewer, widgets, splash)


def demo() -> None:
    """Show every result on the synthetic sample: in the viewer, or else as pictures."""
    with closing(Splash()) as splash:
        from histolens.plugin.demo import show_demo, write_demo

        if splash.problem:
            print(splash.problem, "Writing the results as pictures instead.", sep="\n")
            print(f"The pictures are in {write_demo(Path.cwd())}")
            return
        viewer, widgets, _ = build_window(WIDGETS[0], resumes=False)
        show_demo(viewer, widgets)
        _run(viewer, widgets, splash)


def build_window(front: str, *, resumes: bool) -> tuple[Any, dict[str, Any], Any]:
    """HistoLens's own viewer, its widgets by name, and its start page. None is shown yet.

    `resumes` opens the project of the last run.
    """
    import napari

    from histolens.plugin.labels.navigator import Navigator
    from histolens.plugin.session import Session
    from histolens.plugin.start.ways_back import add_start_page, take_own_identity
    from histolens.plugin.support.fault_dialog import watch_for_faults

    viewer = napari.Viewer(title="HistoLens", show=False, show_welcome_screen=False)
    take_own_identity()
    watch_for_faults(owns_window=True)
    Navigator(Session.of(viewer), resumes=resumes)
    widgets = dock_widgets(viewer, front)
    return viewer, widgets, add_start_page(widgets["ROI detection"])


def dock_widgets(viewer: Any, front: str = WIDGETS[0]) -> dict[str, Any]:
    """Dock every widget as a tab, with one in front. Returns them by name."""
    from qtpy.QtCore import QTimer

    docked = {
        name: viewer.window.add_plugin_dock_widget(PLUGIN, name, tabify=True) for name in WIDGETS
    }
    for (dock, _), tab in zip(docked.values(), _TABS, strict=True):
        dock.setWindowTitle(tab)
    # Qt builds the tabs in its next turn, with the last one in front.
    QTimer.singleShot(0, docked.get(front, docked[WIDGETS[0]])[0].raise_)
    return {name: widget for name, (_, widget) in docked.items()}


def _remember_front(name: str, in_front: bool) -> None:
    if in_front:
        remember(_FRONT, name)


def _run(viewer: Any, widgets: dict[str, Any], splash: Splash) -> None:
    import napari
    from qtpy.QtCore import QTimer

    from histolens.plugin.desk.own_window import arrange_window, napari_layout_kept

    with napari_layout_kept():
        viewer.show()
        # At napari's own size, the docks leave no room for the image on a laptop.
        window = widgets[WIDGETS[0]].window()
        # Not every window manager maximizes.
        window.setGeometry(window.screen().availableGeometry())
        window.showMaximized()
        arrange_window(list(widgets.values()))
        QTimer.singleShot(_RESIZE_MS, viewer.fit_to_view)
        splash.close()
        napari.run()
