"""Saving the separated stains, and copying their colours to and from QuPath."""

from contextlib import suppress

from qtpy.QtWidgets import QApplication, QWidget

from histolens import slides, stains
from histolens.batch.outputs.naming import Names
from histolens.common.errors import HistoLensError
from histolens.common.files import new_folder, safe_name
from histolens.common.progress import Progress, stage
from histolens.plugin.controls.basic import button, row, stack
from histolens.plugin.controls.dialogs import ask_folder, stem_of
from histolens.plugin.controls.dock import Dock


class StainExport(QWidget):
    """Save stains, Copy for QuPath and Paste from QuPath."""

    def __init__(self, dock: Dock) -> None:
        super().__init__()
        self._dock, self._fit = dock, dock.session.stains
        save_tip = "A colour image of each stain, and their optical densities as a 32-bit TIFF."
        self._save = button("Save stains…", self._write, save_tip)
        self._copy = button(
            "Copy for QuPath",
            self._to_clipboard,
            "Paste it into QuPath's script editor and run it.",
        )
        paste = button(
            "Paste from QuPath",
            self._from_clipboard,
            "First copy the setColorDeconvolutionStains line from QuPath's Workflow tab.",
        )
        stack(self, self._save, row(self._copy, paste))
        self._fit.changed.connect(self._enable)
        self._enable()

    def _enable(self) -> None:
        for control in (self._save, self._copy):
            control.setEnabled(self._fit.model is not None)

    def _to_clipboard(self) -> None:
        assert self._fit.model is not None
        QApplication.clipboard().setText(stains.to_qupath(self._fit.model))
        self._dock.status.say("Copied. Paste it into QuPath's script editor and run it.")

    def _from_clipboard(self) -> None:
        try:
            self._fit.use(stains.from_qupath(QApplication.clipboard().text()))
        except HistoLensError as error:
            self._dock.status.warn(str(error))
        else:
            self._dock.status.say("Using QuPath's stain colours and background for this image.")

    def _write(self) -> None:
        slide, model = self._dock.session.slide, self._fit.model
        assert slide is not None and model is not None
        parent = ask_folder(self, "Save the stains in")
        if parent is None:
            return
        stem = stem_of(slide)
        try:
            folder = new_folder(parent, f"{stem}_stains")
        except HistoLensError as error:
            self._dock.status.warn(str(error))
            return
        names = Names(["density"])
        outputs = [
            (
                f"{names.claim(safe_name(name))}{slides.output_suffix(slide)}",
                model.stain_picture(stain),
            )
            for stain, name in enumerate(model.names)
        ] + [("density.ome.tif", model.separation())]

        def write(progress: Progress) -> None:
            try:
                for done, (name, operation) in enumerate(outputs):
                    part = stage(progress, done / len(outputs), (done + 1) / len(outputs))
                    path = folder / f"{stem}_{name}"
                    slides.write_image(
                        path, slide, operation, channel_names=model.names, progress=part
                    )
            finally:
                with suppress(OSError):
                    folder.rmdir()  # Succeeds only if nothing was written.

        self._dock.save(folder, write)
