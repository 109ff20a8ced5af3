"""A project as programs and the window use it: its folder, with importing and ground truth."""

from collections.abc import Iterable

from histolens.annotations.project.ground_truth import project_examples
from histolens.annotations.project.importing import add_images, import_masks
from histolens.annotations.project.project_folder import ProjectFolder
from histolens.common.files import PathLike
from histolens.common.progress import Progress, no_progress
from histolens.rois.examples import Example


class Project(ProjectFolder):
    """A list of images, their labels, and the detector trained on them."""

    def add(self, paths: Iterable[PathLike], progress: Progress = no_progress) -> list[str]:
        """Add files, and the images in folders, where they lie. Returns notes for the user."""
        return add_images(self, paths, progress)

    def import_masks(self, folder: PathLike, progress: Progress = no_progress) -> list[str]:
        """Add a folder's images, with its masks as ground truth. Returns notes for the user."""
        return import_masks(self, folder, progress)

    def examples(self, progress: Progress = no_progress) -> list[Example]:
        """Everything that trains: strokes, finished fields and the finished areas of slides."""
        return project_examples(self, progress)
