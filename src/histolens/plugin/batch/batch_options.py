"""The form of batch options, and the recipe that it makes with the other widgets' settings."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

from histolens import batch, slides
from histolens.batch.batch_parameters import FROM_PEN, OPTIONS, PICKS, SHARING, UNUSED_OPTIONS
from histolens.plugin.controls.basic import button, column
from histolens.plugin.controls.dialogs import TABLE_FILTER, ask_file
from histolens.plugin.controls.forms import Form
from histolens.plugin.controls.path_list import PathList
from histolens.plugin.session import Session
from histolens.stains.stain_parameters import AUTOMATIC, METHODS


class BatchOptions(Form):
    """Shared fits, output formats and limits."""

    def __init__(self) -> None:
        super().__init__(*OPTIONS)
        self.sharing = self.controls[SHARING.name]
        self._table = PathList("Groups come from the project, or a table.", rows=1)
        self._grouping = column(self._table, button("Table of groups…", self._choose_table))
        self.sharing.layout().addWidget(self._grouping)
        self.sharing.layout().setSpacing(4)

    def show_for(self, task: str, session: Session) -> None:
        """Show only the options that have an effect on `task`."""
        settings, unused = session.stains.settings, [*UNUSED_OPTIONS[task]]
        if not (settings.white or any(settings.vectors or ())):
            unused.append(PICKS)
        self.show_only([option.name for option in OPTIONS if option not in unused])
        self._grouping.setVisible(self.sharing.value() == "group")

    def groups(self) -> Path | None:
        """The table of groups, if one is in use."""
        return next(iter(self._table.paths), None) if self.sharing.value() == "group" else None

    def _choose_table(self) -> None:
        if path := ask_file(self, "Table of groups", TABLE_FILTER):
            self._table.add([path])


def current_recipe(session: Session, options: BatchOptions) -> Callable[[], batch.Recipe]:
    """Capture the settings, and return a function that makes a recipe of them.

    Call that function in a job, because it reads the open image's file. An area, picked colours
    or a typed pixel size apply to the open image only.
    """
    settings, slide = session.stains.settings, session.slide
    own = ("area",) if options.values()[PICKS.name] else ("area", "white", "vectors")
    shared = settings.changed(**dict.fromkeys(own))
    if any(shared.vectors or ()):
        # A vector that was picked for DAB must not be taken for eosin in another image.
        shared = shared.recognised(session.stains.stain_set.name)
    choices = options.values() | {
        "stains": shared,
        "reference": session.reference.value,
        "strength": session.strength.value,
        "detector": session.detector.value,
    }

    def compose() -> batch.Recipe:
        fields = choices.keys() & batch.Recipe.model_fields.keys()
        recipe = batch.Recipe().changed(**{name: choices[name] for name in fields})
        if slide is None or slide.path is None or not slide.path.is_file():
            return recipe
        address = slides.scene_path(slide.path, slide.scene)
        with slides.open_image(address) as stored:
            typed = slide.pixel_size_um if slide.pixel_size_um != stored.pixel_size_um else None
        if typed is None and settings == recipe.stains:
            return recipe
        content = slides.fingerprint(address)
        return recipe.changed(
            tuned=batch.TunedImage(content=content, stains=settings, pixel_size_um=typed)
        )

    return compose


def adopt_recipe(session: Session, options: BatchOptions, recipe: batch.Recipe) -> None:
    """Give the widgets a recipe's settings."""
    picked = bool(recipe.stains.white or recipe.stains.vectors)
    options.set_values(dict(recipe) | {PICKS.name: picked})
    session.stains.use(recipe.stains)
    session.reference.value = recipe.reference
    session.strength.value = recipe.strength
    session.detector.value = recipe.detector


def describe_settings(session: Session, options: BatchOptions, task: str) -> str:
    """What a run would take from the other widgets."""
    if task == "detect" and options.values()[FROM_PEN.name]:
        return "The tissue inside pen outlines, with no detector."
    if task == "detect":
        detector = session.detector.value
        kind = "your trained" if detector is not None and detector.is_trained else "the built-in"
        return f"With {kind} detector, as set in ROI detection."
    if task == "normalize":
        preview = session.reference.value.preview
        name = preview.name if preview else "a saved profile"
        return f"Reference: {name}, at strength {session.strength.value:.2g}."
    settings = session.stains.settings
    name = "Each image's own stains" if settings.stains == AUTOMATIC else settings.stain_set.name
    return f"{name}, {METHODS[settings.method]}, as set in Stain separation."
