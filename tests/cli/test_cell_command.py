import csv
import json

import numpy as np
import pytest

import histolens as hl
from histolens.cli import main
from histolens.slides.phantom import he_phantom
from tests.cells.immunostain import immunostain

FIELDS = {"a": immunostain(0.5), "b": immunostain(0, (256, 200)), "c": immunostain(1)}


def rows(path, key="image"):
    table = csv.DictReader(path.read_text("utf-8-sig").splitlines())
    return {(row[key], row["class"]): row for row in table}


@pytest.fixture
def cohort(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "images").mkdir()
    for name, drawn in FIELDS.items():
        hl.write_image(f"images/{name}.png", drawn.rgb)
    (tmp_path / "groups.csv").write_text("image,patient\na.png,1\nb.png,1\nc.png,2\n")
    return tmp_path


def test_a_cohort_is_scored_by_image_and_by_patient(cohort, capsys):
    command = ["cells", "images", "--out", "out", "--groups", "groups.csv", "--pixel-size", "0.5"]
    hl.write_image("images/he.png", he_phantom((192, 256)).image)
    assert main(command) == 0
    images, patients = rows(cohort / "out/images.csv"), rows(cohort / "out/patients.csv", "patient")
    assert len(images) == 4 and images["he.png", "All tissue"]["percent_positive"] == ""
    for name, drawn in FIELDS.items():
        row = images[f"{name}.png", "All tissue"]
        assert int(row["cells"]) == len(drawn.centres)
        assert float(row["percent_positive"]) == 100 * drawn.positive.mean()
        features = json.loads((cohort / f"out/cells/{name}.geojson").read_text())["features"]
        assert len(features) == len(drawn.centres)
    pooled = np.append(FIELDS["a"].positive, FIELDS["b"].positive)
    first = patients["1", "All tissue"]
    assert float(first["percent_positive"]) == pytest.approx(100 * pooled.mean())
    area = 256 * (288 + 168) * 0.0005**2
    assert float(first["cells_per_mm2"]) == pytest.approx(len(pooled) / area, rel=0.03)
    page = (cohort / "out/results.html").read_text("utf-8")
    assert f"{100 * pooled.mean():.1f}" in page and "Wilson" in page

    (cohort / "images/broken.png").write_bytes(b"not a picture")
    (cohort / "images/he.png").unlink()
    capsys.readouterr()
    assert main([*command, "--threshold", "1.5"]) == 1
    assert "broken.png" in capsys.readouterr().err
    images = rows(cohort / "out/images.csv")
    assert [row["positive_cells"] for row in images.values()] == ["0"] * 3


def test_a_project_is_scored_in_its_classes(cohort):
    mask = np.zeros((256, 320), bool)
    mask[:, :140] = True
    hl.write_annotations("images/a_mask.png", mask)
    project = hl.Project.create("study")
    project.import_masks("images")
    before = hl.measure_project(project).images[0]
    assert main(["cells", "study", "--out", "out", "--no-per-cell", "--threshold", "0.3"]) == 0
    row = hl.measure_project(project).images[0]
    inside = FIELDS["a"].centres[:, 1] < 140
    assert "cells" not in before and row["area_px"] == before["area_px"]
    assert (row["class"], row["cells"], row["positive_threshold_od"]) == ("ROI", inside.sum(), 0.3)
    assert row["positive_cells"] == FIELDS["a"].positive[inside].sum()
    assert "estimated from the nuclei" in row["note"] and row["cells_per_mm2"] is None
    assert not (cohort / "out/cells").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["nothing.png"], "does not exist"), (["images", "--classes", "Tumor"], "no class “Tumor”")],
)
def test_mistakes_are_named(cohort, capsys, arguments, message):
    assert main(["cells", *arguments, "--out", "out"]) == 1
    assert message in capsys.readouterr().err


def test_a_patient_has_only_cells_that_belong_together(cohort):
    hl.write_image("images/he.png", he_phantom((192, 256)).image)
    (cohort / "groups.csv").write_text("image,patient\na.png,1\nb.png,1\nhe.png,1\n")
    main(["cells", "images", "--out", "out", "--groups", "groups.csv", "--pixel-size", "0.5"])
    project = hl.Project.open("out/project")
    (row,) = hl.measure_project(project).patients
    assert row["cells"] == len(FIELDS["a"].centres) + len(FIELDS["b"].centres)
    assert row["percent_positive"] == pytest.approx(100 * row["positive_cells"] / row["cells"])

    project.update({e.id: {"pixel_size_um": 0.25} for e in project.entries if e.name == "b.png"})
    results = hl.measure_project(project)
    (row,) = results.patients
    assert (row["cells"], row["percent_positive"]) == (len(FIELDS["a"].centres), 50)
    assert "1 of 3 images" in row["note"] and "pixel size: b.png" in " ".join(results.notes)


def test_another_run_keeps_the_windows_threshold_but_not_its_own(cohort, capsys):
    def threshold(*options):
        assert main(["cells", "images/a.png", "--out", "out", "--pixel-size", "0.5", *options]) == 0
        return float(
            rows(cohort / "out/images.csv")["a.png", "All tissue"]["positive_threshold_od"]
        )

    automatic = threshold()
    assert (threshold("--threshold", "1.5"), threshold()) == (1.5, automatic)
    hl.annotations.set_study_threshold(hl.Project.open("out/project"), 0.6)
    assert threshold() == 0.6 and "0.6 holds" in capsys.readouterr().err
    assert threshold("--threshold", "auto", "--no-per-cell") == automatic
    assert "Not from this run" in capsys.readouterr().err
