"""The classes of an annotation file, for the user to tick those to import."""

from __future__ import annotations

from typing import TYPE_CHECKING

from qtpy.QtCore import QSize, Qt
from qtpy.QtGui import QColor
from qtpy.QtWidgets import QListWidget, QListWidgetItem, QSizePolicy

from histolens.common.wording import counted
from histolens.plugin.controls.basic import tooltip

if TYPE_CHECKING:
    from histolens.annotations import Outlines

_ROWS_IN_SIGHT = 6


class ClassChooser(QListWidget):
    """A row for each class, with its colour and the number of its regions."""

    def __init__(self) -> None:
        super().__init__()
        self._classes: tuple[str, ...] = ()
        self.setAccessibleName("Classes to import")
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setIconSize(QSize(12, 12))
        self.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Fixed)

    def show_classes(self, outlines: Outlines) -> None:
        """List the classes, with those ticked that are imported by default."""
        self.clear()
        self._classes, ticked = outlines.classes, set(outlines.roi_classes)
        for name, count in outlines.counts().items():
            item = QListWidgetItem(f"{name} ({counted(count, 'region')})")
            item.setToolTip(tooltip(name))
            item.setCheckState(Qt.CheckState.Checked if name in ticked else Qt.CheckState.Unchecked)
            if colour := outlines.colours[name]:
                item.setData(Qt.ItemDataRole.DecorationRole, QColor(*colour))
            self.addItem(item)
        heights = map(self.sizeHintForRow, range(min(self.count(), _ROWS_IN_SIGHT)))
        self.setFixedHeight(sum(heights) + 2 * self.frameWidth() + 4)

    def chosen(self) -> list[str]:
        """The ticked classes."""
        states = (self.item(row).checkState() for row in range(self.count()))
        pairs = zip(self._classes, states, strict=True)
        return [name for name, state in pairs if state == Qt.CheckState.Checked]
