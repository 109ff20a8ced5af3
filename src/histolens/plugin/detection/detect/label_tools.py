"""The brushes, undo, and saving labels as ground truth."""

from functools import partial

from qtpy.QtGui import QColor, QIcon, QPixmap
from qtpy.QtWidgets import QPushButton, QWidget

from histolens.annotations import State
from histolens.annotations.project.document import Document
from histolens.common.parameter import Parameter
from histolens.plugin.controls.basic import (
    button,
    row,
    set_available,
    stack,
    text_label,
)
from histolens.plugin.controls.forms import ParameterSlider
from histolens.plugin.controls.menu_button import Choices, MenuButton
from histolens.plugin.controls.status import StatusLine
from histolens.plugin.labels.editor import LabelsEditor
from histolens.plugin.labels.layer import COLOURS, DEFAULT_BRUSH_SIZE
from histolens.plugin.session import Session

BRUSH_SIZE = Parameter(
    "brush_size", "Brush size", "The keys [ and ] change it too.", 1, 400, logarithmic=True
)

_TOOLS = {
    "ROI": ("paint", State.ROI, "Paint what is ROI. Detection never changes your strokes."),
    "Not ROI": ("paint", State.NOT_ROI, "Paint what is not ROI. The detector learns from it."),
    "Eraser": ("erase", None, "Remove labels. Detection leaves what you erase empty."),
    "Polygon": (
        "polygon",
        None,
        "Click the corners, then double-click the first. It is filled as ROI or Not ROI, "
        "whichever brush you used last. Esc cancels it.",
    ),
    "Move": ("pan_zoom", None, "Drag the image. Holding the space bar does this with any tool."),
}
_IN_HAND = "QPushButton:checked { border: 2px solid #0b6bcb; font-weight: bold; }"


