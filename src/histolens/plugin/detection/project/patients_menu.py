"""Saying which patient each image is from."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from histolens.plugin.controls.dialogs import TABLE_FILTER, ask_file
from histolens.plugin.controls.menu_button import Choices, MenuButton
from histolens.plugin.controls.status import StatusLine
from histolens.plugin.detection.project.project_changes import change_project
from histolens.plugin.session import Session

if TYPE_CHECKING:
    from histolens.annotations import Project

_TIP = (
    "Results are summed for each patient, and a detector is tested only on other patients. To type "
    "one, select images and open “Your name, patient and files” in the Project tab."
)


class PatientsMenu(MenuButton):
    """Takes the patients from the images' folders, or from a table."""

    def __init__(self, session: Session, status: StatusLine) -> None:
        super().__init__("Set patients", self._ways, "", _TIP)
        self._session, self._status = session, status

    def _ways(self) -> Choices:
        from histolens.annotations.project.importing import apply_groups, group_by_folder

        def read_table() -> None:
            if path := ask_file(self, "Choose the table of images and patients", TABLE_FILTER):
                self._change(lambda project: apply_groups(project, path))

        return [
            ("Each folder is a patient", lambda: self._change(group_by_folder)),
            ("From a CSV or Excel table…", read_table),
        ]

    def _change(self, job: Callable[[Project], list[str]]) -> None:
        if (project := self._session.project.value) is not None:
            change_project(self._session, self._status, lambda _: job(project))
