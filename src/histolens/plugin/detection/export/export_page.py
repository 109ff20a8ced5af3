"""The Export tab: a choice of what to hand over, and the form for just that."""

from qtpy.QtWidgets import QRadioButton, QWidget

from histolens.plugin.controls.basic import column, stack
from histolens.plugin.detection.export.exchange_panel import ExchangePanel
from histolens.plugin.detection.export.figure_form import FigureForm
from histolens.plugin.detection.export.measurements_panel import MeasurementsPanel
from histolens.plugin.detection.export.reduction_form import ReductionForm
from histolens.plugin.detection.export.tiles_form import TilesForm
from histolens.plugin.session import Session

_ROIS = "ROIs for QuPath, and their measurements"


class ExportPage(QWidget):
    """Shows one form at a time, so that there is one main button."""

    def __init__(
        self, session: Session, exchange: ExchangePanel, measurements: MeasurementsPanel
    ) -> None:
        super().__init__()
        self.figure, self.reduction = FigureForm(session), ReductionForm(session)
        self.tiles = TilesForm(session)
        forms = {
            _ROIS: column(exchange, measurements),
            "A figure for a paper or a talk": self.figure,
            "A reduced slide for a second opinion": self.reduction,
            "Tiles for training elsewhere": self.tiles,
        }
        self.choices = {text: QRadioButton(text) for text in forms}
        stack(self, column(*self.choices.values()), *forms.values(), spacing=10)
        for text, form in forms.items():
            form.hide()
            self.choices[text].toggled.connect(form.setVisible)
        self.choices[_ROIS].setChecked(True)
        exchange.offered.connect(self.choices[_ROIS].click)
