"""A run gives each image its own staining, and refuses what has none of the reference's."""

import json
import shutil

import numpy as np
import pytest
import skimage.data

import histolens as hl
from histolens.batch import Recipe, methods_paragraph, run_batch, suggest_reference
from histolens.batch.previews import Thumbnail
from histolens.batch.recipe import installed_versions, short_hash
from histolens.cli import main
from histolens.slides.phantom import he_phantom
from histolens.stains import StainSettings, fit_reference
from histolens.stains.normalization.reference import check_reference
from tests.batch.cohorts import cohort, field, pixels, recipe, reference, rows, save
from tests.data import DATA, needs_data
from tests.tissue.marking import circled_overview, dice

IMMUNOSTAIN = skimage.data.immunohistochemistry()
SPECIAL = (
    "special-stains/trichrome_0.jpg",
    "special-stains/silver_0.jpg",
    "cases/red_chromogen.png",
)


def statuses(summary):
    return {outcome.file: outcome.status for outcome in summary.outcomes}


@pytest.fixture
def mixed(tmp_path):
    save(tmp_path / "in" / "dab.png", IMMUNOSTAIN)
    return cohort(tmp_path / "in", "a.png", "b.png", "c.png")


@pytest.mark.parametrize("sharing", ["none", "all"])
def test_each_image_is_separated_into_its_own_stains(mixed, tmp_path, sharing):
    summary = run_batch("separate", [mixed], tmp_path / "out", Recipe(share_fit=sharing))
    assert set(statuses(summary).values()) == {"ok"}
    he, dab = (rows(summary.table)[name] for name in ("a.png", "dab.png"))
    assert (he["staining"], he["dab_r"], he["output_2"]) == ("H&E", "", "a_eosin.png")
    assert (dab["staining"], dab["eosin_r"], dab["output_2"]) == ("H-DAB", "", "dab_dab.png")
    alone = hl.fit_stains(IMMUNOSTAIN, "H-DAB")
    assert float(dab["dab_r"]) == pytest.approx(alone.vectors[1, 0], abs=1e-4)
    share = hl.map_tissue(field(0)).tissue.mean()
    assert float(he["tissue_fraction"]) == pytest.approx(share, abs=1e-4)
    assert "H&amp;E in 3, H-DAB in 1" in summary.page.read_text("utf-8")


def test_one_immunostain_among_twenty_that_share_a_fit_fails_alone(tmp_path):
    folder = cohort(tmp_path / "in", *(f"{number}.png" for number in range(20)))
    save(folder / "0_dab.png", IMMUNOSTAIN)
    summary = run_batch("normalize", [folder], tmp_path / "out", recipe(share_fit="all"))
    [odd] = [outcome for outcome in summary.outcomes if outcome.status != "ok"]
    assert (odd.file, odd.status) == ("0_dab.png", "failed")
    assert "looks like H-DAB" in odd.message


def test_the_reference_has_the_commonest_staining_and_the_run_follows_it(tmp_path):
    folder = cohort(tmp_path / "in", "he.png")
    for turn in range(2):
        save(folder / f"dab{turn}.png", np.rot90(IMMUNOSTAIN, turn))
    assert suggest_reference([folder]).name.startswith("dab")
    assert main(["normalize", str(folder), "--reference", "auto", "--out", f"{tmp_path}/out"]) == 1
    table = rows(tmp_path / "out" / "report.csv")
    assert [table[name]["staining"] for name in sorted(table)] == ["H-DAB", "H-DAB", ""]
    assert "looks like H&E" in table["he.png"]["message"]


@pytest.mark.parametrize(("typed", "used"), [("trichrome", "Trichrome"), ("AUTO", "H&E")])
def test_the_command_takes_named_sets_in_any_case(tmp_path, typed, used):
    path = save(tmp_path / "a.png", field())
    assert main(["separate", str(path), "--stains", typed, "--out", f"{tmp_path}/out"]) == 0
    assert rows(tmp_path / "out" / "report.csv")["a.png"]["staining"] == used


