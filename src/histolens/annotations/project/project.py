"""The public `Project`: a `ProjectView` that can also import images and give examples."""

from collections.abc import Iterable

from histolens.annotations.project.ground_truth import project_examples
from histolens.annotations.project.importing import add_images, import_masks
from histolens.annotations.project.project_view import ProjectView
from histolens.annotations.project.repairs import Repair, check_project
from histolens.common.files import PathLike
from histolens.common.progress import Progress, no_progress
from histolens.rois.examples import Example


class Project(ProjectView):
    """A list of images, their labels, and the detector trained on them."""

    def add(self, paths: Iterable[PathLike], progress: Progress = no_progress) -> list[str]:
        """Add files, and the images in folders, without copying them. Returns notes for the user.

        >>> import histolens as hl
        >>> from histolens.slides.phantom import he_phantom
        >>> hl.write_image("field.png", he_phantom((192, 256)).image)
        >>> project = hl.Project.create("study")
        >>> notes = project.add(["field.png"])
        >>> [(entry.name, entry.shape) for entry in hl.Project.open("study").entries]
        [('field.png', (192, 256))]
        """
        return add_images(self, paths, progress)

    def import_masks(self, folder: PathLike, progress: Progress = no_progress) -> list[str]:
        """Add a folder's images, with its masks as ground truth. Returns notes for the user.

        Each mask has the rows and columns of its image. See `examples` for an example.
        """
        return import_masks(self, folder, progress)

    def check(self) -> list[Repair]:
        """Damaged or missing files, conflicted copies, and work that waits to be merged.

        Nothing is written until you call a repair's `accept()` or `set_aside()`.

        >>> import histolens as hl
        >>> project = hl.Project.create("study")
        >>> _ = (project.folder / "detector.json").write_text("{")
        >>> (repair,) = project.check()
        >>> repair.text
        "The project's detector is damaged."
        >>> repair.accept()
        >>> project.check()
        []
        """
        return check_project(self)

    def examples(self, progress: Progress = no_progress) -> list[Example]:
        """The training examples: strokes, finished fields and the finished areas of slides.

        A field is one `Example`, and a slide one for each area. `load()` gives its boolean masks.

        >>> import histolens as hl
        >>> from histolens.slides.phantom import he_phantom
        >>> phantom = he_phantom((192, 256))
        >>> hl.write_image("field.png", phantom.image)
        >>> hl.write_annotations("field_mask.png", phantom.roi)
        >>> project = hl.Project.create("study")
        >>> notes = project.import_masks(".")
        >>> [(example.name, example.load().roi.shape) for example in project.examples()]
        [('field.png', (192, 256))]
        """
        return project_examples(self, progress)
