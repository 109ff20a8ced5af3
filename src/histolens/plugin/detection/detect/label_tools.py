"""The brushes, undo, and saving labels as ground truth."""

from collections.abc import Callable, Sequence
from functools import partial

from qtpy.QtCore import Signal
from qtpy.QtWidgets import QPushButton, QSizePolicy, QWidget

from histolens.annotations import State
from histolens.annotations.labels.classes import NOT_ROI
from histolens.annotations.project.document import Document
from histolens.common.parameter import Parameter
from histolens.common.wording import listed
from histolens.plugin.controls.basic import (
    button,
    column,
    heading,
    row,
    set_available,
    set_main,
    stack,
    text_label,
)
from histolens.plugin.controls.forms import ParameterSlider
from histolens.plugin.controls.icons import ABOVE_TEXT, ICON_ONLY, IconButton
from histolens.plugin.controls.keys import bind_button
from histolens.plugin.controls.menu_button import Choices, MenuButton
from histolens.plugin.controls.status import StatusLine
from histolens.plugin.detection.detect.class_buttons import ClassButtons, swatch, tool_button
from histolens.plugin.detection.detect.class_menu import ClassMenu
from histolens.plugin.detection.detect.outline_legend import OutlineLegend
from histolens.plugin.labels.editor import LabelsEditor
from histolens.plugin.labels.layer import DEFAULT_BRUSH_SIZE, NOT_ROI_COLOUR
from histolens.plugin.labels.navigator import Navigator
from histolens.plugin.session import Session

BRUSH_SIZE = Parameter(
    "brush_size", "Brush size", "The keys [ and ] change it too.", 1, 400, logarithmic=True
)

_TOOLS = {
    "Move": ("pan_zoom", "cursor_move", "Q", "Drag the image. Holding Space does this too."),
    "Brush": ("paint", "brush", "P", "Paint the chosen class. Detection never changes strokes."),
    "Polygon": (
        "polygon",
        "vector_polygon",
        "T",
        "Click the corners, then double-click the first. It is filled with the chosen class. "
        "Esc cancels it.",
    ),
    "Eraser": ("erase", "eraser", "E", "Remove labels. Detection leaves what you erase empty."),
}
"""napari's mode, the icon, the key and the tooltip."""
_PAINTING_MODES = ("paint", "polygon", "fill")


