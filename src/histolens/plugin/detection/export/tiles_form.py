"""The form that exports a project's reviewed areas as tiles."""

from contextlib import suppress
from pathlib import Path

from histolens import exports
from histolens.common.files import new_folder
from histolens.common.progress import Progress
from histolens.exports.export_parameters import FILE_NAMES, TILE_PIXEL_SIZE, USUAL_TILE_SIDE
from histolens.plugin.controls.basic import text_label
from histolens.plugin.controls.dialogs import ask_folder
from histolens.plugin.controls.forms import Form
from histolens.plugin.detection.export.export_form import ExportForm
from histolens.plugin.session import Session

_ABOUT = (
    "Images and masks of all that this project has saved as ground truth, with the patient of each."
)


class TilesForm(ExportForm):
    """The size of the tiles and of their pixels."""

    def __init__(self, session: Session) -> None:
        super().__init__(session, "Export tiles…", "Into a new folder.")
        self.settings = Form(TILE_PIXEL_SIZE, USUAL_TILE_SIDE, FILE_NAMES)
        self._lay_out(text_label(_ABOUT), self.settings)

    def _problem(self) -> str:
        return "" if self._session.project.value else "Open a project in the Project tab."

    def _save(self) -> None:
        project = self._session.project.value
        options = self.settings.values()
        if (parent := ask_folder(self, "Where should the folder of tiles go?")) is None:
            return

        def write(progress: Progress) -> tuple[Path, str]:
            self._editor.wait_for_saves(progress)
            folder = new_folder(parent, "tiles")
            try:
                saved = exports.write_tiles(folder, project, progress=progress, **options)
            except BaseException:
                with suppress(OSError):
                    folder.rmdir()
                raise
            return folder, " ".join([f"Saved {saved.tally} in “{folder.name}”.", *saved.notes])

        self._submit(write)
