"""`histolens detect` and `histolens measure` on a project."""

import csv
import re

import numpy as np
import pytest
from openpyxl import load_workbook

import histolens as hl
from histolens.batch import Recipe, run_batch
from histolens.cli import main
from tests.annotations.study.studies import (
    STROMA,
    TUMOR,
    block,
    paint,
    phantom,
    study,
    tissue_of,
    trained,
)

AWKWARD = "=1+1 <b>Zoë</b>"


def table(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


@pytest.fixture
def project(tmp_path):
    project = study(tmp_path, {"group": "P1"}, {"group": "P1"}, {"group": AWKWARD})
    project.set_detector(trained())
    paint(project, 0, block(TUMOR), finish=True)
    paint(project, 1, block(STROMA))
    return project


def test_detect_honours_corrections_and_agrees_with_measure(project, tmp_path):
    out = tmp_path / "out"
    assert main(["detect", str(project.folder), "--out", str(out)]) == 0
    rows = table(out / "report.csv")
    assert [row["labels"] for row in rows] == ["finished", "corrected", "proposed"]
    assert rows[0]["patient"] == "P1"
    tissue = tissue_of(project, 0)
    share = 100 * (tissue & (block(1) > 0)).sum() / tissue.sum()
    assert float(rows[0]["percent_of_tissue"]) == pytest.approx(share, abs=1e-4)
    for number, row in enumerate(hl.measure_project(project).images):
        assert int(rows[number // 2][f"class_{row['class']}_area_px"]) == row["area_px"]
    assert "corrected by the user in 1 image" in (out / "report.html").read_text("utf-8")

    paint(project, 0, block(TUMOR, slice(100, 120)))
    again = run_batch("detect", [project.folder], out, Recipe(detector=trained()))
    assert [outcome.skipped for outcome in again.outcomes] == [False, True, True]
    assert again.outcomes[0].entry.findings.figures["roi_area_px"] == 2400 + 1200


def test_detect_writes_classes(tmp_path):
    hl.write_image(tmp_path / "a.png", phantom(0).image)
    summary = run_batch(
        "detect", [tmp_path / "a.png"], tmp_path / "out", Recipe(detector=trained())
    )
    (row,), labels = table(summary.table), trained().detect(phantom(0).image).labels
    on_tissue = labels[hl.map_tissue(phantom(0).image).tissue]
    areas = [int(row[f"class_{name}_area_px"]) for name in ("Tumor", "Stroma")]
    assert areas == np.bincount(on_tissue)[1:].tolist()
    assert "patient" not in row
    outlines = hl.read_annotations(tmp_path / "out" / "a_rois.geojson")
    assert np.array_equal(outlines.to_mask(labels.shape, ["Stroma"]), labels == STROMA)


def test_measure_writes_the_same_numbers_in_each_file(project, tmp_path, capsys):
    out = tmp_path / "new" / "out"
    assert main(["measure", str(project.folder), "--out", str(out)]) == 0
    assert "3 images: 1 finished, 1 corrected, 1 proposed." in capsys.readouterr().out
    results, workbook = hl.measure_project(project), load_workbook(out / "results.xlsx")
    for name, rows in (("images", results.images), ("patients", results.patients)):
        written = table(out / f"{name}.csv")
        header, *cells = workbook[name.capitalize()].values
        assert list(header) == list(written[0]) == list(rows[0])
        assert [int(row["area_px"]) for row in written] == [row["area_px"] for row in rows]
        shares = [row[header.index("percent_of_tissue")] for row in cells]
        assert shares == pytest.approx([row["percent_of_tissue"] for row in rows])
        assert {row["area_mm2"] for row in written} == {""}
    first = workbook["Patients"]["A2"]
    assert (first.value, first.data_type) == (AWKWARD, "s")
    page = (out / "results.html").read_text("utf-8")
    assert "<b>Zoë" not in page
    assert re.findall(r'src="(.{10})', page) == ["data:image"] * 3
    assert f"{results.patients[2]['percent_of_tissue']:.1f}" in page
    assert trained().identity in page


def test_measure_says_what_it_could_not_do(project, tmp_path, capsys):
    (tmp_path / "fields" / "2.png").unlink()
    assert main(["measure", str(project.folder), "--out", str(tmp_path / "out")]) == 1
    assert "2.png is missing" in capsys.readouterr().err
    assert table(tmp_path / "out" / "images.csv")[-1]["status"] == "failed"
    assert main(["measure", str(tmp_path / "fields"), "--out", str(tmp_path / "out")]) == 1
    assert "not a HistoLens project" in capsys.readouterr().err
