"""Repairing a project in a real window."""

import pytest
from qtpy.QtWidgets import QMessageBox

from histolens.annotations import Project
from histolens.annotations.project.document import Document
from histolens.plugin.detection.detection_widget import DetectionWidget
from histolens.plugin.labels.editor import LabelsEditor
from histolens.plugin.labels.navigator import Navigator
from histolens.slides import open_image, write_image
from histolens.slides.phantom import he_phantom
from tests.annotations.project.test_project import rows_on_disk, stroke
from tests.annotations.project.test_recovery import listing, rows
from tests.annotations.project.test_repairs import colleagues_file, labels_file

pytestmark = pytest.mark.window


def test_each_repair_is_offered_in_turn(user, session, tmp_path):
    image = tmp_path / "biopsy.png"
    write_image(image, he_phantom((200, 260)).image)
    study = listing(tmp_path / "study", image, finished_row=1)
    path = labels_file(study)
    path.with_stem(f"{path.stem} (1)").write_bytes(colleagues_file(study, 2))
    path.unlink()
    (study / "detector.json").write_text("{")
    stroke(Document(open_image(image)), 3)

    widget = DetectionWidget(user.viewer)
    user.viewer.window.add_dock_widget(widget, name="ROI detection")
    bar, editor = widget.repairs, LabelsEditor.of(session)
    assert bar.isHidden()
    Navigator.of(session).open_project(study, Project.open)
    user.settle()
    for said, answer, shown in [
        ("labels of biopsy.png are missing", "Restore that version", [1]),
        ("conflicted copy", "Merge them in", [1, 2]),
        ("drawn outside this project", "Set aside", [1, 2]),
        ("detector is damaged", "Do without it", [1, 2]),
    ]:
        assert bar.isVisible() and said in bar.message.text()
        user.click(bar, answer)
        assert rows(editor.annotation) == rows_on_disk(study) == shown
        assert editor.layer.data[shown[-1], 0]
    assert bar.isHidden() and editor.layer.data[2, 0] and editor.document.is_saved


def test_a_damaged_list_is_restored_only_if_the_user_says_so(user, session, tmp_path, monkeypatch):
    write_image(image := tmp_path / "biopsy.png", he_phantom((200, 260)).image)
    study = listing(tmp_path / "study", image, finished_row=1)
    (study / "project.json").write_text("{")
    for answer in (QMessageBox.StandardButton.No, QMessageBox.StandardButton.Yes):
        assert session.project.value is None
        monkeypatch.setattr(QMessageBox, "question", lambda *_, answer=answer: answer)
        Navigator.of(session).open_project(study, Project.open)
        user.settle()
    assert rows(LabelsEditor.of(session).annotation) == [1]
