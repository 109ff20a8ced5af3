"""The choices that only a batch has."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

from qtpy.QtCore import Signal
from qtpy.QtWidgets import QCheckBox, QHBoxLayout, QLabel, QVBoxLayout, QWidget

from histolens.batch.batch_parameters import DEFAULT_MEMORY_GB, FIELD_FORMATS, MEMORY, SHARING
from histolens.plugin.controls.basic import NumberBox, button, column, combo_box, row, tooltip
from histolens.plugin.controls.dialogs import ask_file
from histolens.plugin.controls.path_list import PathList
from histolens.plugin.preferences import recall, remember
from histolens.slides.pixel_size import PIXEL_SIZE

if TYPE_CHECKING:
    from histolens.batch import Recipe
    from histolens.stains import StainSettings

_TABLE_FILTER = "Tables (*.csv *.tsv *.txt *.xlsx)"
_DENSITIES = {None: "for fields only", True: "for whole slides too", False: "never"}


class Choice(QWidget):
    """A titled drop-down list of values. With a `key`, the choice is remembered."""

    changed = Signal()

    def __init__(
        self, title: str, labels: dict[Any, str], key: str = "", first: Any = None
    ) -> None:
        super().__init__()
        self._values, self._key = list(labels), key
        self.box = combo_box()
        self.box.addItems(list(labels.values()))
        self.box.setAccessibleName(title)
        self.set_value(recall(key, first) if key else first)
        self.box.currentIndexChanged.connect(self._on_chosen)
        layout = QHBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(QLabel(title))
        layout.addWidget(self.box)

    def value(self) -> Any:
        return self._values[self.box.currentIndex()]

    def set_value(self, value: Any) -> None:
        if value in self._values:
            self.box.setCurrentIndex(self._values.index(value))

    def _on_chosen(self, _: int) -> None:
        if self._key:
            remember(self._key, self.value())
        self.changed.emit()


class BatchOptions(QWidget):
    """Shared fits, output formats and limits. Only those that the task uses are shown."""

    def __init__(self) -> None:
        super().__init__()
        self.sharing = Choice("One stain fit for", SHARING)
        self.sharing.setToolTip(
            tooltip("Tiles of one slide that share a fit match at their edges.")
        )
        self._table = PathList("Groups come from the project, or a table.", rows=1)
        self._grouping = column(self._table, button("Table of groups…", self._choose_table))
        self.picks = QCheckBox("Use the picked glass and stains for all")
        self.picks.setToolTip(tooltip("Otherwise they hold only for the image that is open."))
        self.field_format = Choice("Save fields as", FIELD_FORMATS, "batch format")
        self.densities = Choice("Optical densities", _DENSITIES)
        self.ome = QCheckBox("Save everything as OME-TIFF")
        self.pixel_size = NumberBox(decimals=4, singleStep=0.05, suffix=f" {PIXEL_SIZE.unit}")
        self.pixel_size.setRange(0, PIXEL_SIZE.high)
        self.pixel_size.setSpecialValueText("unknown")
        self.pixel_size.setToolTip(tooltip(f"{PIXEL_SIZE.help} For images that state none."))
        self.memory = NumberBox(suffix=f" {MEMORY.unit}", toolTip=tooltip(MEMORY.help))
        self.memory.setRange(MEMORY.low, MEMORY.high)
        self.memory.setValue(DEFAULT_MEMORY_GB)
        self._stain_choices = column(
            self.sharing, self._grouping, self.picks, self.field_format, self.densities, self.ome
        )
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(self._stain_choices)
        layout.addWidget(row(QLabel("Missing pixel sizes"), self.pixel_size))
        layout.addWidget(row(QLabel(MEMORY.label), self.memory))
        self._grouping.hide()
        self.sharing.changed.connect(self._on_sharing_changed)

    def show_for(self, task: str, settings: StainSettings) -> None:
        """Hide what has no effect."""
        self._stain_choices.setVisible(task != "detect")
        self.densities.setVisible(task == "separate")
        self.picks.setVisible(bool(settings.white or any(settings.vectors or ())))

    def choices(self) -> dict[str, Any]:
        """The fields of a recipe that are set here."""
        return {
            "share_fit": self.sharing.value(),
            "field_format": self.field_format.value(),
            "densities": self.densities.value(),
            "ome": self.ome.isChecked(),
            "pixel_size_um": self.pixel_size.value() or None,
        }

    def show_recipe(self, recipe: Recipe) -> None:
        """The reverse of `choices`."""
        self.sharing.set_value(recipe.share_fit)
        self.field_format.set_value(recipe.field_format)
        self.densities.set_value(recipe.densities)
        self.ome.setChecked(recipe.ome)
        self.pixel_size.setValue(recipe.pixel_size_um or 0)

    def groups(self) -> Path | None:
        """The table of groups, if one is in use."""
        return (
            self._table.paths[0] if self._table.paths and self.sharing.value() == "group" else None
        )

    def _on_sharing_changed(self) -> None:
        self._grouping.setVisible(self.sharing.value() == "group")

    def _choose_table(self) -> None:
        if path := ask_file(self, "Table of groups", _TABLE_FILTER):
            self._table.add([path])
