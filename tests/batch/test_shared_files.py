"""Profiles, recipes and detectors go to colleagues, and must not identify patients."""

import hashlib
import json
from pathlib import Path

import pytest

import histolens as hl
from histolens.batch import Recipe, TunedImage, methods_paragraph, run_batch
from histolens.rois.features.model_folders import local_folder
from histolens.slides import fingerprint
from histolens.stains import StainSettings, fit_reference, load_reference
from tests.batch.cohorts import field, rows, save
from tests.rois.detectors import trained

RELEASED = Path(__file__).parent / "released" / "recipe.json"
P01, P02 = (hashlib.sha256(f"'{name}'".encode()).hexdigest()[:8] for name in ("P01", "P02"))


@pytest.fixture
def go_to_a_colleague(monkeypatch, tmp_path):
    return lambda: monkeypatch.setenv("HISTOLENS_HOME", str(tmp_path / "colleague"))


def test_only_its_own_user_sees_the_name_of_a_reference(tmp_path):
    reference = fit_reference(save(tmp_path / "Jane Doe.png", field()))
    assert reference.preview.name == "Jane Doe.png"
    recipe = Recipe(reference=reference)
    assert b"Jane Doe" not in reference.to_bytes() + recipe.to_bytes()
    assert "Jane" not in methods_paragraph("normalize", recipe)
    reference.save(tmp_path / "colon.json")
    assert load_reference(tmp_path / "colon.json").preview.name == "colon.json"


def test_a_version_1_recipe_opens_whole_and_is_safe_when_saved_again():
    telling = ["Jane Doe", P01, "0123456789abcdef"]
    assert all(text in RELEASED.read_text("utf-8") for text in telling)
    recipe = Recipe.load(RELEASED)
    assert (recipe.reference.preview.name, recipe.tuned.stains.beta) == ("Jane Doe.png", 7)
    for value in (recipe, recipe.reference, recipe.detector):
        content = value.to_bytes()
        assert not [text for text in telling if text.encode() in content]
        assert json.loads(content)["format_version"] == 2
        assert type(value).from_bytes(content, "again.json") == value


def test_only_its_own_computer_can_tell_whom_a_detector_has_seen(go_to_a_colleague):
    content = Recipe.load(RELEASED).detector.to_bytes()
    here = hl.Detector.from_bytes(content, "detector.json")
    assert (here.may_have_seen([P01, P02]), here.may_have_seen([P02])) == (True, False)
    go_to_a_colleague()
    there = hl.Detector.from_bytes(content, "detector.json")
    assert there.may_have_seen([P01]) and there.may_have_seen([P02])
    assert there.trained_on == here.trained_on != Recipe.load(RELEASED).detector.trained_on


def test_a_model_folder_is_found_at_home_and_its_path_stays_there(tmp_path, go_to_a_colleague):
    (folder := tmp_path / "Jane Doe" / "vit").mkdir(parents=True)
    old = json.loads(trained().to_bytes()) | {"format_version": 1, "features": "deep"}
    old.pop("checksum", None)
    del old["networks"][0]["source"]
    old |= {"model": str(folder), "networks": old["networks"] * 3}
    detector = hl.Detector.from_bytes(json.dumps(old).encode(), "old.json")
    content = detector.to_bytes()
    # With its space, which the Base64 of the weights cannot hold by chance.
    assert b"Jane Doe" not in content + Recipe(detector=detector).to_bytes()
    assert "Jane" not in methods_paragraph("detect", Recipe(detector=detector))
    assert local_folder(hl.Detector.from_bytes(content, "new.json").model) == folder
    go_to_a_colleague()
    model = hl.Detector.from_bytes(content, "new.json").model
    with pytest.raises(hl.HistoLensError, match=r"Copy its folder to .*models.vit"):
        local_folder(model)
    (copy := tmp_path / "colleague" / "models" / "vit").mkdir(parents=True)
    assert local_folder(model) == copy


def test_a_tuned_image_is_recognised_at_home_only(tmp_path, go_to_a_colleague):
    image = save(tmp_path / "a.png", field())
    pinned = StainSettings(stains="H&E", vectors=((0.6, 0.8, 0), None))
    content = Recipe(tuned=TunedImage(content=fingerprint(image), stains=pinned)).to_bytes()
    assert fingerprint(image).encode() not in content

    def red_and_notes(out):
        summary = run_batch("separate", [image], tmp_path / out, Recipe.from_bytes(content, "r"))
        return float(rows(summary.table)["a.png"]["hematoxylin_r"]), summary.notes

    assert red_and_notes("here") == (pytest.approx(0.6, abs=1e-3), [])
    go_to_a_colleague()
    red, (note,) = red_and_notes("there")
    assert red != pytest.approx(0.6, abs=1e-3) and "are not used" in note
