"""The Stain separation widget."""

from napari.components import ViewerModel

from histolens.common.errors import HistoLensError
from histolens.plugin.controls.basic import button, column, fold, heading, set_available
from histolens.plugin.controls.dock import Dock
from histolens.plugin.controls.forms import control_for
from histolens.plugin.controls.status import StatusLine
from histolens.plugin.controls.view_switch import ViewSwitch
from histolens.plugin.desk.reading_desk import serve
from histolens.plugin.display.layers import ORIGINAL
from histolens.plugin.live_pictures import LivePictures, Picture
from histolens.plugin.separation.plane_plot import StainPlanePlot
from histolens.plugin.separation.stain_area import AREA, StainArea
from histolens.plugin.separation.stain_choice import StainChoice
from histolens.plugin.separation.stain_export import StainExport
from histolens.plugin.separation.stain_readout import StainReadout
from histolens.plugin.separation.stain_sliders import MOST_STAINS, StainSliders
from histolens.plugin.separation.stain_vectors import StainVectors
from histolens.plugin.stain_fit import short_names
from histolens.slides import TileOperation
from histolens.stains import StainModel
from histolens.stains.stain_parameters import METHODS, PER_STAIN_SETTINGS, SHARED_SETTINGS

RESIDUAL = "residual"


def stain_roles(count: int) -> tuple[str, ...]:
    """The roles of the layers for `count` stains."""
    return tuple(f"stain {index}" for index in range(count))


class SeparationWidget(Dock):
    """Shows each stain as a layer that follows the sliders."""

    def __init__(self, napari_viewer: ViewerModel) -> None:
        super().__init__(napari_viewer)
        session, fit = self.session, self.session.stains
        serve(self, (*stain_roles(MOST_STAINS), RESIDUAL), [AREA])
        self._fit = fit
        self._drawn: StainModel | None = None
        self._pictures = LivePictures(session, self)
        self.status.watch(fit.runner)
        self.status.watch(self._pictures.runner)
        self.choice = StainChoice(fit)
        self.switch = ViewSwitch(session)
        self.notes = StatusLine()
        self.vectors = StainVectors(self)
        self.sliders = StainSliders(fit)
        self.readout = StainReadout(session, self)
        self.plane = StainPlanePlot(fit)
        self.method = control_for(METHODS)
        self.method.changed.connect(self._choose_method)
        self._controls = column(
            button("Separate stains", self._on_separate, "Show each stain as a layer.", main=True),
            self.switch,
            self.notes,
            self.readout.label,
            heading("Stain colours"),
            self.vectors,
            heading("Fine-tune", button("Reset", self._reset, "Go back to the automatic values.")),
            self.sliders,
            fold("Stain plot", self.plane),
            fold("Method and area", self.method, StainArea(self)),
            fold("Save, and exchange with QuPath", StainExport(self)),
        )
        self.add(self.choice, self._controls)
        self.sliders.changed.connect(self._show_stains)
        fit.changed.connect(self._follow_model)
        session.image_changing.connect(self._drop_unseen_view)
        session.image_changed.connect(self._follow_model)
        session.layers.view_changed.connect(self._draw)
        self._follow_model()

    def separate(self) -> None:
        """Show all the stains."""
        if self._fit.model is None and not self._fit.runner.busy:
            self._fit.update()
        self.session.layers.show_only(*self._roles())

    def _on_separate(self) -> None:
        self.separate()
        first = " or ".join(short_names(self._fit.stain_set.names))
        self.status.say(f"Together the stains look like the original. Click {first} to see one.")

    def _roles(self) -> tuple[str, ...]:
        return stain_roles(len(self._fit.stain_set.names))

    def _show_stains(self) -> None:
        if not self._shows_stains():
            self.separate()

    def _shows_stains(self) -> bool:
        return bool({*self._roles(), RESIDUAL} & set(self.session.layers.view))

    def _drop_unseen_view(self) -> None:
        """Go back to the original if this widget is hidden, so no stain is mistaken for it."""
        if self._shows_stains() and self.visibleRegion().isEmpty():
            self.session.layers.show_only(ORIGINAL)

    def _follow_model(self) -> None:
        names = self._fit.stain_set.names
        set_available(self._controls, self.session.problem)
        self.method.set_value(self._fit.settings.method)
        self.notes.warn(self._fit.notes)
        self.notes.setVisible(bool(self.notes.text()))
        roles = self._roles()
        singles = zip(short_names(names), names, roles, strict=True)
        self.switch.offer(
            [
                ("Original", "The image as it is.", (ORIGINAL,)),
                *((short, f"{name} alone.", (role,)) for short, name, role in singles),
                ("Both" if len(roles) == 2 else "All", "The stains together.", roles),
                ("Residual", "What the stains do not explain: pigment, blood, ink.", (RESIDUAL,)),
            ]
        )
        view = self.session.layers.view
        if len(view) > 1 and view != roles:
            self.separate()
        self._draw()

    def _draw(self) -> None:
        model, layers = self._fit.model, self.session.layers
        if model is None or not layers.wants(*self._roles(), RESIDUAL):
            return
        absent = any(
            layers.get(role) is None for role in {*self._roles(), RESIDUAL} & {*layers.view}
        )
        if model is not self._drawn or absent:
            self._drawn = model
            self._pictures.show(lambda: _stain_pictures(model))

    def _choose_method(self, method: str) -> None:
        automatic = {setting.name: None for setting in (*SHARED_SETTINGS, *PER_STAIN_SETTINGS)}
        try:
            self._fit.update(method=method, **automatic)
        except HistoLensError as error:
            self.status.warn(str(error))
            self._follow_model()
        else:
            self._show_stains()

    def _reset(self) -> None:
        self.status.say()
        self._fit.reset()


def _stain_pictures(model: StainModel) -> tuple[TileOperation, list[Picture]]:
    roles, names = (*stain_roles(len(model.names)), RESIDUAL), (*model.names, "Residual")
    return model.display(), [
        Picture(role, name, channel, model.colour_table(channel) / 255)
        for channel, (role, name) in enumerate(zip(roles, names, strict=True))
    ]
