"""An output folder that 0.1.0 wrote, from the phantom."""

import shutil
from pathlib import Path

import histolens as hl
from histolens.batch import Recipe, run_batch
from tests.batch.cohorts import pixels, rows, visible_files


def test_a_released_folder_is_taken_up_and_only_its_own_files_are_replaced(tmp_path):
    shutil.copytree(Path(__file__).parent / "released", tmp_path, dirs_exist_ok=True)
    out = tmp_path / "out"
    before, (recipe,) = visible_files(out), out.glob(".histolens/recipes/*.json")
    mask = pixels(out / "a_rois.png") > 0
    assert mask.sum() == int(rows(out / "report.csv")["a.jpg"]["roi_area_px"])
    assert (hl.read_annotations(out / "a_rois.geojson").to_mask(mask.shape) == mask).all()

    for is_skipped in False, True:
        (outcome,) = run_batch("detect", [tmp_path / "fields"], out, Recipe.load(recipe)).outcomes
        assert (outcome.problem, outcome.skipped) == ("", is_skipped)
        assert set(visible_files(out)) == set(before)
    assert "percent_of_tissue" in rows(out / "report.csv")["a.jpg"]
