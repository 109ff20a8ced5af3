"""Which features the next training or evaluation uses."""

from qtpy.QtCore import Signal
from qtpy.QtWidgets import QLabel, QLineEdit, QVBoxLayout, QWidget

from histolens.plugin.controls.basic import button, combo_box, row, text_label, tooltip
from histolens.plugin.controls.dialogs import ask_folder
from histolens.plugin.preferences import recall, remember
from histolens.rois.roi_parameters import DEFAULT_MODEL, FEATURE_SETS, deep_missing

_FEATURES_KEY, _MODEL_KEY = "features", "pretrained model"


class FeaturesChooser(QWidget):
    """A list of the feature sets and, for the deep one, its model."""

    changed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.choices = combo_box()
        self.choices.setAccessibleName("Features")
        self.choices.setToolTip(
            tooltip("Standard suits most work. Deep is slower and often more accurate.")
        )
        for name, title in FEATURE_SETS.items():
            self.choices.addItem(title, name)
        self.choices.setCurrentIndex(max(self.choices.findData(recall(_FEATURES_KEY, "")), 0))
        self.model_name = QLineEdit(recall(_MODEL_KEY, ""))
        self.model_name.setPlaceholderText(DEFAULT_MODEL)
        self.model_name.setToolTip(
            tooltip("A Hugging Face name, which is downloaded at the first training, or a folder.")
        )
        self._model_row = row(QLabel("Model"), self.model_name, button("Folder…", self._browse))
        self.note = text_label()
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        for part in (row(QLabel("Features"), self.choices), self._model_row, self.note):
            layout.addWidget(part)
        self.choices.currentIndexChanged.connect(self._on_chosen)
        self.model_name.editingFinished.connect(self._remember_model)
        self._refresh()

    @property
    def features(self) -> str:
        return self.choices.currentData()

    @property
    def model(self) -> str | None:
        """The pretrained model, or None for the default or for other features."""
        return (self.model_name.text().strip() or None) if self.features == "deep" else None

    @property
    def problem(self) -> str:
        """Why these features cannot be used, if so."""
        return (deep_missing() or "") if self.features == "deep" else ""

    def _on_chosen(self) -> None:
        remember(_FEATURES_KEY, self.features)
        self._refresh()
        self.changed.emit()

    def _refresh(self) -> None:
        self._model_row.setVisible(self.features == "deep" and not self.problem)
        self.note.setText(self.problem)
        self.note.setVisible(bool(self.problem))

    def _browse(self) -> None:
        if folder := ask_folder(self, "Choose the folder of a pretrained model"):
            self.model_name.setText(str(folder))
            self._remember_model()

    def _remember_model(self) -> None:
        remember(_MODEL_KEY, self.model_name.text())
