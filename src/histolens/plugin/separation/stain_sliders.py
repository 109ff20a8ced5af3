"""The sliders for β, and for each stain's α and γ."""

from functools import partial

from qtpy.QtCore import Signal
from qtpy.QtWidgets import QWidget

from histolens.plugin.controls.basic import set_available, stack
from histolens.plugin.controls.forms import ParameterSlider
from histolens.plugin.stain_fit import StainFit, short_names
from histolens.stains.stain_parameters import ALPHA, BAYESIAN_METHODS, BETA, GAMMA

MOST_STAINS = 3


class StainSliders(QWidget):
    """Each slider shows the value in effect: the automatic one until the user moves it."""

    moved = Signal()

    def __init__(self, fit: StainFit) -> None:
        super().__init__()
        self._fit = fit
        self.beta = ParameterSlider(BETA)
        self.alpha = [ParameterSlider(ALPHA) for _ in range(MOST_STAINS)]
        self.gamma = [ParameterSlider(GAMMA) for _ in range(MOST_STAINS)]
        stack(self, self.beta, *self.alpha, *self.gamma, spacing=2)
        self.beta.changed.connect(lambda value: fit.update(beta=value))
        for sliders in (self.alpha, self.gamma):
            for stain, slider in enumerate(sliders):
                slider.changed.connect(partial(_set_for_stain, fit, slider.setting.name, stain))
        for slider in (self.beta, *self.alpha, *self.gamma):
            slider.changed.connect(self.moved)
        fit.changed.connect(self._show_values)
        self._show_values()

    def _show_values(self) -> None:
        settings, model = self._fit.settings, self._fit.model
        names = short_names(settings.stain_set.names)
        bayesian = settings.method in BAYESIAN_METHODS
        set_available(self, "" if bayesian else "This method has no settings.")
        _show(self.beta, settings.beta, model.beta if model else None)
        for sliders in (self.alpha, self.gamma):
            parameter = sliders[0].setting
            automatic = dict(enumerate(getattr(model, parameter.name, ())))
            for stain, slider in enumerate(sliders):
                slider.setVisible(stain < len(names))
            for stain, chosen in enumerate(settings.per_stain(parameter.name)):
                sliders[stain].set_title(f"{parameter.symbol} {names[stain]}  {parameter.label}")
                _show(sliders[stain], chosen, automatic.get(stain))


def _set_for_stain(fit: StainFit, name: str, stain: int, value: float) -> None:
    fit.use(fit.settings.with_stain(stain, **{name: value}))


def _show(slider: ParameterSlider, chosen: float | None, automatic: float | None) -> None:
    if chosen is not None:
        slider.set_value(chosen)
    elif automatic is not None:
        slider.set_value(automatic, "(auto)")
