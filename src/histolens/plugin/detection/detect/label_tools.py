"""The brushes, undo, and saving labels as ground truth."""

from functools import partial

from qtpy.QtWidgets import QWidget

from histolens.annotations import State
from histolens.annotations.labels.classes import NOT_ROI
from histolens.annotations.project.document import Document
from histolens.common.parameter import Parameter
from histolens.common.wording import listed
from histolens.plugin.controls.basic import (
    button,
    column,
    row,
    set_available,
    stack,
    text_label,
)
from histolens.plugin.controls.forms import ParameterSlider
from histolens.plugin.controls.menu_button import Choices, MenuButton
from histolens.plugin.controls.status import StatusLine
from histolens.plugin.detection.detect.class_buttons import ClassButtons, swatch, tool_button
from histolens.plugin.detection.detect.class_menu import ClassMenu
from histolens.plugin.labels.editor import LabelsEditor
from histolens.plugin.labels.layer import DEFAULT_BRUSH_SIZE, NOT_ROI_COLOUR
from histolens.plugin.session import Session

BRUSH_SIZE = Parameter(
    "brush_size", "Brush size", "The keys [ and ] change it too.", 1, 400, logarithmic=True
)

_TOOLS = {
    NOT_ROI: ("paint", "Paint what has no class. The detector learns from it."),
    "Eraser": ("erase", "Remove labels. Detection leaves what you erase empty."),
    "Polygon": (
        "polygon",
        "Click the corners, then double-click the first. It is filled with the brush that you "
        "used last. Esc cancels it.",
    ),
    "Move": ("pan_zoom", "Drag the image. Holding the space bar does this with any tool."),
}
_PAINTING_MODES = ("paint", "polygon", "fill")


class LabelTools(QWidget):
    """Named buttons for the labels layer, and a line that says whether the work is saved."""

    def __init__(self, session: Session, *more_buttons: QWidget) -> None:
        super().__init__()
        self._session, self._editor = session, LabelsEditor.of(session)
        editor = self._editor
        self._brush = editor.brush
        self.classes = ClassButtons(self._take_brush)
        self.tools = {
            name: tool_button(name, partial(self._take_tool, name), tip)
            for name, (_, tip) in _TOOLS.items()
        }
        self.tools[NOT_ROI].setIcon(swatch(NOT_ROI_COLOUR))
        self.tools[NOT_ROI].setAccessibleName(f"{NOT_ROI} brush")
        self.class_menu = ClassMenu(session)
        self.unknown = text_label()
        tip = "Until then, the unlabelled tissue here does not teach the detector their absence."
        self._settling = column(
            self.unknown, button("Confirm that none is missing", editor.settle, tip)
        )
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
        not_roi, eraser, polygon, move = self.tools.values()
        self._brushes = row(not_roi, eraser, self.class_menu)
        stack(
            self,
            self.classes,
            self._brushes,
            row(polygon, move, self._undo, self._redo),
            self.brush_size,
            row(self._hide, self._versions),
            self._review,
            row(self._save, self._reopen),
            # Above the messages, which change in height.
            *more_buttons,
            self.saved,
            self._settling,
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
        self._brush.changed.connect(self._show_state)
        self._brush.taken_up.connect(self._take_painting_tool)
        self._show_state()

    def _take_brush(self, class_id: int | None) -> None:
        self._brush.choose(class_id)
        self._take_mode("paint")

    def _take_tool(self, name: str) -> None:
        if name == NOT_ROI:
            self._take_brush(None)
        else:
            self._take_mode(_TOOLS[name][0])

    def _take_painting_tool(self) -> None:
        """A polygon, the fill bucket or “Click a region” stays in hand for the other class."""
        layer = self._editor.layer
        if self._session.picker is None:
            self._take_mode(layer.mode if layer and layer.mode in _PAINTING_MODES else "paint")

    def _take_mode(self, mode: str) -> None:
        self._session.stop_picking()
        if mode != "polygon":
            self._editor.canvas.drop_polygon()
        if (layer := self._editor.show()) is not None:
            layer.editable = True
            self._session.viewer.layers.selection.active = layer
            layer.set_brush(self._brush.value)
            layer.mode = mode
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
        mode = layer.mode if is_free and layer is not None and layer is active else None
        brush = self._brush
        for name, (tool_mode, _) in _TOOLS.items():
            self.tools[name].setChecked(
                mode == tool_mode and (name != NOT_ROI or brush.paints_not_roi)
            )
        # Among several classes, the one in use matters with every tool.
        is_shown = not brush.paints_not_roi if mode == "paint" else len(brush.classes) > 1
        for class_id, control in self.classes.buttons.items():
            control.setChecked(is_shown and class_id == brush.in_use.id)
        colour = NOT_ROI_COLOUR if brush.paints_not_roi else brush.in_use.colour
        self.tools["Polygon"].setIcon(swatch(colour))
        self._hide.setChecked(layer is not None and not layer.visible)
        set_available(self._hide, "" if layer is not None else "No labels are shown.")
        self.brush_size.set_value(layer.brush_size if layer is not None else DEFAULT_BRUSH_SIZE)

    def _show_classes(self) -> None:
        classes, annotation = self._brush.classes, self._editor.annotation
        self.classes.show_classes(classes)
        # A lone class shares its row with the other brushes.
        layout = self._brushes.layout() if len(classes) == 1 else self.layout()
        if layout.indexOf(self.classes) < 0:
            layout.insertWidget(0, self.classes)
        self.classes.setMinimumWidth(self.tools["Eraser"].sizeHint().width())
        unknown = [each.name for each in annotation.unknown_classes()] if annotation else []
        self.unknown.setText(
            f"Added after this image was finished, so unknown here: {listed(unknown)}. "
            "Paint any that you see."
        )
        self._settling.setVisible(bool(unknown))

    def _show_state(self) -> None:
        document, no_image = self._editor.document, self._session.problem
        self._show_classes()
        for control in (
            *self.classes.buttons.values(),
            *self.tools.values(),
            self.brush_size,
            self._save,
            self._versions,
        ):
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


def _state_of(document: Document) -> str:
    annotation, project = document.annotation, document.project
    if document.problem or not annotation.has_work:
        return (
            "The lighter colours are only a proposal."
            if annotation.snapshot.keys_with([State.PROPOSED])
            else ""
        )
    if not document.is_saved:
        return "Saving…"
    if project is None or document.entry is None:
        return "Saved on this computer, but in no project yet."
    what = "Saved as ground truth" if annotation.is_finished else "Work in progress saved"
    return f"{what} in {project.folder.name}."
