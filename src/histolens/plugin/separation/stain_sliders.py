"""The sliders for β, and for each stain's α and γ."""

from dataclasses import replace

from histolens.plugin.controls.basic import set_available
from histolens.plugin.controls.forms import Form
from histolens.plugin.stain_fit import StainFit, short_names
from histolens.stains.stain_parameters import BAYESIAN_METHODS, PER_STAIN_SETTINGS, SHARED_SETTINGS

MOST_STAINS = 3
_PER_STAIN = {
    f"{parameter.name} {stain}": (parameter, stain)
    for parameter in PER_STAIN_SETTINGS
    for stain in range(MOST_STAINS)
}


class StainSliders(Form):
    """Each slider shows the value in effect: the automatic one until the user moves it."""

    def __init__(self, fit: StainFit) -> None:
        per_stain = (replace(parameter, name=key) for key, (parameter, _) in _PER_STAIN.items())
        super().__init__(*SHARED_SETTINGS, *per_stain)
        self._fit = fit
        self.beta = self.controls["beta"]
        self.alpha, self.gamma = (
            [self.controls[f"{name} {stain}"] for stain in range(MOST_STAINS)]
            for name in ("alpha", "gamma")
        )
        self.changed.connect(self._apply)
        fit.changed.connect(self._show_values)
        self._show_values()

    def _apply(self, changes: dict[str, float]) -> None:
        [(key, value)] = changes.items()
        if key in _PER_STAIN:
            parameter, stain = _PER_STAIN[key]
            self._fit.use(self._fit.settings.with_stain(stain, **{parameter.name: value}))
        else:
            self._fit.update(**changes)

    def _show_values(self) -> None:
        settings, model = self._fit.settings, self._fit.model
        names = short_names(self._fit.stain_set.names)
        bayesian = settings.method in BAYESIAN_METHODS
        set_available(self, "" if bayesian else "This method has no settings.")
        for name in (parameter.name for parameter in SHARED_SETTINGS):
            self._show(name, getattr(settings, name), getattr(model, name, None))
        for key, (parameter, stain) in _PER_STAIN.items():
            self.controls[key].setVisible(stain < len(names))
            if stain < len(names):
                self.controls[key].set_title(
                    f"{parameter.symbol} {names[stain]}  {parameter.label}"
                )
                automatic = dict(enumerate(getattr(model, parameter.name, ())))
                self._show(key, settings.per_stain(parameter.name)[stain], automatic.get(stain))

    def _show(self, key: str, chosen: float | None, automatic: float | None) -> None:
        if chosen is not None:
            self.controls[key].set_value(chosen)
        elif automatic is not None:
            self.controls[key].set_value(automatic, "(auto)")
