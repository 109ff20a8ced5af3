"""Adding a reader, which is how a project comes to have the Readers tab."""

from qtpy.QtWidgets import QInputDialog, QWidget

from histolens.annotations.readers.roster import add_reader
from histolens.common.progress import Progress
from histolens.plugin.controls.status import StatusLine
from histolens.plugin.detection.project.project_changes import change_project
from histolens.plugin.labels.editor import LabelsEditor
from histolens.plugin.session import Session


def ask_for_reader(parent: QWidget, session: Session, status: StatusLine) -> None:
    """Add a reader to the open project. The first time, its present labels get a name too."""
    project, first = session.project.value, LabelsEditor.of(session).annotator
    if not project.readers:
        question = "Whose are the labels that the project has so far?"
        first, accepted = QInputDialog.getText(parent, "First reader", question, text=first)
        if not accepted:
            return
    name, accepted = QInputDialog.getText(parent, "Add a reader", "The new reader's name:")

    def add(_: Progress) -> list[str]:
        whose = add_reader(project, name, first).whose
        return [f"Added {whose}. Choose them under “Labels of”, or import their files in Readers."]

    if accepted:
        change_project(session, status, add)
