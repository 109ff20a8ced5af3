"""The Color normalization widget."""

from functools import partial

import numpy as np
from napari.components import ViewerModel

from histolens import stains
from histolens.common.errors import HistoLensError
from histolens.common.progress import Progress
from histolens.plugin.controls.basic import button, fold, row, set_available, set_main
from histolens.plugin.controls.dialogs import ask_image_path, ask_save_path
from histolens.plugin.controls.dock import Dock
from histolens.plugin.controls.forms import control_for
from histolens.plugin.controls.plots import Plot
from histolens.plugin.controls.status import StatusLine
from histolens.plugin.controls.view_switch import ViewSwitch
from histolens.plugin.desk.reading_desk import serve
from histolens.plugin.display.layers import ORIGINAL
from histolens.plugin.display.lazy_pyramid import RGB
from histolens.plugin.jobs import Runner
from histolens.plugin.live_pictures import LivePictures, Picture
from histolens.plugin.normalization.reference_chooser import PROFILE_FILTER, ReferenceChooser
from histolens.slides import Slide, write_image
from histolens.stains import Normalization, StainModel
from histolens.stains.stain_parameters import AUTOMATIC, STRENGTH

NORMALIZED = "normalized"

_CHANNEL_COLOURS = ("#d55e00", "#009e73", "#56b4e9")
_PLOTS = ("This image", "Reference", "Result")


class NormalizationWidget(Dock):
    """Shows the current image in the colours of a reference."""

    def __init__(self, napari_viewer: ViewerModel) -> None:
        super().__init__(napari_viewer)
        session = self.session
        serve(self, [NORMALIZED])
        self._plan: Normalization | None = None
        self._drawn: Normalization | None = None
        self._kept_for: Slide | None = None
        self._pictures = LivePictures(session, self)
        self.status.watch(self._pictures.runner)
        self._counter = Runner(self)
        self._refitter = self.new_runner()
        self._refitted: tuple[StainModel, StainModel, StainModel] | None = None
        self.reference = ReferenceChooser(self)
        self.reference.chosen.connect(self.normalize)
        self._main = button(
            "Normalize", self.normalize, "Show this image in the reference's colours.", main=True
        )
        self.switch = ViewSwitch(session)
        self.switch.offer(
            [
                ("Before", "The image as it is.", (ORIGINAL,)),
                ("After", "The image in the reference's colours.", (NORMALIZED,)),
            ]
        )
        self.notes = StatusLine()
        self.strength = control_for(STRENGTH)
        self.strength.changed.connect(self._set_strength)
        self._save_image = button("Save image…", self._write_image, "Save the normalized image.")
        self._save_profile = button(
            "Save profile…", self._write_profile, "Save the reference's colours, to use again."
        )
        self.plots = {name: Plot(64) for name in _PLOTS}
        self.add(
            self.reference,
            self._main,
            self.switch,
            self.notes,
            self.strength,
            row(self._save_image, self._save_profile),
            fold("Colour histograms", *self.plots.values(), expanded=True),
        )
        for changed in (session.stains.changed, session.reference.changed, session.image_changed):
            changed.connect(self._replan)
        session.strength.changed.connect(self._replan)
        session.layers.view_changed.connect(self._draw)
        session.layers.view_changed.connect(self._show_next_step)
        self._replan()

    def normalize(self) -> None:
        """Show the normalized image."""
        self.session.layers.show_only(NORMALIZED)

    def keep_layer(self) -> None:
        """Create the normalized layer of this image without making it visible."""
        self._kept_for = self.session.slide
        self._draw()

    def _show_next_step(self) -> None:
        is_shown = NORMALIZED in self.session.layers.view
        set_main(self._main, self._plan is not None and not is_shown)
        set_main(self._save_image, self._plan is not None and is_shown, is_small=True)

    def _set_strength(self, strength: float) -> None:
        self.session.strength.value = strength
        self.normalize()

    def _source(self) -> StainModel | None:
        """The image's model. Automatic stains follow the reference, which may take another fit."""
        session, settings = self.session, self.session.stains.settings
        slide, model, reference = session.slide, session.stains.model, session.reference.value
        self._refitter.cancel()
        if slide is None or model is None or reference is None:
            return model
        if settings.stains != AUTOMATIC or model.names == reference.names:
            return model
        if self._refitted and self._refitted[:2] == (model, reference):
            return self._refitted[2]

        def fit(progress: Progress) -> StainModel:
            following = settings.changed(stains=stains.settings_for(reference).stains)
            return stains.fit_with_settings(slide, following, progress)

        def accept(refitted: StainModel) -> None:
            self._refitted = model, reference, refitted
            self._replan()

        self._refitter.submit(fit, accept)
        return None

    def _replan(self) -> None:
        session, survey = self.session, self.session.stains.survey
        model, reference = self._source(), session.reference.value
        no_reference = "" if reference else "Choose a reference first."
        self._plan, problem, notes = None, session.problem or no_reference, ""
        if survey and survey.tissue_map.is_photograph:
            problem = notes = session.stains.notes
        elif model is not None and reference is not None:
            try:
                self._plan = stains.plan_normalization(model, reference, session.strength.value)
                notes = " ".join((*model.warnings, *self._plan.warnings))
            except HistoLensError as error:
                problem = notes = str(error)
        elif not problem:
            problem = "The stains of this image are not known yet."
        self.notes.warn(notes)
        self.notes.setVisible(bool(notes))
        self.strength.set_value(session.strength.value)
        for control in (self._main, self.switch, self.strength, self._save_image):
            set_available(control, problem)
        set_available(self._save_profile, no_reference)
        self._show_next_step()
        self._plot(
            _PLOTS[1], reference.preview.histograms if reference and reference.preview else ()
        )
        if self._plan is None:
            self._pictures.clear()
            self._counter.cancel()
            self._plot_image(((), ()))
        self._draw()

    def _draw(self) -> None:
        plan, layers, slide = self._plan, self.session.layers, self.session.slide
        if plan is None or slide is None:
            return
        if not (layers.wants(NORMALIZED) or self._kept_for is slide):
            return
        self._kept_for = None
        if plan is not self._drawn or layers.get(NORMALIZED) is None:
            self._drawn = plan
            self._pictures.show(lambda: (plan.operation, [Picture(NORMALIZED, "Normalized", RGB)]))
            count = partial(stains.colour_histograms, slide)
            self._counter.submit(
                lambda _: (count(), count(plan.operation)), self._plot_image, interrupt=False
            )

    def _plot_image(self, histograms: tuple) -> None:
        self._plot(_PLOTS[0], histograms[0])
        self._plot(_PLOTS[2], histograms[1])

    def _plot(self, name: str, histograms: tuple) -> None:
        # The square root keeps the peak of glass from flattening the tissue.
        curves = zip(np.sqrt(histograms), _CHANNEL_COLOURS, strict=False)
        self.plots[name].show_lines([(np.arange(len(y)), y, c) for y, c in curves], name)

    def _write_image(self) -> None:
        slide, plan = self.session.slide, self._plan
        assert slide is not None and plan is not None
        if path := ask_image_path(self, "Save the normalized image", slide, "normalized"):
            self.save(path, lambda tell: write_image(path, slide, plan.operation, progress=tell))

    def _write_profile(self) -> None:
        reference = self.session.reference.value
        if path := ask_save_path(self, "Save the profile", "reference.json", PROFILE_FILTER):
            self.save(path, lambda _: reference.save(path))
