"""Choose the features that the next training or evaluation uses."""

from histolens.plugin.controls.basic import button, text_label
from histolens.plugin.controls.dialogs import ask_folder
from histolens.plugin.controls.forms import Form
from histolens.rois.roi_parameters import FEATURE_SETS, MODEL, deep_missing


class FeaturesChooser(Form):
    """A list of the feature sets and, for the deep one, its model."""

    def __init__(self) -> None:
        super().__init__(FEATURE_SETS, MODEL)
        self._model, self.note = self.controls[MODEL.name], text_label()
        self._model.editor.native.parent().layout().addWidget(button("Folder…", self._browse))
        self.layout().addWidget(self.note)
        self.changed.connect(self._refresh)
        self._refresh()

    @property
    def features(self) -> str:
        return self.controls[FEATURE_SETS.name].value()

    @property
    def model(self) -> str | None:
        """The pretrained model, or None for the default or for other features."""
        return (self._model.value().strip() or None) if self.features == "deep" else None

    @property
    def problem(self) -> str:
        """Why these features cannot be used, or an empty string."""
        return (deep_missing() or "") if self.features == "deep" else ""

    def _refresh(self, *_: object) -> None:
        self._model.setVisible(self.features == "deep" and not self.problem)
        self.note.setText(self.problem)
        self.note.setVisible(bool(self.problem))

    def _browse(self) -> None:
        if folder := ask_folder(self, "Choose the folder of a pretrained model"):
            self._model.set_value(str(folder))
