"""The menu that adds, renames, recolours, merges and deletes classes."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, TypeAlias

from qtpy.QtGui import QColor
from qtpy.QtWidgets import QColorDialog, QInputDialog

from histolens.annotations import ClassList, LabelClass, Project
from histolens.annotations.labels.classes import NOT_ROI
from histolens.annotations.project.store import confirm_everywhere
from histolens.common.progress import Progress
from histolens.common.wording import counted
from histolens.plugin.controls.menu_button import Choices, MenuButton
from histolens.plugin.labels.editor import LabelsEditor
from histolens.plugin.session import Session

Edit: TypeAlias = Callable[[ClassList], ClassList]


class _Step(NamedTuple):
    """An edit that can be taken back."""

    what: str
    undo: Edit


class ClassMenu(MenuButton):
    """Its lines act on the class in use. Each is saved in the project at once."""

    def __init__(self, session: Session) -> None:
        tip = "Add classes such as Tumor and Stroma, or change the one in use."
        super().__init__("Classes", self._lines, "", tip)
        self._session, self._editor = session, LabelsEditor.of(session)
        self._steps: list[_Step] = []
        session.project.changed.connect(self._forget_steps)

    def _lines(self) -> Choices:
        brush = self._editor.brush
        classes, own = brush.classes, brush.in_use
        lines: list[tuple[str, Callable[[], object]]] = [
            ("Add a class…", self._add),
            (f"Rename {own.name}…", partial(self._rename, own)),
            (f"Change the colour of {own.name}…", partial(self._recolour, own)),
        ]
        others = [each for each in classes if each != own]
        lines += [(f"Merge {own.name} into {e.name}", partial(self._merge, own, e)) for e in others]
        if others:
            lines.append((f"Delete {own.name}", partial(self._delete, own)))
        if others and self._session.project.value:
            text = f"Confirm that no finished image lacks labels of {own.name}"
            lines.append((text, partial(self._settle, own)))
        retired = [each for each in classes.records if each.replaced_by is not None]
        lines += [(f"Bring back {e.name}", partial(self._bring_back, e)) for e in retired]
        if self._steps:
            lines.append((f"Undo: {self._steps[-1].what}", self._undo))
        return lines

    def _ask_name(self, title: str, name: str = "") -> str | None:
        name, accepted = QInputDialog.getText(self, title, "Name:", text=name)
        return name if accepted else None

    def _add(self) -> None:
        if (name := self._ask_name("Add a class")) is None:
            return

        def added(classes: ClassList) -> None:
            new = classes[-1]
            self._done(f"Added {new.name}", lambda now: now.deleted(new.id))
            self._editor.brush.choose(new.id)
            self._editor.brush.taken_up.emit()

        self._editor.edit_classes(lambda classes: classes.added(name), added)

    def _rename(self, own: LabelClass) -> None:
        if (name := self._ask_name("Rename the class", own.name)) not in (None, own.name):
            self._edit(
                f"Renamed {own.name} to {name}",
                lambda classes: classes.renamed(own.id, name or ""),
                lambda classes: classes.renamed(own.id, own.name),
            )

    def _recolour(self, own: LabelClass) -> None:
        if (colour := QColorDialog.getColor(QColor(own.colour), self)).isValid():
            self._edit(
                f"Changed the colour of {own.name}",
                lambda classes: classes.recoloured(own.id, colour.name()),
                lambda classes: classes.recoloured(own.id, own.colour),
            )

    def _merge(self, own: LabelClass, other: LabelClass) -> None:
        self._edit(
            f"Merged {own.name} into {other.name}",
            lambda classes: classes.merged(own.id, other.id),
            lambda classes: classes.brought_back(own.id),
        )

    def _delete(self, own: LabelClass) -> None:
        self._edit(
            f"Deleted {own.name}",
            lambda classes: classes.deleted(own.id),
            lambda classes: classes.brought_back(own.id),
            f"What was drawn as {own.name} counts as {NOT_ROI}.",
        )

    def _bring_back(self, old: LabelClass) -> None:
        into = old.replaced_by
        self._edit(
            f"Brought back {old.name}",
            lambda classes: classes.brought_back(old.id),
            lambda classes: classes.merged(old.id, into) if into else classes.deleted(old.id),
        )

    def _settle(self, own: LabelClass) -> None:
        project: Project = self._session.project.value
        editor = self._editor

        def settle(progress: Progress) -> int:
            editor.flush()
            return confirm_everywhere(project, own.id, progress)

        def report(count: int) -> None:
            editor.said.emit(f"{own.name} is now known in {counted(count + here, 'more image')}.")
            editor.sync()

        here = int(editor.settle([own.id]))
        editor.writes.submit(settle, report)

    def _edit(self, what: str, edit: Edit, undo: Edit, note: str = "") -> None:
        self._editor.edit_classes(edit, lambda _: self._done(what, undo, note))

    def _done(self, what: str, undo: Edit, note: str = "") -> None:
        self._steps.append(_Step(what, undo))
        parts = f"{what}.", note, "“Undo” under Classes takes it back."
        self._editor.said.emit(" ".join(filter(None, parts)))

    def _undo(self) -> None:
        what, undo = self._steps.pop()
        self._editor.edit_classes(undo, lambda _: self._editor.said.emit(f"Undone: {what}."))

    def _forget_steps(self) -> None:
        self._steps.clear()
