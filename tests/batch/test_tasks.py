"""A run gives what the Python functions give for each image."""

import numpy as np
import openslide
import pytest
import tifffile

import histolens as hl
from histolens.batch import Recipe, TunedImage, run_batch, suggest_reference
from histolens.slides import fingerprint
from histolens.slides.phantom import VECTORS, he_phantom
from histolens.stains import StainSettings, fit_with_settings, plan_normalization
from tests.batch.cohorts import (
    OTHER_LABORATORY,
    cohort,
    field,
    outputs,
    pixels,
    recipe,
    reference,
    rows,
    save,
)
from tests.benchmarks.large_slides import large_slide
from tests.slides.files import link

GLASS = np.full((192, 256, 3), 243, np.uint8)


def test_normalize_is_lossless_and_mirrors_subfolders(images, out):
    summary = run_batch("normalize", [images], out, recipe(strength=0.8))
    table = rows(summary.table)
    assert {file: row["output"] for file, row in table.items()} == {
        "a.png": "a.png",
        "b.jpg": "b.png",
        "sub/c.png": "sub/c.png",
    }
    for file, row in table.items():
        expected = hl.normalize(images / file, reference(), strength=0.8)
        np.testing.assert_array_equal(pixels(out / row["output"]), expected)
        model = hl.fit_stains(images / file)
        assert float(row["eosin_g"]) == pytest.approx(model.vectors[1, 1], abs=1e-5)
        gains = plan_normalization(model, reference(), 0.8).gains
        assert float(row["hematoxylin_gain"]) == pytest.approx(gains[0], abs=1e-5)


def test_separate_writes_pictures_and_densities(images, out):
    run_batch("separate", [images / "a.png"], out)
    assert set(outputs(out)) == {"a_hematoxylin.png", "a_eosin.png", "a_density.ome.tif"}
    expected = hl.fit_stains(field()).separate(field())
    written = np.moveaxis(tifffile.imread(out / "a_density.ome.tif"), 0, -1)
    np.testing.assert_array_equal(written, expected)


def test_detect_writes_mask_outlines_and_area(images, out):
    summary = run_batch("detect", [images / "a.png"], out, Recipe(pixel_size_um=0.5))
    expected = hl.detect_rois(hl.open_image(field(), pixel_size_um=0.5)).mask
    assert expected.any()
    np.testing.assert_array_equal(pixels(out / "a_rois.png") > 0, expected)
    outlines = hl.read_annotations(out / "a_rois.geojson")
    np.testing.assert_array_equal(outlines.to_mask(expected.shape), expected)
    row = rows(summary.table)["a.png"]
    assert float(row["roi_area_px"]) == expected.sum()
    assert float(row["roi_area_um2"]) == expected.sum() / 4


@pytest.mark.parametrize("task", ["separate", "normalize", "detect"])
def test_bad_files_fail_alone_and_glass_is_flagged(task, images, out):
    (images / "empty.png").touch()
    (images / "cut.png").write_bytes((images / "a.png").read_bytes()[:3000])
    (images / "text.svs").write_text("not a slide")
    links = {"link.png"} if link(images / "link.png", "nowhere.png") else set()
    save(images / "grey.png", field()[..., 0])
    save(images / "glass.png", GLASS)
    summary = run_batch(task, [images, images / "missing.png"], out, recipe())
    table = rows(summary.table)
    failed = {"empty.png", "cut.png", "text.svs", "grey.png", "missing.png", *links}
    assert {file for file, row in table.items() if row["status"] == "failed"} == failed
    for file in failed:
        assert table[file]["output"] == ""
        assert "Unexpected" not in table[file]["message"]
    assert table["glass.png"]["status"] == "warning"
    assert "tissue" in table["glass.png"]["message"]
    assert table["a.png"]["status"] == "ok"


@pytest.mark.parametrize(
    ("choices", "name"),
    [
        ({"field_format": "jpeg"}, "a.jpg"),
        ({"field_format": "tiff"}, "a.tif"),
        ({"ome": True}, "a.ome.tif"),
    ],
)
def test_formats(images, out, choices, name):
    run_batch("normalize", [images / "a.png"], out, recipe(**choices))
    assert set(outputs(out)) == {name}
    difference = hl.open_image(out / name).read() - hl.normalize(field(), reference()).astype(int)
    assert np.abs(difference).mean() <= (3 if name == "a.jpg" else 0)


