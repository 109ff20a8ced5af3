"""Choose the features that the next training or evaluation uses."""

from histolens.desktop.add_ons import DEEP
from histolens.plugin.controls.basic import button
from histolens.plugin.controls.dialogs import ask_folder
from histolens.plugin.controls.forms import Form
from histolens.plugin.controls.status import StatusLine
from histolens.plugin.support.add_on_dialog import add_on_news
from histolens.rois.roi_parameters import FEATURE_SETS, MODEL


class FeaturesChooser(Form):
    """A list of the feature sets and, for the deep one, its model."""

    def __init__(self) -> None:
        super().__init__(FEATURE_SETS, MODEL)
        self._model, self.note = self.controls[MODEL.name], StatusLine()
        self._model.editor.native.parent().layout().addWidget(button("Folder…", self._browse))
        self.layout().addWidget(self.note)
        self.changed.connect(self._refresh)
        add_on_news().installed.connect(self._on_installed)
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
        return DEEP.need if self.features == "deep" and not DEEP.is_installed else ""

    def _refresh(self, *_: object) -> None:
        self._model.setVisible(self.features == "deep" and not self.problem)
        self.note.warn(self.problem)
        self.note.setVisible(bool(self.problem))

    def _on_installed(self) -> None:
        self.changed.emit({FEATURE_SETS.name: self.features})

    def _browse(self) -> None:
        if folder := ask_folder(self, "Choose the folder of a pretrained model"):
            self._model.set_value(str(folder))
