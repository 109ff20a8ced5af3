"""Build settings forms from the declarations in the `*_parameters.py` modules."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
from magicgui import widgets
from qtpy.QtCore import Signal
from qtpy.QtWidgets import QLabel, QSlider, QWidget

from histolens.common.parameter import Choice, Parameter, Setting, Switch, Text
from histolens.plugin.controls.basic import (
    accept_comma,
    combo_box,
    note_use,
    row,
    set_tip,
    stack,
    text_label,
)
from histolens.plugin.preferences import remember, remembered

_SLIDER_STEPS = 1000


class SettingControl(QWidget):
    """The label, tooltip and magicgui widget (`editor`) of one setting."""

    changed = Signal(object)
    """The new value, after each edit by the user. `set_value` does not emit it."""

    def __init__(self, setting: Setting, editor: Any, *parts: QWidget) -> None:
        super().__init__()
        self.setting, self.editor = setting, editor
        self._value: Any = None
        stack(self, *parts, spacing=0)
        set_tip(self, setting.help)
        editor.native.setAccessibleName(setting.label)
        kept = remembered() if setting.remembered_as else {}
        self._show(setting.nearest(kept.get(setting.remembered_as, setting.default)))
        editor.changed.connect(self._on_edited)

    def value(self) -> Any:
        return self._value

    def set_value(self, value: Any) -> None:
        self._show(value)
        self._remember()

    def _show(self, value: Any) -> None:
        self._value = value
        with self.editor.changed.blocked():
            self.editor.value = self._to_editor(self._value)

    def _on_edited(self, shown: Any) -> None:
        note_use(self)
        self._value = self._from_editor(shown)
        self._remember()
        self.changed.emit(self._value)

    def _remember(self) -> None:
        if self.setting.remembered_as:
            remember(self.setting.remembered_as, self._value)

    def _to_editor(self, value: Any) -> Any:
        return value

    def _from_editor(self, shown: Any) -> Any:
        return shown


class ParameterSlider(SettingControl):
    """A linear or logarithmic slider, under its title and value.

    magicgui's own `LogSlider` displays its position instead of its value.
    """

    setting: Parameter

    def __init__(self, parameter: Parameter) -> None:
        editor = widgets.Slider(max=_SLIDER_STEPS, step=_SLIDER_STEPS // 100, readout=False)
        self.slider = editor.native.findChild(QSlider)
        self.slider.setPageStep(_SLIDER_STEPS // 10)
        self._title, self._reading = text_label(), QLabel()
        heading = row(self._title, self._reading)
        heading.layout().setStretch(0, 1)
        super().__init__(parameter, editor, heading, editor.native)
        self.set_title(f"{parameter.symbol}  {parameter.label}".strip())
        self._show_reading()
        self.slider.sliderReleased.connect(self._remember)

    def set_title(self, title: str) -> None:
        self._title.setText(title)
        self.slider.setAccessibleName(title)

    def set_value(self, value: float, note: str = "") -> None:
        """Show `value`, with a note such as "(auto)", unless the user is dragging the slider."""
        if not self.slider.isSliderDown():
            super().set_value(value)
            self._show_reading(note)

    def _on_edited(self, shown: int) -> None:
        super()._on_edited(shown)
        self._show_reading()

    def _show_reading(self, note: str = "") -> None:
        number = np.format_float_positional(self._value, 3, fractional=False, trim="-")
        self._reading.setText(" ".join(filter(None, (number, self.setting.unit, note))))

    def _remember(self) -> None:
        if not self.slider.isSliderDown():  # Writing a file at each step would slow a drag.
            super()._remember()

    def _to_editor(self, value: float) -> int:
        return round(self.setting.position_of(value) * _SLIDER_STEPS)

    def _from_editor(self, shown: int) -> float:
        return self.setting.value_at(shown / _SLIDER_STEPS)


class _ParameterBox(SettingControl):
    setting: Parameter

    def __init__(self, parameter: Parameter) -> None:
        low = 0 if parameter.blank else parameter.low
        editor = widgets.FloatSpinBox(min=low, max=parameter.high, step=parameter.step)
        box = accept_comma(editor.native)
        box.setDecimals(parameter.decimals)
        box.setSuffix(f" {parameter.unit}")
        box.setSpecialValueText(parameter.blank)
        super().__init__(parameter, editor, row(QLabel(parameter.label), box))

    def _to_editor(self, value: float | None) -> float:
        return value or 0

    def _from_editor(self, shown: float) -> float | None:
        return None if self.setting.blank and not shown else shown


class _ChoiceBox(SettingControl):
    # The editor holds the labels, because magicgui does not report a change to the value None.
    setting: Choice

    def __init__(self, choice: Choice) -> None:
        editor = widgets.ComboBox(choices=list(choice.values()))
        super().__init__(choice, editor, row(QLabel(choice.label), combo_box(editor.native)))

    def _to_editor(self, value: Any) -> str:
        return self.setting[value]

    def _from_editor(self, shown: str) -> Any:
        return next(value for value, label in self.setting.items() if label == shown)


def control_for(setting: Setting) -> SettingControl:
    """The slider, number box, drop-down list, check box or text box that suits `setting`."""
    match setting:
        case Parameter():
            return _ParameterBox(setting) if setting.decimals else ParameterSlider(setting)
        case Choice():
            return _ChoiceBox(setting)
        case Switch():
            editor = widgets.CheckBox(text=setting.label)
            return SettingControl(setting, editor, editor.native)
        case Text():
            editor = widgets.LineEdit()
            editor.native.setPlaceholderText(setting.placeholder)
            return SettingControl(setting, editor, row(QLabel(setting.label), editor.native))
    raise TypeError(f"There is no control for a {type(setting).__name__}.")


class Form(QWidget):
    """A column with a control for each setting. `controls` holds them by the settings' names."""

    changed = Signal(object)
    """`{name: value}` for the setting that the user edited."""

    def __init__(self, *settings: Setting) -> None:
        super().__init__()
        self.controls: dict[str, Any] = {setting.name: control_for(setting) for setting in settings}
        stack(self, *self.controls.values(), spacing=3)
        for control in self.controls.values():
            control.changed.connect(self._on_edited)

    def values(self) -> dict[str, Any]:
        return {name: control.value() for name, control in self.controls.items()}

    def set_values(self, values: Mapping[str, Any]) -> None:
        """Show those of `values` that the form has a control for."""
        for name in self.controls.keys() & values.keys():
            self.controls[name].set_value(values[name])

    def show_only(self, names: Collection[str]) -> None:
        """Hide the controls of all other settings."""
        for name, control in self.controls.items():
            control.setVisible(name in names)

    def _on_edited(self, value: Any) -> None:
        self.changed.emit({self.sender().setting.name: value})
