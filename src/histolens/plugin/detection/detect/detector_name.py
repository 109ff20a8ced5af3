"""The line that names the detector in use."""

from __future__ import annotations

from typing import TYPE_CHECKING

from qtpy.QtWidgets import QWidget

from histolens.common.wording import listed
from histolens.plugin.controls.basic import stack, text_label, tooltip
from histolens.plugin.detector_choice import DetectorChoice
from histolens.rois.roi_parameters import ONE_CLASS

if TYPE_CHECKING:
    from histolens.rois import Detector


class DetectorName(QWidget):
    """Says in a few words which detector Detect ROIs will use."""

    def __init__(self, choice: DetectorChoice) -> None:
        super().__init__()
        self._choice, self.label = choice, text_label()
        self.label.setToolTip(tooltip("Train, load or choose another on the Train tab."))
        stack(self, self.label)
        choice.replaced.connect(self._refresh)
        self._refresh()

    def _refresh(self) -> None:
        detector = self._choice.value
        self.label.setText(
            f"Detector: {_name(detector, self._choice.file_name)}" if detector else ""
        )


def _name(detector: Detector, file_name: str) -> str:
    if not detector.is_trained:
        kind = "as published" if detector.features == "published" else "cell-rich tissue"
        return f"built-in ({kind})"
    classes = "" if detector.classes == ONE_CLASS else f" for {listed(detector.classes)}"
    facts = [detector.features]
    if detector.held_out:
        facts.append(f"Dice {detector.held_out.dice:.2f}")
    return f"{file_name or 'trained'}{classes} ({', '.join(facts)})"
