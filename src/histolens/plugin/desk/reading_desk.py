"""Puts the bar, the overview, the rulers and the comparison line on a viewer's canvas."""

from collections.abc import Callable, Collection

from qtpy.QtCore import QEvent, QObject
from qtpy.QtWidgets import QWidget

from histolens.plugin.controls.basic import set_available
from histolens.plugin.controls.dock import Dock
from histolens.plugin.controls.icons import IconButton
from histolens.plugin.controls.keys import bind_button, bind_key
from histolens.plugin.desk.canvas_overlay import CanvasOverlay
from histolens.plugin.desk.front_widget import FrontWidget
from histolens.plugin.desk.overview_map import OverviewMap
from histolens.plugin.desk.pauses import FewerPauses
from histolens.plugin.desk.ruler_tool import RulerTool
from histolens.plugin.desk.swipe import Swipe
from histolens.plugin.desk.view_bar import ViewBar
from histolens.plugin.display.viewport import canvas_of
from histolens.plugin.preferences import recall, remember
from histolens.plugin.session import Session

RULER_KEY, COMPARE_KEY = "R", "S"
_OVERVIEW = "overview map"
_MARGIN = 6


def serve(dock: Dock, pictures: Collection[str] = (), overlays: Collection[str] = ()) -> None:
    """Give a widget the desk. The layers with these roles are shown while it is in front."""
    session = dock.session
    front = session.layers.findChild(FrontWidget) or FrontWidget(session.layers)
    front.add(dock, pictures, overlays)
    if desk_of(session) is None and (canvas := canvas_of(session.viewer)) is not None:
        FewerPauses(session.viewer.layers, canvas.window())
        front.canvas = canvas
        ReadingDesk(session, canvas, front)


def desk_of(session: Session) -> "ReadingDesk | None":
    """That of a viewer that has a window, and has had a widget."""
    canvas = canvas_of(session.viewer)
    return None if canvas is None else canvas.findChild(ReadingDesk)


class ReadingDesk(QObject):
    """All of it is on the canvas only while a HistoLens widget is in sight."""

    def __init__(self, session: Session, canvas: QWidget, front: FrontWidget) -> None:
        super().__init__(canvas)
        self._session, self._canvas, self._front = session, canvas, front
        self.stays = False
        """Whether the bar is there even without an image or a widget."""
        self.ruler = RulerTool(session)
        self.swipe = Swipe(session, canvas)
        self.overlay = CanvasOverlay(session, canvas, self.ruler, self.swipe)
        self.overview = OverviewMap(session, canvas)
        self.bar = bar = ViewBar(session, canvas)
        self.ruler_button = self._add_tool(
            "ruler", "Ruler", self.ruler.toggle, "Measure a distance.", RULER_KEY
        )
        self.compare_button = self._add_tool(
            "compare",
            "Compare",
            self._toggle_swipe,
            "Show the original on the left of a line, and the result on its right.",
            COMPARE_KEY,
        )
        self.overview_button = self._add_tool(
            "picture_in_picture_top_right",
            "Overview",
            self._toggle_overview,
            "Show where the view is in the whole image.",
        )
        for key, action in (("Control-Z", self.ruler.undo), ("Escape", self.ruler.toggle)):
            bind_key(session.viewer, key, bar, action, self.ruler_button.isChecked)
        self.overview_button.setChecked(recall(_OVERVIEW, True))
        # napari can leave the box behind the brush's circle on the tissue, as a black dot.
        if circle := getattr(session.viewer.canvas.overlays, "_brush_circle", None):
            circle.box = False
        canvas.installEventFilter(self)
        camera = session.viewer.scene.camera
        camera.events.zoom.connect(self._follow_zoom)
        for event in (camera.events.center, camera.events.orientation):
            event.connect(self._follow_view)
        for event in (session.viewer.dims.events.ndisplay, session.viewer.canvas.grid.events):
            event.connect(self._on_arrangement_changed)
        for signal in (session.image_changed, front.changed, self.overview.loaded):
            signal.connect(self.arrange)
        for signal in (session.marks.changed, self.ruler.changed, self.swipe.moved):
            signal.connect(self._follow_view)
        bar.move(_MARGIN, _MARGIN)
        self.arrange()

    def eventFilter(self, _: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.Resize:
            self.arrange()
        return False

    def arrange(self) -> None:
        """Show and place each part."""
        is_open = self._is_open()
        is_away = not (self.stays or self._front.is_any_in_front)
        if self.swipe.is_on and (is_away or self.swipe.problem):
            self.swipe.turn(False)
        if self.ruler.is_in_hand and is_away:
            self.ruler.toggle()
        self.bar.setVisible(is_open or self.stays)
        self.bar.fit_to_canvas()
        self.bar.show_image_state()
        self.bar.adjustSize()
        for control in (self.ruler_button, self.overview_button):
            set_available(control, self._session.problem)
        set_available(self.compare_button, self._session.problem or self.swipe.problem)
        self.overlay.resize(self._canvas.size())
        self.overview.fit_to_canvas()
        left = self._canvas.width() - self.overview.width() - _MARGIN
        is_clear = left > self.bar.geometry().right() + _MARGIN
        self.overview.move(left, _MARGIN + (0 if is_clear else self.bar.geometry().bottom()))
        self.swipe.setVisible(is_open and self.swipe.is_on)
        self.swipe.apply()
        self._follow_view()

    def add_tool(self, tool: IconButton, *, first: bool = False) -> IconButton:
        """Put another button on the bar, and return it."""
        self.bar.add_tool(tool, first=first).show()
        self.arrange()
        return tool

    def _add_tool(
        self, glyph: str, name: str, action: Callable[[], object], tip: str, key: str = ""
    ) -> IconButton:
        tool = self.bar.add_tool(IconButton(glyph, name, action, tip, key=key, checkable=True))
        if key:
            bind_button(self._session.viewer, key, tool)
        return tool

    def _is_open(self) -> bool:
        viewer = self._session.viewer
        is_plain = viewer.dims.ndisplay == 2 and not viewer.canvas.grid.enabled
        is_wanted = self.stays or self._front.is_any_in_front
        return is_wanted and is_plain and self._session.slide is not None

    def _toggle_swipe(self) -> None:
        self.swipe.turn(not self.swipe.is_on)
        self._follow_view()

    def _toggle_overview(self) -> None:
        remember(_OVERVIEW, self.overview_button.isChecked())
        self._follow_view()

    def _on_arrangement_changed(self) -> None:
        self.arrange()

    def _follow_zoom(self) -> None:
        self.bar.show_zoom()
        self._follow_view()

    def _follow_view(self) -> None:
        is_open = self._is_open()
        self.ruler_button.setChecked(self.ruler.is_in_hand)
        self.compare_button.setChecked(self.swipe.is_on)
        self.overlay.setVisible(is_open and self.overlay.has_content)
        wants_map = is_open and self.overview_button.isChecked()
        self.overview.setVisible(wants_map and self.overview.is_useful)
        self.overlay.update()
        self.overview.update()
