"""The colours of the stains and the glass: shown, typed, or picked from the image."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from qtpy.QtGui import QColor, QPixmap
from qtpy.QtWidgets import QGridLayout, QLabel, QLineEdit, QWidget

from histolens import stains
from histolens.common.errors import HistoLensError
from histolens.plugin.controls.basic import text_label, tooltip
from histolens.plugin.controls.dock import Dock
from histolens.plugin.controls.pick_button import PickButton
from histolens.plugin.separation.stain_sliders import MOST_STAINS
from histolens.tissue.density import transmitted

_TYPE_TIP = "Type three numbers (red, green, blue) to fix it, or clear the box for automatic."


class ColourRow:
    """A swatch, a name, the numbers, and Pick."""

    def __init__(self, grid: QGridLayout, pick: PickButton, meaning: str) -> None:
        self.swatch, self.name, self.numbers, self.pick = QLabel(), text_label(), QLineEdit(), pick
        self.numbers.setToolTip(tooltip(f"{meaning} {_TYPE_TIP}"))
        self.parts = (self.swatch, self.name, self.numbers, self.pick)
        line = grid.rowCount()
        for position, part in enumerate(self.parts):
            grid.addWidget(part, line, position)

    def show(self, name: str, numbers: str, colour: Any, fixed: bool) -> None:
        patch = QPixmap(18, 18)
        patch.fill(QColor(*map(int, colour)))
        self.swatch.setPixmap(patch)
        self.name.setText(f"{name} (fixed)" if fixed else name)
        if not self.numbers.isModified():
            self.numbers.setText(numbers)
            self.numbers.setCursorPosition(0)


class StainVectors(QWidget):
    """One row for each stain, and one for the glass."""

    def __init__(self, dock: Dock) -> None:
        super().__init__()
        self._session, self._status, self._fit = dock.session, dock.status, dock.session.stains
        self._runner = dock.new_runner()
        grid = QGridLayout(self)
        grid.setContentsMargins(0, 0, 0, 0)
        grid.setVerticalSpacing(2)
        grid.setColumnStretch(2, 1)
        self.rows = [
            self._add_row(grid, stain, "a spot that has only this stain", "Its optical density.")
            for stain in range(MOST_STAINS)
        ]
        self.glass = self._add_row(grid, None, "bare glass", "The colour of bare glass, to 255.")
        self._fit.changed.connect(self._show_model)
        self._show_model()

    def _add_row(self, grid: QGridLayout, stain: int | None, spot: str, meaning: str) -> ColourRow:
        tip = f"Then click {spot} in the image."
        line = ColourRow(
            grid, PickButton(self._session, "Pick", partial(self._pick, stain), tip), meaning
        )
        line.numbers.editingFinished.connect(partial(self._typed, stain, line.numbers))
        return line

    def _show_model(self) -> None:
        settings, model = self._fit.settings, self._fit.model
        names, standard = self._fit.stain_set.names, self._fit.stain_set.vectors
        fitted = model is not None and model.names == names
        vectors = model.vectors if model and fitted else np.array(standard)
        for stain, line in enumerate(self.rows):
            for part in line.parts:
                part.setVisible(stain < len(names))
        for stain, pinned in enumerate(settings.per_stain("vectors")):
            numbers = " ".join(f"{value:.3f}" for value in vectors[stain])
            colour = transmitted(vectors[stain][None] * 0.8)[0]
            self.rows[stain].show(names[stain], numbers, colour, pinned is not None)
        white = model.white if model else (255, 255, 255)
        numbers = " ".join(f"{value:.0f}" for value in white)
        self.glass.show("Glass", numbers, white, settings.white is not None)

    def _pick(self, stain: int | None, row: int, column: int) -> None:
        slide, model = self._session.slide, self._fit.model
        if slide is None or model is None:
            return
        pick: Callable[[], Any] = (
            partial(stains.pick_white, slide, row, column)
            if stain is None
            else partial(stains.pick_vector, slide, row, column, model.white)
        )
        self._runner.submit(lambda _: pick(), partial(self._fix, stain))

    def _typed(self, stain: int | None, box: QLineEdit) -> None:
        if not box.isModified():
            return
        box.setModified(False)
        try:
            self._fix(stain, stains.parse_vector(box.text()) if box.text().strip() else None)
        except HistoLensError as error:
            self._status.warn(str(error))
            self._show_model()

    def _fix(self, stain: int | None, value: Any) -> None:
        self._status.say()
        if stain is None:
            self._fit.update(white=value)
        else:
            self._fit.use(self._fit.settings.with_stain(stain, vectors=value))
