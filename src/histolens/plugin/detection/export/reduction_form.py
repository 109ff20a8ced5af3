"""The form that saves a reduced slide, for a second opinion."""

from pathlib import Path

from histolens.common.progress import Progress
from histolens.plugin.controls.basic import text_label
from histolens.plugin.controls.dialogs import SLIDE_FORMATS, ask_save_path, stem_of
from histolens.plugin.controls.forms import control_for
from histolens.plugin.detection.export.export_form import NO_ROIS, ExportForm
from histolens.plugin.session import Session
from histolens.slides import write_image
from histolens.slides.reduction_parameters import MARGIN, reduced_path
from histolens.slides.writers.reduction import size_report

_ABOUT = (
    "A copy with full quality in the ROIs as you have corrected them, and blurred elsewhere. "
    "Mark everything that your colleague should see. The slide's label is not copied, but "
    "writing within the scanned area is."
)


class ReductionForm(ExportForm):
    """The margin, and the button that writes the current image with its labels as they are."""

    def __init__(self, session: Session) -> None:
        super().__init__(session, "Save reduced slide…", "A TIFF for viewers that use OpenSlide.")
        self.margin = control_for(MARGIN)
        self._lay_out(text_label(_ABOUT), self.margin)

    def _problem(self) -> str:
        labels = self._editor.annotation
        has_any = self._has_rois() or (labels is not None and labels.has_disputes)
        return self._session.problem or ("" if has_any else NO_ROIS)

    def _save(self) -> None:
        slide, margin = self._session.slide, self.margin.value()
        assert slide is not None and self._editor.annotation is not None
        labels, name = self._editor.annotation.copy(), reduced_path(Path(f"{stem_of(slide)}.tif"))
        if (chosen := ask_save_path(self, "Save reduced slide", name.name, SLIDE_FORMATS)) is None:
            return
        path = reduced_path(chosen)
        if path != chosen and path.exists():
            self.status.warn(f"The name must say “reduced”, and {path.name} is already there.")
            return

        def write(progress: Progress) -> tuple[Path, str]:
            write_image(path, slide, keep=labels, margin_um=margin, progress=progress)
            return path.parent, f"Saved {path.name}: {size_report(path, slide)}"

        self._submit(write)
