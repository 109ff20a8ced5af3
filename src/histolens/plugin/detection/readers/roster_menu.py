"""Adding readers, importing their files, and changing their settings."""

from collections.abc import Callable
from functools import partial

from qtpy.QtWidgets import QInputDialog

import histolens.annotations
from histolens.annotations import Project
from histolens.annotations.project.entries import Reader
from histolens.annotations.readers.roster import change_reader
from histolens.common.progress import Progress
from histolens.plugin.controls.dialogs import ask_folder
from histolens.plugin.controls.menu_button import Choices, MenuButton
from histolens.plugin.controls.status import StatusLine
from histolens.plugin.detection.project.new_reader import ask_for_reader
from histolens.plugin.detection.project.project_changes import change_project
from histolens.plugin.session import Session


class RosterMenu(MenuButton):
    """Each of its lines is saved in the project at once."""

    def __init__(self, session: Session, status: StatusLine) -> None:
        tip = "Add a reader, import a colleague's files, or change who works blind."
        super().__init__("Add, import, change", self._lines, "Open a project first", tip)
        self._session, self._status = session, status

    def _lines(self) -> Choices:
        project: Project | None = self._session.project.value
        if project is None:
            return []
        lines: list[tuple[str, Callable[[], object]]] = [
            ("Add a reader…", partial(ask_for_reader, self, self._session, self._status))
        ]
        for each in project.readers:
            name, edit = each.name, partial(self._edit, each)
            lines += [
                (f"{name}: import a folder of masks or outlines…", partial(self._import, each)),
                (
                    f"{name}: {'see the others' if each.is_blind else 'work blind'}",
                    partial(edit, is_blind=not each.is_blind),
                ),
                (
                    f"{name}: {'leave out of' if each.in_consensus else 'count in'} the consensus",
                    partial(edit, in_consensus=not each.in_consensus),
                ),
                (f"{name}: rename…", partial(self._rename, each)),
            ]
        return lines

    def _import(self, reader: Reader) -> None:
        project: Project = self._session.project.value

        def job(progress: Progress) -> list[str]:
            assert folder is not None
            theirs = project.as_reader(reader.id)
            return histolens.annotations.import_reading(theirs, folder, progress)

        if folder := ask_folder(self, "Choose the folder of masks or outlines"):
            change_project(self._session, self._status, job)

    def _rename(self, reader: Reader) -> None:
        name, accepted = QInputDialog.getText(self, "Rename the reader", "Name:", text=reader.name)
        if accepted:
            self._edit(reader, name=name)

    def _edit(self, reader: Reader, **values: str | bool) -> None:
        project: Project = self._session.project.value
        change_project(
            self._session, self._status, lambda _: change_reader(project, reader.id, **values)
        )
