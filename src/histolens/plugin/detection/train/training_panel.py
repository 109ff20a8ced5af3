"""Training a detector, and choosing between it and others."""

from __future__ import annotations

from collections import defaultdict
from functools import cache, partial
from typing import TYPE_CHECKING

from histolens import rois
from histolens.common.errors import HistoLensError
from histolens.plugin.controls.basic import (
    button,
    heading,
    row,
    set_available,
    stack,
    text_label,
    tooltip,
)
from histolens.plugin.controls.dialogs import ask_file, ask_save_path
from histolens.plugin.controls.plots import Plot
from histolens.plugin.detection.train.features_chooser import FeaturesChooser
from histolens.plugin.detection.train.project_job import NO_PROJECT, ProjectJob
from histolens.plugin.jobs import Runner
from histolens.plugin.session import Session
from histolens.rois.features.model_folders import short_name
from histolens.rois.roi_parameters import FEATURE_SETS, deep_missing

if TYPE_CHECKING:
    from collections.abc import Callable
    from pathlib import Path

    from histolens.annotations import Project
    from histolens.common.progress import Progress
    from histolens.rois import Detector, Example, TrainingCache

_FILTER = "HistoLens detector (*.json)"
_FIGURES = (
    "Dice is the overlap with your ground truth: 1 is perfect. Balanced error is the mean share "
    "of ROI and of Not ROI that is wrong: 0% is perfect, and 50% is chance."
)
_STAGE_COLOURS = ("#e69f00", "#2f9bdb")


