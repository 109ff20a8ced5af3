"""Between the widgets' settings and a recipe."""

from __future__ import annotations

from collections.abc import Callable

from histolens import batch, slides
from histolens.plugin.batch.batch_options import BatchOptions
from histolens.plugin.session import Session
from histolens.stains.stain_parameters import METHODS


def current_recipe(session: Session, options: BatchOptions) -> Callable[[], batch.Recipe]:
    """Note the settings now. The result reads the open image's file, so call it in a job.

    As in the other widgets, what was drawn, picked or typed for one image holds for that one alone.
    """
    settings, slide = session.stains.settings, session.slide
    own = ("area",) if options.picks.isChecked() else ("area", "white", "vectors")
    choices = options.choices() | {
        "stains": settings.changed(**dict.fromkeys(own)),
        "reference": session.reference.value,
        "strength": session.strength.value,
        "detector": session.detector.value,
    }

    def compose() -> batch.Recipe:
        recipe = batch.Recipe().changed(**choices)
        if slide is None or slide.path is None or not slide.path.is_file():
            return recipe
        with slides.open_image(slide.path) as stored:
            typed = slide.pixel_size_um if slide.pixel_size_um != stored.pixel_size_um else None
        if typed is None and settings == recipe.stains:
            return recipe
        content = slides.fingerprint(slide.path)
        return recipe.changed(
            tuned=batch.TunedImage(content=content, stains=settings, pixel_size_um=typed)
        )

    return compose


def adopt_recipe(session: Session, options: BatchOptions, recipe: batch.Recipe) -> None:
    """Give the widgets a recipe's settings."""
    options.show_recipe(recipe)
    options.picks.setChecked(bool(recipe.stains.white or recipe.stains.vectors))
    session.stains.use(recipe.stains)
    session.reference.value = recipe.reference
    session.strength.value = recipe.strength
    session.detector.value = recipe.detector


def describe_settings(session: Session, task: str) -> str:
    """What a run would take from the other widgets."""
    if task == "detect":
        detector = session.detector.value
        kind = "your trained" if detector is not None and detector.is_trained else "the built-in"
        return f"With {kind} detector, as set in ROI detection."
    if task == "normalize":
        preview = session.reference.value.preview
        name = preview.name if preview else "a saved profile"
        return f"Reference: {name}, at strength {session.strength.value:.2g}."
    settings = session.stains.settings
    return f"{settings.stain_set.name}, {METHODS[settings.method]}, as set in Stain separation."
