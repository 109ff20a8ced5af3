import histolens as hl
from histolens.plugin.detection.detection_widget import DetectionWidget
from histolens.slides.phantom import he_phantom


def test_a_new_project_shows_its_first_image_and_takes_patients_from_folders(
    session, user, tmp_path
):
    names = ("study/P1/a.png", "study/P1/level 2/b.png", "study/P2/a.png", "P3/a.png")
    for seed, name in enumerate(names):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        hl.write_image(tmp_path / name, he_phantom((96, 96), seed).image)
    widget = user.dock(DetectionWidget)
    widget.show_project()
    user.open(he_phantom((64, 64)).image)
    project = session.project.value = hl.Project.create(tmp_path / "project")
    for folder in ("study", "P3"):
        user.choose_in_dialog(tmp_path / folder)
        user.click(widget.project, "Add folder…")
    assert session.slide.path == tmp_path / names[0]
    project.update({project.entries[2].id: {"group": "typed"}})
    user.choose_in_menu(widget.project.patients, "Each folder")
    assert [entry.group for entry in project.entries] == ["P1", "P1", "typed", "P3"]
    assert widget.project.status.text() == "3 images of 2 patients: P1, P3."