class TrainingPanel(ProjectJob):
    """Train with a live plot, see the held-out quality, and go back, save or load."""

    def __init__(self, session: Session) -> None:
        tip = "Learn from the ground truth and strokes of all the project's images."
        super().__init__(session, FeaturesChooser(), button("Train", self._train, tip, main=True))
        self._choice = session.detector
        self._reader = self.status.watch(Runner(self))
        self._cache: Callable[[], TrainingCache | None] = lambda: None
        self._cached_folder: Path | None = None
        self.energies: dict[str, list[float]] = defaultdict(list)
        """The lowest energy after each evaluation, for each stage of the last search."""
        self.plots = [Plot(60) for _ in _STAGE_COLOURS]
        self.description = text_label()
        self.description.setToolTip(tooltip(_FIGURES))
        self._hint = text_label(NO_PROJECT)
        self._back = button("Go back", self._go_back, "Use the previous detector again.")
        self._save_button = button("Save…", self._save, "Save the detector with its settings.")
        others = row(
            self._back,
            button("Built-in", self._use_builtin, "Use the untrained detector."),
            self._save_button,
            button("Load…", self._load, "Use a detector from a file."),
        )
        training = (self.features, self.start_button, self._hint, *self.plots, self.status)
        stack(self, *training, heading("Detector"), self.description, others, spacing=6)
        self.features.changed.connect(self._follow_features)
        self._choice.replaced.connect(self._refresh)
        session.project.changed.connect(self._refresh)
        session.project.changed.connect(self._follow_project)
        self._follow_project()
        self._draw_energies()
        self._refresh()

    def _train(self) -> None:
        features, model = self.features.features, self.features.model
        previous, on_energy = self._choice.value, self.runner.relay(self._on_energy)
        self.energies.clear()
        self._draw_energies()
        kept = self._cache

        def train(examples: list[Example], progress: Progress) -> Detector:
            return rois.train_on_examples(
                examples, features, previous, progress, on_energy, model=model, cache=kept()
            )

        self.run(train, partial(self._on_trained, self.session.project.value))

    def _follow_project(self) -> None:
        """What training has measured is kept until another project is opened."""
        project = self.session.project.value
        if (folder := project and project.folder) != self._cached_folder:
            # It is made by the first training, since importing that takes a while.
            self._cache, self._cached_folder = cache(lambda: rois.TrainingCache()), folder

    def _on_energy(self, stage: str, energy: float) -> None:
        self.energies[stage].append(energy)
        self._draw_energies()

    def _draw_energies(self) -> None:
        """Plot the stages that have lowered their energy."""
        useful = [item for item in self.energies.items() if item[1][-1] < item[1][0]]
        for index, plot in enumerate(self.plots):
            plot.setVisible(index < len(useful))
        for plot, colour, (stage, values) in zip(self.plots, _STAGE_COLOURS, useful, strict=False):
            # The stage is named after its energy, which only a reader of the paper needs.
            caption = f"{stage.split(' (')[0]}: {1 - values[-1] / values[0]:.0%} less error"
            plot.setToolTip(tooltip(f"{stage}: {values[0]:,.1f} → {values[-1]:,.1f}"))
            plot.show_lines([(range(len(values)), values, colour)], caption)

    def _on_trained(self, project: Project, detector: Detector) -> None:
        self._choice.use(detector, project)
        doubt = _doubt_about(detector)
        show = self.status.warn if doubt else self.status.say
        show(f"Trained. Detect ROIs now uses this detector. {doubt}".strip())

    def _go_back(self) -> None:
        if self._choice.previous is not None:
            self._choice.use(self._choice.previous, self.session.project.value)

    def _follow_features(self) -> None:
        """Replace an untrained detector by the built-in one for the chosen features."""
        detector = self._choice.value
        if detector is not None and not detector.is_trained:
            self._reader.cancel()
            if detector.features != self._builtin_features():
                self._use_builtin()

    def _builtin_features(self) -> str:
        """The chosen features, except that deep ones have no built-in detector."""
        return "published" if self.features.features == "published" else "standard"

    def _use_builtin(self) -> None:
        features = self._builtin_features()
        self._reader.submit(lambda _: rois.Detector.builtin(features), self._choice.use)

    def _save(self) -> None:
        detector = self._choice.value
        if detector and (path := ask_save_path(self, "Save detector", "detector.json", _FILTER)):
            self.writes.submit(
                lambda _: detector.save(path), lambda _: self.status.say(f"Saved {path.name}.")
            )

    def _load(self) -> None:
        if path := ask_file(self, "Load a detector", _FILTER):
            self.status.say()
            self._reader.submit(
                lambda _: _usable_detector(path), partial(self._choice.use_file, path.name)
            )

    def _refresh(self) -> None:
        detector = self._choice.value
        self.description.setText(_describe(detector) if detector else "")
        self._hint.setVisible(self.session.project.value is None)
        set_available(self._back, "" if self._choice.previous else "There is no previous detector.")
        self._save_button.setEnabled(detector is not None)


def _usable_detector(path: Path) -> Detector:
    detector = rois.Detector.load(path)
    if (detector.model or detector.unet) and (problem := deep_missing()):
        raise HistoLensError(problem)
    return detector


def _doubt_about(detector: Detector) -> str:
    """A warning in plain words if the held-out result is poor, or nothing."""
    if (tested := detector.held_out) is None:
        return ""
    is_worse = round(tested.compared_dice or tested.dice, 2) < round(tested.previous_dice or 0, 2)
    if is_worse and tested.previous_on_same_images:
        return "It did worse than the previous one on new images: “Go back” returns to that."
    if tested.dice <= tested.dice_of_everything:
        return "On new images it did no better than marking everything. Add more ground truth."
    return ""


def _describe(detector: Detector) -> str:
    if not detector.is_trained:
        if detector.features == "published":
            return "In use: the published method, untrained. Its four maps count equally."
        return "In use: the built-in detector, which marks cell-rich tissue."
    size = f"{detector.pixel_size_um:.3g} µm pixels" if detector.pixel_size_um else ""
    model = detector.model and short_name(detector.model)
    facts = (model or FEATURE_SETS[detector.features], *detector.stains, size)
    quality = detector.held_out.describe() if detector.held_out else detector.held_out_note
    classes = f" for {', '.join(detector.classes)}" if len(detector.classes) > 1 else ""
    return f"In use: a trained detector{classes} ({', '.join(filter(None, facts))}).\n{quality}"