class LabelTools(QWidget):
    """Named buttons for the labels layer, and a line that says whether the work is saved."""

    def __init__(self, session: Session, *more_buttons: QWidget) -> None:
        super().__init__()
        self._session, self._editor = session, LabelsEditor.of(session)
        editor = self._editor
        self._last_brush = State.ROI
        self.tools = {name: self._tool_button(name) for name in _TOOLS}
        self.brush_size = ParameterSlider(BRUSH_SIZE)
        self._undo = button("Undo", editor.undo, "Take back the last stroke or detection (Ctrl+Z).")
        self._redo = button("Redo", editor.redo, "Ctrl+Shift+Z")
        self._review = button(
            "Mark view as reviewed",
            editor.review_view,
            "Say that the labels on screen are right and complete. On a slide, only reviewed "
            "areas become ground truth.",
        )
        self._save = button(
            "Save as ground truth",
            editor.save_ground_truth,
            "Accept what is shown, count the unmarked rest as Not ROI, and add the image to the "
            "project.",
        )
        self._reopen = button(
            "Reopen", editor.reopen, "Withdraw the ground truth, so that detection can change it."
        )
        self._hide = button(
            "Hide labels",
            self._toggle_hidden,
            "Look at the bare tissue. Any edit shows them again.",
        )
        self._hide.setCheckable(True)
        self._versions = MenuButton(
            "Earlier versions", self._version_choices, "None yet", "Go back to earlier labels."
        )
        self.saved, self.status = text_label(), StatusLine()
        self.trouble = StatusLine()
        roi, not_roi, eraser, polygon, move = self.tools.values()
        stack(
            self,
            row(roi, not_roi, eraser),
            row(polygon, move, self._undo, self._redo),
            self.brush_size,
            row(self._hide, self._versions),
            self._review,
            row(self._save, self._reopen),
            # Above the messages, which change in height.
            *more_buttons,
            self.saved,
            self.trouble,
            self.status,
        )
        self.status.watch(editor.writes)
        self.brush_size.changed.connect(self._set_brush_size)
        editor.said.connect(self.status.say)
        editor.warned.connect(self.status.warn)
        editor.edited.connect(self._clear_status)
        session.image_changing.connect(self._clear_status)
        for signal in (editor.changed, editor.synced, session.image_changed):
            signal.connect(self._show_state)
        for signal in (editor.canvas.tool_changed, session.picking_changed):
            signal.connect(self._show_tool)
        self._show_state()

    def _tool_button(self, name: str) -> QPushButton:
        _, state, tip = _TOOLS[name]
        control = button(name, partial(self._take_tool, name), tip)
        control.setCheckable(True)
        control.setStyleSheet(_IN_HAND)
        if state is not None:
            control.setIcon(_swatch(state))
            control.setAccessibleName(f"{name} brush")
        return control

    def _take_tool(self, name: str) -> None:
        mode, state, _ = _TOOLS[name]
        self._session.stop_picking()
        if mode != "polygon":
            self._editor.canvas.drop_polygon()
        if (layer := self._editor.show()) is not None:
            self._last_brush = state or self._last_brush
            layer.editable = True
            self._session.viewer.layers.selection.active = layer
            layer.selected_label, layer.mode = int(self._last_brush), mode
        self._show_tool()

    def _toggle_hidden(self) -> None:
        if (layer := self._editor.layer) is not None:
            layer.visible = not layer.visible
        self._show_tool()

    def _set_brush_size(self, size: float) -> None:
        if (layer := self._editor.show()) is not None:
            layer.brush_size = round(size)

    def _version_choices(self) -> Choices:
        versions = self._editor.document.versions() if self._editor.document else []
        return [
            (
                f"{version.time.astimezone():%d %b %Y, %H:%M:%S} ({version.kind})",
                partial(self._editor.restore, version.path),
            )
            for version in versions
        ]

    def _clear_status(self) -> None:
        self.status.say()

    def _show_tool(self) -> None:
        layer = self._editor.layer
        active, is_free = self._session.viewer.layers.selection.active, self._session.picker is None
        for name, (mode, state, _) in _TOOLS.items():
            in_hand = is_free and layer is not None and layer is active and layer.mode == mode
            self.tools[name].setChecked(in_hand and state in (None, active.selected_label))
        self.tools["Polygon"].setIcon(_swatch(self._last_brush))
        self._hide.setChecked(layer is not None and not layer.visible)
        set_available(self._hide, "" if layer is not None else "No labels are shown.")
        self.brush_size.set_value(layer.brush_size if layer is not None else DEFAULT_BRUSH_SIZE)

    def _show_state(self) -> None:
        document, no_image = self._editor.document, self._session.problem
        for control in (*self.tools.values(), self.brush_size, self._save, self._versions):
            set_available(control, no_image)
        history = document.annotation.history if document else None
        set_available(self._undo, "" if history and history.last_step else "Nothing to undo.")
        set_available(self._redo, "" if history and history.can_redo else "Nothing to redo.")
        self._review.setVisible(document is not None and not document.slide.is_field)
        has_areas = document is not None and document.annotation.snapshot.areas
        set_available(self._reopen, "" if has_areas else "Nothing here is ground truth yet.")
        self.saved.setText(_state_of(document) if document else "")
        self.trouble.warn(self._editor.saving.problem() or (document.problem if document else ""))
        self._show_tool()


def _swatch(state: State) -> QIcon:
    swatch = QPixmap(12, 12)
    swatch.fill(QColor(COLOURS[state]))
    return QIcon(swatch)


def _state_of(document: Document) -> str:
    annotation, project = document.annotation, document.project
    if document.problem or not annotation.has_work:
        return (
            "Light green is only a proposal."
            if annotation.snapshot.keys_with([State.PROPOSED])
            else ""
        )
    if not document.is_saved:
        return "Saving…"
    if project is None or document.entry is None:
        return "Saved on this computer, but in no project yet."
    what = "Saved as ground truth" if annotation.is_finished else "Work in progress saved"
    return f"{what} in {project.folder.name}."
