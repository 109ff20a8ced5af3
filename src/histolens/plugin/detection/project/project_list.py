"""A project's images as a list. Only the rows on screen are ever read."""

from collections import deque
from typing import Any

import numpy as np
from cachetools import LRUCache
from qtpy.QtCore import QAbstractListModel, QModelIndex, QObject, QSize, Qt
from qtpy.QtGui import QColor, QIcon, QPixmap

from histolens.annotations import Project
from histolens.annotations.project.entries import Entry, Status
from histolens.annotations.study.listing import Listing
from histolens.common.errors import HistoLensError
from histolens.common.progress import Progress
from histolens.plugin.controls.basic import pixmap, tooltip
from histolens.plugin.jobs import Runner

THUMBNAIL = QSize(48, 38)
_MARKS = {Status.NEW: "○", Status.IN_PROGRESS: "◐", Status.FINISHED: "●"}
_ROWS_ON_SCREEN = 16


class ProjectList(QAbstractListModel):
    """Rows with a thumbnail, the name, the status, the group, magnification and annotator."""

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.entries: tuple[Entry, ...] = ()
        self._project: Project | None = None
        self._shown: tuple[tuple[Entry, ...], Listing] | None = None
        self._pictures: LRUCache[str, tuple[QIcon, str]] = LRUCache(4 * _ROWS_ON_SCREEN)
        """The thumbnail of each image, or a blank and why the image cannot be opened."""
        self._wanted: deque[Entry] = deque(maxlen=_ROWS_ON_SCREEN)
        self._reader = Runner(self)
        blank = QPixmap(THUMBNAIL)
        blank.fill(QColor(128, 128, 128, 60))
        self._blank = QIcon(blank)

    def show(self, project: Project | None, listing: Listing) -> bool:
        """Follow the project, and return whether it changed. The selection stays if rows do."""
        shown = project.entries if project else (), listing
        if project is self._project and shown == self._shown:
            return False
        self._shown, entries = shown, listing.of(shown[0])
        if project is self._project and [e.id for e in entries] == [e.id for e in self.entries]:
            self.entries = entries
            self._repaint()
        else:
            self.beginResetModel()
            self._project, self.entries = project, entries
            self.endResetModel()
            self.check_again()
        return True

    def check_again(self) -> None:
        """Read the images again, since they may have been moved or found."""
        self._reader.cancel()
        self._wanted.clear()
        self._pictures.clear()
        self._repaint()

    def rowCount(self, parent: QModelIndex | None = None) -> int:
        return 0 if parent is not None and parent.isValid() else len(self.entries)

    def data(self, index: QModelIndex, role: int = Qt.ItemDataRole.DisplayRole) -> Any:
        entry = self.entries[index.row()]
        icon, problem = self._pictures.get(entry.id, (None, ""))
        if role == Qt.ItemDataRole.DecorationRole:
            if icon is None and entry not in self._wanted:
                self._wanted.append(entry)
                self._read_next()
            return self._blank if icon is None else icon
        if role == Qt.ItemDataRole.DisplayRole:
            return f"{'⚠ ' if problem else ''}{entry.name}\n{_details(entry)}"
        if role == Qt.ItemDataRole.ToolTipRole:
            return tooltip(problem or f"{entry.name}: {_details(entry)}")
        return None

    def _read_next(self) -> None:
        if self._reader.busy or not self._wanted or (project := self._project) is None:
            return
        entry = self._wanted[0]

        def read(_: Progress) -> np.ndarray | str:
            try:
                with project.open_image(entry) as slide:
                    return slide.thumbnail(2 * THUMBNAIL.width())
            except HistoLensError as error:
                return str(error)

        def show(result: np.ndarray | str) -> None:
            picture = (self._blank, result) if isinstance(result, str) else (_icon(result), "")
            self._pictures[entry.id] = picture
            if entry in self._wanted:
                self._wanted.remove(entry)
            self._repaint()
            self._read_next()

        self._reader.submit(read, show)

    def _repaint(self) -> None:
        if self.entries:
            self.dataChanged.emit(self.index(0), self.index(len(self.entries) - 1))


def _icon(rgb: np.ndarray) -> QIcon:
    """All of one shape, so that the names line up."""
    filled = pixmap(rgb).scaled(2 * THUMBNAIL, Qt.AspectRatioMode.KeepAspectRatioByExpanding)
    width, height = 2 * THUMBNAIL.width(), 2 * THUMBNAIL.height()
    left, top = (filled.width() - width) // 2, (filled.height() - height) // 2
    picture = filled.copy(left, top, width, height)
    icon = QIcon(picture)
    # Qt would tint the selected one blue, which reads as another stain.
    icon.addPixmap(picture, QIcon.Mode.Selected)
    return icon


def _details(entry: Entry) -> str:
    magnification = f"{entry.magnification:g}×" if entry.magnification else ""
    status = f"{_MARKS[entry.status]} {entry.status}"
    is_open = entry.status != Status.FINISHED and entry.uncertainty is not None
    doubt = f"{entry.uncertainty:.0%} uncertain" if is_open else ""
    return " · ".join(filter(None, (status, entry.group, doubt, magnification, entry.annotator)))