@needs_data
def test_special_stains_are_neither_recoloured_nor_a_reference(tmp_path):
    for name in SPECIAL:
        with pytest.raises(hl.HistoLensError, match="cannot be the reference: it looks like"):
            fit_reference(shutil.copy(DATA / name, tmp_path))
    inputs = list(tmp_path.iterdir())
    for used in (reference(), fit_reference(IMMUNOSTAIN)):
        summary = run_batch("normalize", inputs, tmp_path / "out", Recipe(reference=used))
        assert set(statuses(summary).values()) == {"failed"}
    table = rows(run_batch("separate", inputs, tmp_path / "stains").table)
    assert [table[name]["staining"] for name in sorted(table)] == ["H-AEC", "", "Trichrome"]
    assert "Silver" in table["silver_0.jpg"]["message"]


@pytest.mark.parametrize("task", ["separate", "normalize", "detect"])
def test_a_photograph_is_never_ok(tmp_path, task):
    save(cohort(tmp_path / "in", "a.png", "b.png") / "cat.png", skimage.data.chelsea())
    summary = run_batch(task, [tmp_path / "in"], tmp_path / "out", recipe(share_fit="all"))
    cat = rows(summary.table)["cat.png"]
    assert cat["status"] != "ok" and "photograph" in cat["message"]
    assert float(cat.get("roi_fraction", 0)) == 0
    assert statuses(summary)["a.png"] == "ok"
    with pytest.raises(hl.HistoLensError, match="photograph"):
        fit_reference(skimage.data.chelsea())


def test_a_small_biopsy_on_much_glass_is_tissue():
    rgb = np.full((2400, 2400, 3), 244, np.uint8)
    rgb[900:1156, 900:1156] = he_phantom((256, 256)).image
    biopsy, speck = (hl.open_image(rgb, pixel_size_um=size) for size in (4, 0.25))
    preview = Thumbnail(biopsy)
    assert preview.tissue_fraction < 0.02
    assert preview.has_tissue and preview.tissue_colour(preview.original)
    assert not Thumbnail(speck).has_tissue
    model = reference()
    faint = tuple(stain.model_copy(update={"evidence": 0.5}) for stain in model.stains)
    model = model.model_copy(update={"stains": faint, "tissue_fraction": 0.01, "preview": None})
    check_reference(model, area_mm2=1)
    with pytest.raises(hl.HistoLensError, match="sparse"):
        check_reference(model, area_mm2=0.01)


def test_rois_from_pen(tmp_path):
    rgb, inside = circled_overview()
    save(cohort(tmp_path / "in", "plain.png") / "circled.png", rgb)
    assert main(["detect", f"{tmp_path}/in", "--from-pen", "--out", f"{tmp_path}/out"]) == 0
    assert dice(pixels(tmp_path / "out" / "circled_rois.png") > 0, inside) > 0.9
    assert "No pen outline" in rows(tmp_path / "out" / "report.csv")["plain.png"]["message"]
    assert "pen outlines" in (tmp_path / "out" / "report.html").read_text("utf-8")


def test_the_hash_of_the_first_release_does_not_pass_for_finished_work():
    used = recipe().for_task("normalize")
    settings = json.dumps(used.model_dump(mode="json", exclude={"tuned", "versions"}))
    assert used.treatment() != short_hash(settings, installed_versions()["HistoLens"])


def test_the_methods_name_no_stain_that_was_not_used():
    automatic = methods_paragraph("separate", Recipe(stains=StainSettings(alpha=(5, None))))
    assert "Eosin" not in automatic and "α (the first stain) = 5" in automatic
    immunostain = methods_paragraph("normalize", Recipe(reference=fit_reference(IMMUNOSTAIN)))
    assert "(Hematoxylin, DAB)" in immunostain and "nuclei" not in immunostain
    assert "nuclei and of other tissue" in methods_paragraph("normalize", recipe())