class LabelTools(QWidget):
    """Named buttons for the labels layer, and a line that says whether the work is saved."""

    next_step_changed = Signal()

    def __init__(
        self,
        session: Session,
        region_tools: Sequence[QWidget] = (),
        options: Sequence[QWidget] = (),
    ) -> None:
        super().__init__()
        self._session, self._editor = session, LabelsEditor.of(session)
        editor, navigator = self._editor, Navigator.of(session)
        self._brush = editor.brush
        self.next_step: QPushButton | None = None
        """The button that stands out, or None while there are no labels to act on."""
        self.classes = ClassButtons(self._take_brush)
        self.tools = {
            name: self._tool(glyph, name, partial(self._take_mode, mode), tip, key)
            for name, (mode, glyph, key, tip) in _TOOLS.items()
        }
        for control in self.tools.values():
            control.setCheckable(True)
        tip = "Paint what has no class. The detector learns from it."
        self.tools[NOT_ROI] = tool_button(NOT_ROI, partial(self._take_brush, None), tip)
        self.tools[NOT_ROI].setIcon(swatch(NOT_ROI_COLOUR))
        self.tools[NOT_ROI].setAccessibleName(f"{NOT_ROI} brush")
        self.class_menu = ClassMenu(session)
        self.unknown = text_label()
        tip = "Until then, the unlabelled tissue here does not teach the detector their absence."
        self._settling = column(
            self.unknown, button("Confirm that none is missing", editor.settle, tip)
        )
        self.brush_size = ParameterSlider(BRUSH_SIZE)
        tip = "Take back the last stroke or detection."
        self._undo = self._tool("undo", "Undo", editor.undo, tip, "Ctrl+Z")
        self._redo = self._tool("redo", "Redo", editor.redo, "Do it again.", "Ctrl+Shift+Z")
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
        self._previous = IconButton(
            "chevron_left",
            "Previous image",
            partial(navigator.step, -1),
            "The project's previous image.",
            key="Shift+N",
            style=ICON_ONLY,
        )
        self._next = button("Next image", partial(navigator.step, 1), "In the project. Key: N")
        self._next.setFixedWidth(self._next.sizeHint().width() + 14)
        tip = "Save as ground truth, and go to the next image. Key: G"
        self._save_and_next = button("Save and next", navigator.save_and_next, tip)
        self.legend = OutlineLegend(session)
        self._versions = MenuButton(
            "Earlier versions", self._version_choices, "None yet", "Go back to earlier labels."
        )
        self.saved, self.status = text_label(), StatusLine(self)
        self.trouble = StatusLine()
        move, brush, polygon, eraser, not_roi = self.tools.values()
        self._brushes = row(not_roi, self.class_menu)
        saving = row(self._save, self._save_and_next)
        # Fixed shares, so that neither moves when the other turns bold.
        for at, (control, share) in enumerate(((self._save, 3), (self._save_and_next, 2))):
            control.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
            saving.layout().setStretch(at, share)
        tools = (move, brush, polygon, *region_tools, eraser, self._undo, self._redo)
        stack(
            self,
            heading("Correct", *options),
            self._brushes,
            stack(QWidget(), *tools, across=True, spacing=2),
            self.brush_size,
            self.legend,
            heading("Accept", self._previous, self._next),
            self._review,
            saving,
            row(self._reopen, self._versions),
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
        for signal in (
            editor.changed,
            editor.synced,
            session.image_changed,
            session.project.changed,
        ):
            signal.connect(self._show_state)
        for signal in (editor.canvas.tool_changed, session.picking_changed):
            signal.connect(self._show_tool)
        self._brush.changed.connect(self._show_state)
        self._brush.taken_up.connect(self._take_painting_tool)
        self._show_state()

    def _take_brush(self, class_id: int | None) -> None:
        self._brush.choose(class_id)
        self._take_mode("paint")

    def _tool(
        self, glyph: str, name: str, action: Callable[[], object], tip: str, key: str
    ) -> IconButton:
        control = IconButton(glyph, name, action, tip, key=key, style=ABOVE_TEXT)
        bind_button(self._session.viewer, key.replace("Ctrl", "Control").replace("+", "-"), control)
        return control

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
        for name, (tool_mode, *_) in _TOOLS.items():
            self.tools[name].setChecked(tool_mode == (mode or ("pan_zoom" if is_free else None)))
        # Among several classes, the one in use matters with every tool.
        is_shown = mode in _PAINTING_MODES or len(brush.classes) > 1
        self.tools[NOT_ROI].setChecked(is_shown and brush.paints_not_roi)
        for class_id, control in self.classes.buttons.items():
            control.setChecked(
                is_shown and not brush.paints_not_roi and class_id == brush.in_use.id
            )
        self.brush_size.set_value(layer.brush_size if layer is not None else DEFAULT_BRUSH_SIZE)

    def _show_classes(self) -> None:
        classes, annotation = self._brush.classes, self._editor.annotation
        self.classes.show_classes(classes)
        # A lone class shares its row with the other brushes.
        layout = self._brushes.layout() if len(classes) == 1 else self.layout()
        if layout.indexOf(self.classes) < 0:
            layout.insertWidget(int(layout is self.layout()), self.classes)
        self.classes.setMinimumWidth(self.tools[NOT_ROI].sizeHint().width())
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
        for control in (self._previous, self._next, self._save_and_next):
            control.setVisible(self._session.project.value is not None)
        self._show_next_step()
        self._show_tool()

    def _show_next_step(self) -> None:
        annotation = self._editor.annotation
        areas = annotation.snapshot.areas if annotation else ()
        if annotation is None or not (areas or annotation.snapshot.tiles):
            step = None
        elif areas and all(area.is_finished for area in areas):
            step = self._save if self._next.isHidden() else self._next
        elif self._review.isHidden():
            step = self._save if self._next.isHidden() else self._save_and_next
        else:
            step = self._save if areas else self._review
        for control in (self._review, self._save, self._save_and_next, self._next):
            set_main(control, control is step, is_small=control in (self._review, self._next))
        self.next_step = step
        self.next_step_changed.emit()


def _state_of(document: Document) -> str:
    annotation, project = document.annotation, document.project
    if document.problem or not annotation.has_work:
        return (
            "Dashed outlines are only a proposal."
            if annotation.snapshot.keys_with([State.PROPOSED])
            else ""
        )
    if not document.is_saved:
        return "Saving…"
    if project is None or document.entry is None:
        return "Saved on this computer, but in no project yet."
    what = "Saved as ground truth" if annotation.is_finished else "Work in progress saved"
    disputes = " What is yellow is disputed, and does not train." * annotation.has_disputes
    return f"{what} in {project.folder.name}.{disputes}"
