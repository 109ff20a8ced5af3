"""Choosing the set of stains, and defining one's own."""

from contextlib import suppress
from itertools import zip_longest
from typing import Any

from magicgui.widgets import Container, LineEdit
from qtpy.QtWidgets import QDialog, QDialogButtonBox, QLabel, QVBoxLayout, QWidget

from histolens import stains
from histolens.common.errors import HistoLensError
from histolens.plugin.controls.basic import button, combo_box, stack, text_label
from histolens.plugin.preferences import recall, remember
from histolens.plugin.separation.stain_sliders import MOST_STAINS
from histolens.plugin.stain_fit import StainFit
from histolens.stains.stain_parameters import AUTOMATIC, STAIN_SET_NAMES

_LISTED = (AUTOMATIC, *STAIN_SET_NAMES)
_CUSTOM_KEY = "stains"


class StainChoice(QWidget):
    """Automatic, a named set, or a custom one."""

    def __init__(self, fit: StainFit) -> None:
        super().__init__()
        self._fit = fit
        self.box = combo_box()
        self.box.addItems(["Automatic", *STAIN_SET_NAMES, "Custom…"])
        self.box.activated.connect(self._choose)
        self._switch = button("", self._take_suggestion, "This image looks like other stains.")
        stack(self, QLabel("Stains"), self.box, self._switch, across=True)
        fit.changed.connect(self._show_choice)
        self._show_choice()

    def _take_suggestion(self) -> None:
        if self._fit.model is not None and self._fit.model.other_stain_set:
            use_stains(self._fit, self._fit.model.other_stain_set)

    def _show_choice(self) -> None:
        suggested = self._fit.model.other_stain_set if self._fit.model else None
        self._switch.setText(f"Switch to {suggested}".replace("&", "&&"))
        self._switch.setVisible(suggested in STAIN_SET_NAMES)
        chosen = self._fit.settings.stains
        self.box.setCurrentIndex(_LISTED.index(chosen) if chosen in _LISTED else len(_LISTED))

    def _choose(self, index: int) -> None:
        if index < len(_LISTED):
            use_stains(self._fit, _LISTED[index])
        else:
            self.dialog = CustomStainsDialog(self._fit, self)
            self.dialog.finished.connect(self._show_choice)
            self.dialog.open()


def use_stains(fit: StainFit, chosen: object) -> None:
    """Switch to another set of stains."""
    # Macenko's method cannot take three stains, so a new set starts from the default method.
    fit.update(stains=chosen, method="bayes")


def _custom_start(fit: StainFit) -> stains.StainSet:
    """The custom stains in use, or else those last typed, or else the image's."""
    if isinstance(fit.settings.stains, str) and (typed := recall(_CUSTOM_KEY, {})):
        with suppress(HistoLensError):
            return stains.StainSettings.of(stains=typed).stain_set
    return fit.stain_set


class CustomStainsDialog(QDialog):
    """Names and approximate colours for two or three stains."""

    def __init__(self, fit: StainFit, parent: QWidget) -> None:
        super().__init__(parent)
        self._fit = fit
        self.setWindowTitle("Custom stains")
        current = _custom_start(fit)
        given = zip_longest(range(1, MOST_STAINS + 1), current.names, current.vectors, fillvalue=())
        self.form = Container(widgets=[_stain_form(*stain) for stain in given])
        self.problem = text_label()
        buttons = QDialogButtonBox(
            QDialogButtonBox.StandardButton.Ok | QDialogButtonBox.StandardButton.Cancel
        )
        buttons.accepted.connect(self._apply)
        buttons.rejected.connect(self.reject)
        hint = (
            "Name two or three stains and give each a rough optical density (red, green, blue). "
            "HistoLens refines them from the image, and you can Pick them afterwards."
        )
        layout = QVBoxLayout(self)
        for part in (text_label(hint), self.form.native, self.problem, buttons):
            layout.addWidget(part)

    def _apply(self) -> None:
        typed = [(stain["called"].value.strip(), stain["density"].value) for stain in self.form]
        filled = [stain for stain in typed if any(stain)]
        try:
            vectors = [stains.parse_vector(vector) for _, vector in filled]
            use_stains(self._fit, {"names": [name for name, _ in filled], "vectors": vectors})
        except HistoLensError as error:
            self.problem.setText(str(error))
        else:
            remember(_CUSTOM_KEY, self._fit.stain_set.model_dump(mode="json"))
            self.accept()


def _stain_form(number: Any, name: Any, vector: Any) -> Container:
    numbers = " ".join(f"{value:.3f}" for value in vector)
    boxes = [LineEdit(value=name or "", name="called"), LineEdit(value=numbers, name="density")]
    return Container(widgets=boxes, layout="horizontal", labels=False, label=f"Stain {number}")
