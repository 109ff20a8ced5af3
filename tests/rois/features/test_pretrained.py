import numpy as np
import pytest

from histolens import HistoLensError, Window, open_image, train_detector
from histolens.common.progress import no_progress
from histolens.rois import Detector, roi_parameters
from histolens.rois.detector_input import DetectorInput
from histolens.rois.features import pretrained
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
    train_detector([field.image], [field.roi], features="deep").save(tmp_path / "deep.json")
    detector = Detector.load(tmp_path / "deep.json")
    assert detector.model == "facebook/dinov2-small"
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
        pretrained.deep_features(str(tiny_model), 14, detector_input, area, no_progress)
        for area in (detector_input.cells, Window(300, 350, 500, 700))
    )
    assert np.array_equal(part.levels[0], whole.levels[0][:, *part.window.slices])


@needs_extra
def test_a_folder_without_a_vision_model_is_refused(tmp_path):
    (tmp_path / "config.json").write_text("{}")
    with pytest.raises(HistoLensError, match="not a vision transformer"):
        pretrained.load_backbone(str(tmp_path), no_progress)


@needs_extra
def test_a_missing_folder_is_refused(tmp_path):
    with pytest.raises(HistoLensError, match="no such folder"):
        pretrained.load_backbone(str(tmp_path / "moved"), no_progress)


def test_without_the_extra_it_says_how_to_get_it(monkeypatch):
    monkeypatch.setattr(roi_parameters, "find_spec", lambda name: None)
    with pytest.raises(HistoLensError, match=r"pip install .*\[deep\]"):
        train_detector([phantom(0).image], [phantom(0).roi], features="deep", model="a/model")
