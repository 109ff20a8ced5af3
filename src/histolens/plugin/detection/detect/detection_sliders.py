"""The sliders that turn a detector's maps into ROIs."""

from functools import partial

from qtpy.QtCore import QObject

from histolens.plugin.controls.basic import ParameterSlider, button, column, fold
from histolens.plugin.detector_choice import DetectorChoice
from histolens.rois.roi_parameters import REGION_SIZE, REGION_WEIGHT, SMOOTHING, THRESHOLD, WEIGHTS


class DetectionSliders(QObject):
    """Threshold and region size in `main`, and the rest folded away in `advanced`."""

    def __init__(self, choice: DetectorChoice, parent: QObject) -> None:
        super().__init__(parent)
        self._choice = choice
        self.settings = {
            parameter.name: ParameterSlider(parameter)
            for parameter in (THRESHOLD, REGION_SIZE, SMOOTHING, REGION_WEIGHT)
        }
        self.weights = {
            name: ParameterSlider(parameter, f"{parameter.label} weight")
            for name, parameter in WEIGHTS.items()
        }
        for name, slider in self.settings.items():
            slider.moved.connect(partial(_set, choice, name))
        for name, slider in self.weights.items():
            slider.moved.connect(partial(_set_weight, choice, name))
        threshold, region_size, *others = self.settings.values()
        reset = button("Reset", choice.reset, "Go back to the detector's own settings.")
        self.main = column(threshold, region_size)
        self.advanced = fold("Weights and smoothing", *self.weights.values(), *others, reset)
        choice.replaced.connect(self._show_values)
        choice.adjusted.connect(self._show_values)
        self._show_values()

    def _show_values(self) -> None:
        detector = self._choice.value
        for part in (self.main, self.advanced):
            part.setEnabled(detector is not None)
        if detector is None:
            return
        for name, slider in self.settings.items():
            slider.set_value(getattr(detector.settings, name))
        for name, slider in self.weights.items():
            slider.setVisible(name in detector.settings.weights)
            slider.set_value(detector.settings.weights.get(name, 0))


def _set(choice: DetectorChoice, name: str, value: float) -> None:
    choice.adjust(**{name: value})


def _set_weight(choice: DetectorChoice, name: str, value: float) -> None:
    if choice.value is not None and name in (weights := choice.value.settings.weights):
        choice.adjust(weights=weights | {name: value})
