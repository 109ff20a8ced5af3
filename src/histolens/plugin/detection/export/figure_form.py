"""The form that saves a figure of the current image."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from histolens import exports, stains
from histolens.common.parameter import Choice, Switch
from histolens.common.progress import Progress, stage
from histolens.exports import export_parameters as figure
from histolens.plugin.controls.basic import row, set_available, text_label
from histolens.plugin.controls.dialogs import ask_save_path, stem_of
from histolens.plugin.controls.forms import Form, control_for
from histolens.plugin.detection.export.export_form import NO_ROIS, ExportForm
from histolens.plugin.session import Session

if TYPE_CHECKING:
    from histolens.rois import Detection

_AREA = Choice(
    "area",
    "Show",
    "The area of the figure. It is read from the image's file, not from the screen.",
    {"view": "This view", "roi": "The ROI in the middle of the view", "all": "The whole image"},
    default="view",
)
_FILTERS = "PNG (*.png);;TIFF (*.tif *.tiff);;PDF (*.pdf)"
_NO_REFERENCE = "Choose a reference in Color normalization first."
_NO_SCALE = "The pixel size is unknown, so the bar counts pixels. Click “µm unknown” to give it."


class FigureForm(ExportForm):
    """The area, panels, marks and size of a figure."""

    def __init__(self, session: Session) -> None:
        super().__init__(session, "Save figure…", "As PNG, TIFF or PDF.")
        self._detection: Detection | None = None
        self.area = control_for(_AREA)
        self.panels = {
            name: control_for(Switch(name, label, figure.PANELS.help, default=name == "original"))
            for name, label in figure.PANELS.items()
        }
        marks = (figure.OUTLINES, figure.TINT, figure.LEGEND, figure.SCALE_BAR)
        self.marks = {mark.name: control_for(mark) for mark in marks}
        self.print_size = Form(figure.WIDTH, figure.RESOLUTION)
        self.no_scale = text_label(_NO_SCALE)
        panels, switches = list(self.panels.values()), list(self.marks.values())
        self._lay_out(
            self.area,
            text_label("Panels"),
            row(*panels[:2]),
            row(*panels[2:]),
            text_label("Marks"),
            row(*switches[:2]),
            row(*switches[2:]),
            self.no_scale,
            self.print_size,
        )
        for control in (self.area, *panels, *switches):
            control.changed.connect(self._refresh)
        session.reference.changed.connect(self._refresh)
        for forgetting in (session.image_changing, session.detector.replaced):
            forgetting.connect(self._forget)

    def set_detection(self, detection: Detection) -> None:
        """Take saliency from this detection of the current image, where it reaches."""
        self._detection = detection

    def _forget(self) -> None:
        self._detection = None

    def _chosen_panels(self) -> list[str]:
        panels = self.panels.items()
        return [name for name, box in panels if box.value() and box.isEnabledTo(self)]

    def _problem(self) -> str:
        if self._session.problem:
            return self._session.problem
        if self.area.value() == "roi" and not self._has_rois():
            return NO_ROIS
        return "" if self._chosen_panels() else "Tick a panel."

    def _refresh(self) -> None:
        slide, reference = self._session.slide, self._session.reference.value
        set_available(self.panels["normalized"], "" if reference else _NO_REFERENCE)
        is_unsized = slide is not None and not slide.pixel_size_um
        self.no_scale.setVisible(is_unsized and self.marks["scale_bar"].value())
        super()._refresh()

    def _save(self) -> None:
        session, slide = self._session, self._session.slide
        assert slide is not None and self._editor.annotation is not None
        labels, area, view = (
            self._editor.annotation.copy(),
            self.area.value(),
            session.visible_window(),
        )
        panels, known, detector = self._chosen_panels(), self._detection, session.detector.value
        model, settings_of = session.stains.model, session.stains.settings_for_job()
        options = {name: box.value() for name, box in self.marks.items()} | self.print_size.values()
        options |= {"reference": session.reference.value, "strength": session.strength.value}
        outlined = labels if options.pop("outlines") else None
        path = ask_save_path(self, "Save figure", f"{stem_of(slide)}_figure.png", _FILTERS)
        if path is None:
            return

        def write(progress: Progress) -> tuple[Path, str]:
            window = view if area == "view" else slide.window()
            if area == "roi":
                middle = (view.top + view.bottom) / 2, (view.left + view.right) / 2
                window = exports.roi_near(labels, *middle, stage(progress, 0, 0.1))
            fitted = model
            if fitted is None and {"stains", "normalized"} & set(panels):
                fitted = stains.fit_with_settings(slide, settings_of(slide))
            saliency = (
                known if known and known.analysis.exact and known.covers(window) else detector
            )
            saved = exports.write_figure(
                path,
                slide,
                outlined,
                window=window,
                panels=panels,
                stains=fitted,
                saliency=saliency,
                progress=stage(progress, 0.1, 1),
                **options,
            )
            return path, " ".join([f"Saved {path.name}: {saved.size}", *saved.notes])

        self._submit(write)
