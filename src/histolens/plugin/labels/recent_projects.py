"""The projects that were opened last. Any of them may be on a drive that no longer answers."""

import threading
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from qtpy.compat import isalive
from qtpy.QtCore import QObject

from histolens.annotations.project.work_lists import split_reader
from histolens.plugin.jobs import call_soon
from histolens.plugin.preferences import recall, remember

Answer = TypeVar("Answer")

_LAST, _RECENT = "project", "recent projects"
_MOST = 6


def last_project() -> Path | None:
    """The one that was open when HistoLens was last used."""
    return Path(name) if (name := recall(_LAST, "")) else None


def recent_projects() -> list[Path]:
    """The newest first, each as the reader who had it. Their folders are not touched."""
    names = recall(_RECENT, [recall(_LAST, "")])
    return [Path(name) for name in names if name and isinstance(name, str)][:_MOST]


def note_project(folder: Path | None) -> None:
    """Remember that this project is open, or that none is."""
    if folder is not None:
        remember(_RECENT, [str(folder), *_others(folder)[: _MOST - 1]])
    remember(_LAST, str(folder or ""))


def forget_project(folder: Path) -> None:
    """Take a project off the list."""
    remember(_RECENT, [*_others(folder)])


def ask_drive(
    asker: QObject, question: Callable[[], Answer], on_answer: Callable[[Answer], None]
) -> None:
    """Run `question` where it holds up neither the window, nor other work, nor quitting."""

    def ask() -> None:
        answer = question()
        if threading.main_thread().is_alive():
            call_soon(lambda: on_answer(answer) if isalive(asker) else None)

    threading.Thread(target=ask, name="histolens-job", daemon=True).start()


def _others(folder: Path) -> list[str]:
    project = split_reader(folder)[0]
    return [str(each) for each in recent_projects() if split_reader(each)[0] != project]
