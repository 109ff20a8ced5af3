"""The line under the image's name: its staining, the area of its tissue, and the tissue map."""

from qtpy.QtWidgets import QCheckBox, QLabel, QWidget

from histolens.plugin.controls.basic import row, set_tip, stack, text_label
from histolens.plugin.display.tissue_layer import LEGEND
from histolens.plugin.session import Session
from histolens.plugin.stain_fit import StainFit
from histolens.stains.stain_parameters import AUTOMATIC


class StainingLine(QWidget):
    """Says what every widget takes the current image to be."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self.summary = text_label()
        set_tip(self.summary, "If the staining is wrong, choose it in Stain separation.")
        self.shows_map = QCheckBox("Tissue map")
        set_tip(self.shows_map, "Show what is taken as glass, tissue, ink, folds and unscanned.")
        self.shows_map.clicked.connect(self._want_map)
        self.legend = QLabel(
            " ".join(
                f'<span style="color: rgb{colour}">■</span>&nbsp;{name}&nbsp;'
                for name, colour in LEGEND.items()
            )
        )
        self.legend.setWordWrap(True)
        line = row(self.summary, self.shows_map)
        line.layout().setStretch(0, 1)
        stack(self, line, self.legend, spacing=2)
        session.stains.changed.connect(self._refresh)
        session.tissue_layer.changed.connect(self._refresh)
        self._refresh()

    def _want_map(self, is_wanted: bool) -> None:
        self._session.tissue_layer.want(is_wanted)

    def _refresh(self) -> None:
        has_image, is_wanted = self._session.slide is not None, self._session.tissue_layer.is_wanted
        self.summary.setText(_summary(self._session.stains) if has_image else "")
        self.shows_map.setChecked(is_wanted)
        self.shows_map.setVisible(has_image)
        self.legend.setVisible(has_image and is_wanted)


def _summary(fit: StainFit) -> str:
    if fit.survey is None:
        return "Recognising the staining…"
    staining, is_assumed, found = fit.survey
    if found.is_photograph:
        return "A label or photograph, not tissue"
    name = fit.stain_set.name
    if fit.settings.stains != AUTOMATIC:
        other = fit.model.other_stain_set if fit.model else None
        name += f" (chosen; looks like {other})" if other else " (chosen)"
    elif staining != name:
        name = f"{staining} (cannot be separated)"
    elif is_assumed:
        name += " (assumed)"
    if not found.area_px:
        return f"{name} · no tissue"
    if found.area_mm2 is None:
        return f"{name} · {found.area_px:,} px of tissue"
    area = f"{found.area_mm2:.3g}" if found.area_mm2 < 100 else f"{found.area_mm2:,.0f}"
    return f"{name} · {area} mm² of tissue"
