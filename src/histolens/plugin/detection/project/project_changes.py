"""Changes to the open project, which go on when their panel is closed."""

from collections.abc import Callable

from qtpy.compat import isalive

from histolens.common.progress import Progress
from histolens.common.wording import first_lines
from histolens.plugin.controls.status import StatusLine
from histolens.plugin.labels.editor import LabelsEditor
from histolens.plugin.session import Session


def change_project(
    session: Session, status: StatusLine, job: Callable[[Progress], list[str] | None]
) -> None:
    """Queue a change to its list, readers or labels, and show the notes that it returns."""
    editor = LabelsEditor.of(session)

    def finish(notes: list[str] | None) -> None:
        editor.sync()
        # The queue belongs to the session, so it outlives the panel.
        if notes and isalive(status):
            status.say(first_lines(notes))

    status.say()
    session.project_writes.submit(job, finish)
