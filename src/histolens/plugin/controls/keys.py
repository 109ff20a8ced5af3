"""Keys that work wherever the focus is, for the controls that are in sight."""

from collections.abc import Callable

from napari.components import ViewerModel
from napari.utils.key_bindings import coerce_keybinding
from qtpy.compat import isalive
from qtpy.QtCore import QObject, Qt
from qtpy.QtGui import QKeyEvent, QKeySequence
from qtpy.QtWidgets import QAbstractButton, QListView, QWidget


class _KeyActions:
    """Everything that one key can do. The first whose control is in sight is done."""

    def __init__(self) -> None:
        self.actions: list[tuple[QWidget, Callable[[], object], Callable[[], bool]]] = []

    def press(self) -> None:
        self.actions = [each for each in self.actions if isalive(each[0])]
        for control, action, applies in self.actions:
            if control.isEnabled() and is_in_sight(control) and applies():
                action()
                return


def is_in_sight(control: QWidget) -> bool:
    """Whether it is shown, and its widget is not behind another tab. It may be scrolled away."""
    owner: QObject | None = control
    while owner is not None and not hasattr(owner, "is_in_front"):
        owner = owner.parent()
    return control.isVisible() and getattr(owner, "is_in_front", True)


def bind_key(
    viewer: ViewerModel,
    key: str,
    control: QWidget,
    action: Callable[[], object],
    applies: Callable[[], bool] = lambda: True,
) -> None:
    """Have `key` call `action` while `control` is in sight. A key of the user's own is left."""
    if (bound := viewer.keymap.get(coerce_keybinding(key))) is None:
        actions = _KeyActions()

        def bound(_: ViewerModel) -> None:
            actions.press()

        vars(bound)["histolens"] = actions
        viewer.bind_key(key, bound)
    if (ours := getattr(bound, "histolens", None)) is not None:
        ours.actions.append((control, action, applies))


def bind_button(viewer: ViewerModel, key: str, control: QAbstractButton) -> None:
    """Have `key` click a button."""
    bind_key(viewer, key, control, control.click)


class SelectableList(QListView):
    """Takes Ctrl+A, and leaves all other keys to the viewer."""

    def __init__(self, viewer: ViewerModel) -> None:
        super().__init__()
        self.setSelectionMode(QListView.SelectionMode.ExtendedSelection)
        self.setFocusPolicy(Qt.FocusPolicy.ClickFocus)
        bind_key(viewer, "Control-A", self, self.selectAll)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.matches(QKeySequence.StandardKey.SelectAll):
            self.selectAll()
        else:
            event.ignore()
