"""The Batch widget: the other widgets' settings, applied to a whole cohort."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any

from napari.components import ViewerModel
from qtpy.QtWidgets import QApplication

from histolens import batch, stains
from histolens.batch.batch_parameters import MEMORY, TASKS
from histolens.batch.workers.processes import standby
from histolens.common.progress import Progress, stage
from histolens.plugin.batch.batch_options import (
    BatchOptions,
    adopt_recipe,
    current_recipe,
    describe_settings,
)
from histolens.plugin.controls.basic import (
    button,
    fold,
    heading,
    open_outside,
    row,
    set_available,
    set_main,
    text_label,
)
from histolens.plugin.controls.dialogs import (
    IMAGE_FILTER,
    ask_file,
    ask_files,
    ask_folder,
    ask_save_path,
)
from histolens.plugin.controls.dock import Dock
from histolens.plugin.controls.forms import control_for
from histolens.plugin.controls.keys import bind_key
from histolens.plugin.controls.path_list import PathList
from histolens.plugin.desk.reading_desk import serve

_RECIPE_FILTER = "HistoLens recipe (*.json)"


class BatchWidget(Dock):
    """Choose images and a folder, and run."""

    def __init__(self, napari_viewer: ViewerModel) -> None:
        super().__init__(napari_viewer, choose_image=False)
        serve(self)
        self._runner = self.new_runner()
        self._errands = self.new_runner()
        self._report: Path | None = None
        self.task = control_for(TASKS)
        self.inputs = PathList("Add or drop files, folders or projects.", rows=4)
        self.out = PathList("No output folder is chosen.", rows=1)
        self.options = BatchOptions()
        self._settings = text_label()
        self._suggest = button(
            "Suggest a reference",
            self._suggest_reference,
            "Use the most typical well-stained image.",
        )
        self._run = button("Run", self.run, "Images that are already done are skipped.", main=True)
        self._open = button("Open report", self._open_report, "Show it in the web browser.")
        self._save = button("Save recipe…", self._save_recipe, "Keep these settings in a file.")
        self._command = button("Copy command", self._copy_command, "Repeats this in a terminal.")
        self._methods = button("Copy methods", self._copy_methods, "A paragraph for a paper.")
        load = button("Load recipe…", self._load_recipe, "Give all the widgets saved settings.")
        self._add = button("Add folder…", self._add_folder, "Its subfolders are included.")
        self._choose = button(
            "Output folder…", self._choose_out, "Nothing of yours is overwritten."
        )
        bind_key(self.session.viewer, "Control-A", self.inputs, self.inputs.select_all)
        self.add(
            self.task,
            heading("Images"),
            self.inputs,
            row(
                button("Add files…", self._add_files),
                self._add,
                button("Remove", self.inputs.remove_selected, "The selected entries, or all."),
            ),
            heading("Settings"),
            self._settings,
            self._suggest,
            heading("Output"),
            self.out,
            self._choose,
            self._run,
            self._open,
            fold("Recipe and methods", row(self._save, load), row(self._command, self._methods)),
            fold("Batch options", self.options),
        )
        session = self.session
        for source in (
            *(self.task, self.options, self.inputs, self.out, session.stains),
            *(session.reference, session.strength, session.detector),
        ):
            source.changed.connect(self._refresh)
        self._runner.busy_changed.connect(self._refresh)
        self._refresh()

    def run(self) -> None:
        """Start the task on the chosen images."""
        task, inputs, out = self.task.value(), self.inputs.paths, self.out.paths[0]
        recipe, groups = self._recipe(), self.options.groups()
        memory = self.options.values()[MEMORY.name]
        self._report = None
        self.status.say()

        def job(progress: Progress) -> batch.Summary:
            return batch.run_batch(
                task, inputs, out, recipe(), groups=groups, memory_gb=memory, progress=progress
            )

        self._runner.submit(job, self._show_summary)

    def _recipe(self) -> Callable[[], batch.Recipe]:
        return current_recipe(self.session, self.options)

    def _refresh(self, *_: object) -> None:
        task = self.task.value()
        lacks_reference = task == "normalize" and self.session.reference.value is None
        no_reference = "Choose a reference in Color normalization, or have one suggested."
        no_reference *= lacks_reference
        no_inputs = "" if self.inputs.paths else "Add some images first."
        incomplete = (
            no_inputs or no_reference or ("" if self.out.paths else "Choose an output folder.")
        )
        busy = "Wait for the work under way, or cancel it." * self._runner.busy
        self._settings.setText(no_reference or describe_settings(self.session, self.options, task))
        self._suggest.setVisible(task == "normalize")
        self.options.show_for(task, self.session)
        set_available(self._suggest, busy or no_inputs)
        set_available(self._run, busy or incomplete)
        steps = {
            self._add: no_inputs,
            self._suggest: no_reference,
            self._choose: not self.out.paths,
            self._open: self._report,
            self._run: True,
        }
        first = next(control for control, is_due in steps.items() if is_due)
        for control in steps:
            set_main(control, control is first, is_small=control is not self._run)
        self._open.setVisible(self._report is not None)
        set_available(self._command, incomplete)
        set_available(self._methods, no_reference)
        set_available(self._open, "" if self._report else "There is no report until a run ends.")

    def _add_files(self) -> None:
        self.inputs.add(ask_files(self, "Add images", IMAGE_FILTER))

    def _add_folder(self) -> None:
        if folder := ask_folder(self, "Add a folder or project"):
            self.inputs.add([folder])

    def _choose_out(self) -> None:
        if folder := ask_folder(self, "Output folder"):
            self.out.add([folder])

    def _show_summary(self, summary: batch.Summary) -> None:
        self._report = summary.page
        text = " ".join([batch.tally(summary.outcomes), *summary.notes])
        if failed := summary.failed:
            self.status.warn(
                f"{text}\n{failed[0].line}" + "\nThe report lists all." * (len(failed) > 1)
            )
        else:
            self.status.say(text)
        self._refresh()

    def _open_report(self) -> None:
        open_outside(self._report, self.status.warn)

    def _suggest_reference(self) -> None:
        inputs, out, recipe = self.inputs.paths, next(iter(self.out.paths), None), self._recipe()

        def job(progress: Progress) -> stains.StainModel:
            settings = recipe().stains
            with standby():
                path = batch.suggest_reference(inputs, out, settings, stage(progress, 0, 0.95))
                return batch.fit_reference_in_worker([path], settings, stage(progress, 0.95, 1))

        def use(reference: Any) -> None:
            self.session.reference.value = reference
            self.status.say(f"The most typical well-stained image is {reference.preview.name}.")

        self._runner.submit(job, use)

    def _save_recipe(self) -> None:
        if path := ask_save_path(self, "Save recipe", "recipe.json", _RECIPE_FILTER):
            recipe = self._recipe()
            self.save(path, lambda _: recipe().save(path))

    def _load_recipe(self) -> None:
        def use(recipe: batch.Recipe) -> None:
            adopt_recipe(self.session, self.options, recipe)
            self._refresh()
            self.status.say(
                " ".join(recipe.notes()) or "The widgets now have the recipe's settings."
            )

        if path := ask_file(self, "Load recipe", _RECIPE_FILTER):
            self._errands.submit(lambda _: batch.Recipe.load(path), use)

    def _copy_command(self) -> None:
        task, inputs, out = self.task.value(), self.inputs.paths, self.out.paths[0]
        recipe, groups = self._recipe(), self.options.groups() if task != "detect" else None

        def command() -> str:
            kept = batch.keep_recipe(recipe().for_task(task), out)
            return batch.replay_command(task, inputs, out, kept, groups)

        self._copy("command", command)

    def _copy_methods(self) -> None:
        task, recipe = self.task.value(), self._recipe()
        self._copy("methods paragraph", lambda: batch.methods_paragraph(task, recipe()))

    def _copy(self, what: str, compose: Callable[[], str]) -> None:
        def copy(text: str) -> None:
            QApplication.clipboard().setText(text)
            self.status.say(f"The {what} is on the clipboard.")

        # The command's recipe is written to the output folder.
        self.writes.submit(lambda _: compose(), copy)
