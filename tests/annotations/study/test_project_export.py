import numpy as np
import pytest

from histolens.annotations import Project, State, export_project, read_annotations
from histolens.common.errors import HistoLensError
from histolens.slides import Window
from tests.annotations.project.test_project import SHAPE, opened, write_field


def test_no_file_replaces_another_and_damaged_labels_fail_alone(tmp_path):
    for seed, name in enumerate(["a.png", "A.tif", "b.1.png", "c.png"]):
        write_field(tmp_path / "fields" / name, seed)
    project = Project.create(tmp_path / "study")
    project.add([tmp_path / "fields"])
    with pytest.raises(HistoLensError, match="has labels yet"):
        export_project(project, tmp_path)
    for row in range(4):
        document = opened(project.folder, row)
        document.annotation.mark(Window(0, 0, 1, row + 1), np.ones((1, row + 1)), State.ROI)
        document.sync()
    project.labels_path(project.entries[3].id).write_text("{")

    for folder in "study ROIs", "study ROIs-2":
        notes = export_project(project, tmp_path)
        files = list((tmp_path / folder).iterdir())
        assert sorted(read_annotations(path).to_mask(SHAPE).sum() for path in files) == [1, 2, 3]
        assert tmp_path / folder / "b.1.geojson" in files
        assert "3 images" in notes[0] and notes[-1].startswith("Left out: The labels of c.png")