def test_a_scan_becomes_a_pyramid_whatever_the_field_format(tmp_path, out):
    scan = large_slide(tmp_path / "scan.tif", 2600, [he_phantom((512, 512)).image])
    summary = run_batch("normalize", [scan], out, recipe(field_format="jpeg"))
    assert summary.outcomes[0].outputs == ["scan.tif"]
    with openslide.OpenSlide(out / "scan.tif") as written:
        assert written.dimensions == (2600, 2600)
        assert written.level_count > 1


@pytest.mark.parametrize("sharing", ["folder", "name", "group"])
def test_tiles_that_share_a_fit_agree_where_they_overlap(tmp_path, out, sharing):
    lines = ["image,slide"]
    for slide, vectors in (("s1", VECTORS), ("s2", OTHER_LABORATORY)):
        whole = he_phantom((256, 512), 3, vectors).image
        folder = tmp_path / "in" / (slide if sharing == "folder" else "")
        for name, tile in (("left", whole[:, :320]), ("right", whole[:, 192:]), ("glass", GLASS)):
            save(folder / f"{slide}_{name}.png", tile)
            lines.append(f"{slide}_{name}.png,{slide}")
        (folder / f"{slide}_broken.png").touch()
    (tmp_path / "groups.csv").write_text("\n".join(lines))
    summary = run_batch(
        "normalize",
        [tmp_path / "in"],
        out,
        recipe(share_fit=sharing),
        groups=tmp_path / "groups.csv",
    )
    table = {file.split("/")[-1]: row for file, row in rows(summary.table).items()}
    for slide in ("s1", "s2"):
        left, right = (pixels(out / table[f"{slide}_{n}.png"]["output"]) for n in ("left", "right"))
        np.testing.assert_array_equal(left[:, 192:], right[:, :128])
    assert table["s1_left.png"]["eosin_r"] != table["s2_left.png"]["eosin_r"]
    assert float(table["s1_glass.png"]["tissue_fraction"]) == 0
    assert len(summary.failed) == 2


def test_sharing_by_group_needs_groups(images, out):
    with pytest.raises(hl.HistoLensError, match="No image has a patient or slide group"):
        run_batch("separate", [images], out, Recipe(share_fit="group"))


def test_a_drawn_area_holds_for_its_own_image_only(images, out):
    drawn = StainSettings(area=((0, 0), (0, 120), (120, 120), (120, 0)))
    tuned = TunedImage(content=fingerprint(images / "a.png"), stains=drawn)
    table = rows(run_batch("separate", [images], out, Recipe(tuned=tuned)).table)
    for file, settings in (("a.png", drawn), ("sub/c.png", StainSettings())):
        expected = fit_with_settings(images / file, settings).vectors[0, 0]
        assert float(table[file]["hematoxylin_r"]) == pytest.approx(expected, abs=1e-5)


def test_the_suggested_reference_is_typical_and_sound(tmp_path):
    tissue = he_phantom((256, 256), 1)
    for name, depth in {"a": 0.5, "b": 0.75, "typical": 1.0, "d": 1.25, "e": 1.5}.items():
        density = depth * tissue.concentrations @ tissue.vectors
        save(tmp_path / f"{name}.png", (tissue.white * 10**-density).round().astype(np.uint8))
    for number in range(6):
        save(tmp_path / f"glass{number}.png", GLASS)
    (tmp_path / "broken.png").touch()
    assert suggest_reference([tmp_path]).name == "typical.png"
    with pytest.raises(hl.HistoLensError, match="None of these"):
        suggest_reference(tmp_path.glob("glass*"))


def test_a_project_is_an_input(tmp_path, out):
    project = hl.Project.create(tmp_path / "study")
    project.add([cohort(tmp_path / "in", "a.png", "b.png")])
    run_batch("normalize", [tmp_path / "study"], out, recipe())
    assert set(outputs(out)) == {"a.png", "b.png"}
