"""A list of files and folders that accepts drag and drop."""

from collections.abc import Iterable
from pathlib import Path

from qtpy.QtCore import Qt, Signal
from qtpy.QtGui import QDragEnterEvent, QDropEvent
from qtpy.QtWidgets import QAbstractItemView, QListWidget, QSizePolicy, QWidget

from histolens.plugin.controls.basic import stack, text_label


class PathList(QWidget):
    """Shows `hint` while it is empty. A list of one row holds only the newest path."""

    changed = Signal()

    def __init__(self, hint: str, rows: int) -> None:
        super().__init__()
        self.paths: list[Path] = []
        self._rows = rows
        self._hint = text_label(hint)
        self._hint.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self._hint.setStyleSheet("border: 1px dashed gray;")
        self._list = QListWidget()
        self._list.setUniformItemSizes(True)
        self._list.setTextElideMode(Qt.TextElideMode.ElideLeft)
        self._list.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self._list.setSelectionMode(QAbstractItemView.SelectionMode.ExtendedSelection)
        stack(self, self._hint, self._list)
        self._list.hide()
        self.setMinimumHeight(rows * (self.fontMetrics().height() + 4) + 10)
        if rows == 1:
            self.setFixedHeight(self.minimumHeight())
        else:
            self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Expanding)
        self.setAcceptDrops(True)

    def add(self, paths: Iterable[Path]) -> None:
        """Append those that are not listed yet."""
        listed = [*self.paths, *paths]
        self._show(listed[-1:] if self._rows == 1 else list(dict.fromkeys(listed)))

    def select_all(self) -> None:
        self._list.selectAll()

    def remove_selected(self) -> None:
        """Take the selected paths off the list, or all if none is selected."""
        selected = {index.row() for index in self._list.selectedIndexes()}
        self._show(
            [path for row, path in enumerate(self.paths) if selected and row not in selected]
        )

    def _show(self, paths: list[Path]) -> None:
        self.paths = paths
        self._list.clear()
        self._list.addItems([str(path) for path in paths])
        self._list.setVisible(bool(paths))
        self._hint.setVisible(not paths)
        self.changed.emit()

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        if event.mimeData().hasUrls():
            event.setDropAction(Qt.DropAction.CopyAction)
            event.accept()

    def dropEvent(self, event: QDropEvent) -> None:
        self.add(Path(url.toLocalFile()) for url in event.mimeData().urls() if url.isLocalFile())
        # Were it accepted as a move, a file manager could delete the files.
        self.dragEnterEvent(event)
