"""Adding a reader, which is how a project comes to have the Readers tab."""

from collections.abc import Callable

from qtpy.compat import isalive
from qtpy.QtWidgets import QInputDialog, QWidget

from histolens.annotations.readers.roster import add_reader
from histolens.common.progress import Progress
from histolens.common.wording import first_lines
from histolens.plugin.controls.status import StatusLine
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
        change_readers(session, status, add)


def change_readers(
    session: Session, status: StatusLine, job: Callable[[Progress], list[str] | None]
) -> None:
    """Queue a change to the readers or their labels, and show the notes that it returns."""
    editor = LabelsEditor.of(session)

    def finish(notes: list[str] | None) -> None:
        editor.sync()
        # The queue belongs to the session, so it outlives the panel.
        if notes and isalive(status):
            status.say(first_lines(notes))

    status.say()
    session.project_writes.submit(job, finish)
