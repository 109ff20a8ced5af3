"""The sliders that turn a detector's maps into ROIs."""

from dataclasses import replace

from qtpy.QtCore import QObject

from histolens.plugin.controls.basic import button, fold
from histolens.plugin.controls.forms import Form
from histolens.plugin.detector_choice import DetectorChoice
from histolens.rois.roi_parameters import ADVANCED_SETTINGS, MAIN_SETTINGS, WEIGHTS


class DetectionSliders(QObject):
    """Threshold and region size in `main`, and the rest folded away in `advanced`."""

    def __init__(self, choice: DetectorChoice, parent: QObject) -> None:
        super().__init__(parent)
        self._choice = choice
        self.main, self._others = Form(*MAIN_SETTINGS), Form(*ADVANCED_SETTINGS)
        self._weights = Form(*(replace(w, label=f"{w.label} weight") for w in WEIGHTS.values()))
        self.settings = self.main.controls | self._others.controls
        self.weights = self._weights.controls
        for form in (self.main, self._others):
            form.changed.connect(lambda values: choice.adjust(**values))
        self._weights.changed.connect(self._set_weights)
        reset = button("Reset", choice.reset, "Go back to the detector's own settings.")
        self.advanced = fold("Weights and smoothing", self._weights, self._others, reset)
        choice.replaced.connect(self._show_values)
        choice.adjusted.connect(self._show_values)
        self._show_values()

    def _show_values(self) -> None:
        detector = self._choice.value
        for part in (self.main, self.advanced):
            part.setEnabled(detector is not None)
        if detector is not None:
            for form in (self.main, self._others):
                form.set_values(dict(detector.settings))
            self._weights.set_values(detector.settings.weights)
            self._weights.show_only(detector.settings.weights)

    def _set_weights(self, changes: dict[str, float]) -> None:
        detector = self._choice.value
        if detector is not None and changes.keys() <= detector.settings.weights.keys():
            self._choice.adjust(weights=detector.settings.weights | changes)
