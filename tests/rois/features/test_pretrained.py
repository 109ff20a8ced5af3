import json
import shutil
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest

from histolens import HistoLensError, Window, open_image, train_detector
from histolens.common.progress import no_progress
from histolens.rois import Detector, roi_parameters
from histolens.rois.detector_input import DetectorInput
from histolens.rois.features import pretrained
from histolens.rois.features.model_files import IMAGENET, pin_of
from histolens.rois.features.pretrained import Pretrained
from tests.rois.detectors import dice, phantom

needs_extra = pytest.mark.skipif(bool(roi_parameters.deep_missing()), reason="needs the deep extra")


@pytest.fixture(scope="module")
def tiny_model(tmp_path_factory):
    """An untrained ViT, which has another patch size and depth than the default model."""
    from transformers import ViTConfig, ViTModel

    folder = tmp_path_factory.mktemp("model")
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2}
    ViTModel(ViTConfig(num_hidden_layers=2, patch_size=8, **sizes)).save_pretrained(folder)
    return folder


@needs_extra
def test_the_real_model_trains_saves_and_detects(tmp_path):
    field, unseen = phantom(0), phantom(4)
    train_detector([field.image], [field.roi], features="deep", model="facebook/dinov2-small").save(
        tmp_path / "deep.json"
    )
    detector = Detector.load(tmp_path / "deep.json")
    assert detector.model == "facebook/dinov2-small" and detector.model_pin.revision
    assert dice(detector.detect(unseen.image).mask, unseen.roi) > 0.88


@needs_extra
def test_a_model_can_come_from_a_folder(tiny_model, tmp_path):
    field = phantom(0)
    detector = train_detector([field.image], [field.roi], features="deep", model=tiny_model)
    detector.save(tmp_path / "deep.json")
    detector = Detector.load(tmp_path / "deep.json")
    assert detector.model == str(tiny_model.resolve())
    assert dice(detector.detect(field.image).mask, field.roi) > 0.85


@needs_extra
def test_tokens_do_not_depend_on_the_window(tiny_model):
    detector_input = DetectorInput.of(open_image(phantom(5, (768, 768)).image), 1.0)
    whole, part = (
        pretrained.deep_features(Pretrained(str(tiny_model)), 14, detector_input, area, no_progress)
        for area in (detector_input.cells, Window(300, 350, 500, 700))
    )
    assert np.array_equal(part.levels[0], whole.levels[0][:, *part.window.slices])


@needs_extra
def test_a_folder_without_a_vision_model_is_refused(tmp_path):
    (tmp_path / "config.json").write_text("{}")
    with pytest.raises(HistoLensError, match="not a vision transformer"):
        pretrained.load_backbone(Pretrained(str(tmp_path)), no_progress)


@needs_extra
def test_a_missing_folder_is_refused(tmp_path):
    with pytest.raises(HistoLensError, match="no such folder"):
        pretrained.load_backbone(Pretrained(str(tmp_path / "moved")), no_progress)


def test_without_the_extra_it_says_how_to_get_it(monkeypatch):
    monkeypatch.setattr("histolens.desktop.add_ons.find_spec", lambda name: None)
    with pytest.raises(HistoLensError, match=r"-m histolens install deep"):
        train_detector([phantom(0).image], [phantom(0).roi], features="deep", model="a/model")


STAND_INS = Path(__file__).parent / "stand_ins"
"""Tiny models with random weights, which timm built with each card's arguments, and its tokens."""


@needs_extra
@pytest.mark.parametrize("name", ["UNI", "Virchow2", "H-optimus-0"])
def test_timm_layouts_give_the_tokens_that_timm_gives(name, tmp_path):
    import torch
    from safetensors.torch import load_file

    folder = shutil.copytree(STAND_INS / name, tmp_path / name)
    if name == "UNI":  # which has only PyTorch's own format
        torch.save(load_file(folder / "model.safetensors"), folder / "pytorch_model.bin")
        (folder / "model.safetensors").unlink()
    model = Pretrained(str(folder), pin_of(str(folder), no_progress))
    backbone, expected = (
        pretrained.load_backbone(model, no_progress),
        np.load(folder / "tokens.npy"),
    )
    pixels = torch.arange(3 * 12 * 20.0).sin().reshape(1, 3, 12, 20)
    np.testing.assert_allclose(torch.cat(list(backbone.states(pixels))[1:]), expected, atol=1e-4)


@needs_extra
def test_each_model_gets_its_own_colours(tiny_model, tmp_path):
    def mean_of(source, name, **files):
        folder = shutil.copytree(source, tmp_path / name)
        for stem, content in files.items():
            (folder / f"{stem}.json").write_text(json.dumps(content))
        model = Pretrained(str(folder), pin_of(str(folder), no_progress))
        return pytest.approx(pretrained.load_backbone(model, no_progress).mean.tolist())

    assert mean_of(tiny_model, "plain") == list(IMAGENET[0])
    assert mean_of(tiny_model, "midnight") == [0.5] * 3
    assert mean_of(tiny_model, "phikon", preprocessor_config={"image_mean": [0.1] * 3}) == [0.1] * 3
    assert mean_of(STAND_INS / "H-optimus-0", "H-optimus-0") == [0.707223, 0.578729, 0.703617]
    config = {"model_args": {"num_heads": 2}, "pretrained_cfg": {"mean": [0.2] * 3}}
    assert mean_of(STAND_INS / "UNI", "mine", config=config) == [0.2] * 3


@needs_extra
def test_other_weights_under_the_same_name_are_refused(tmp_path):
    folder, field = shutil.copytree(STAND_INS / "Virchow2", tmp_path / "model"), phantom(0)
    detector = train_detector([field.image], [field.roi], features="deep", model=folder)
    assert dice(detector.detect(field.image).mask, field.roi) > 0.85
    shutil.copy(STAND_INS / "UNI" / "model.safetensors", folder)
    pretrained.load_backbone.cache_clear()
    with pytest.raises(HistoLensError, match="not those that this detector was trained with"):
        detector.detect(field.image)


@needs_extra
def test_a_timm_model_of_another_kind_is_refused():
    with pytest.raises(HistoLensError, match=r"not a vision transformer.*unknown layer"):
        pretrained.load_backbone(Pretrained("timm/resnet18.a1_in1k"), no_progress)


@needs_extra
def test_a_gated_model_says_how_to_get_access(monkeypatch):
    from huggingface_hub.errors import GatedRepoError

    refusal = GatedRepoError("401", response=Mock(headers={}))
    monkeypatch.setattr("huggingface_hub.snapshot_download", Mock(side_effect=refusal))
    with pytest.raises(HistoLensError, match=r"huggingface.co/maker/gated.*hf auth login"):
        train_detector([phantom(0).image], [phantom(0).roi], features="deep", model="maker/gated")
