import json

import numpy as np
import pytest

from histolens import Cancelled, Detector, HistoLensError, Window, open_image, train_detector
from histolens.batch.recipe import Recipe
from histolens.batch.reports.methods import methods_paragraph
from histolens.common.progress import no_progress
from histolens.rois.detector_input import DetectorInput
from histolens.rois.features import fine_tuned
from histolens.rois.features.model_files import model_folder, read_weights
from histolens.rois.learn.labelled_pictures import UNKNOWN, LabelledPicture
from tests.rois.detectors import CLASSES, dice, trained, with_classes
from tests.rois.features.test_pretrained import needs_extra

pytestmark = needs_extra
IMAGE, LABELS = with_classes(4)


@pytest.fixture(scope="module")
def fine_tuning():
    """The module, set to train for a moment."""
    from histolens.rois.learn import fine_tuning

    with pytest.MonkeyPatch.context() as patch:
        for name, value in {"MAX_STEPS": 70, "BATCH": 4, "CROP": 64}.items():
            patch.setattr(fine_tuning, name, value)
        yield fine_tuning


@pytest.fixture(scope="module")
def detector(fine_tuning):
    images, masks = zip(*map(with_classes, range(3)), strict=True)
    slides = [open_image(image, pixel_size_um=0.5) for image in images]
    return train_detector(slides, masks, features="deep", classes=(*CLASSES, "Never marked"))


def unet_logits(detector, window):
    return detector.unet.logits(DetectorInput.of(open_image(IMAGE), 1.0), window, no_progress)


def test_deep_fine_tunes_a_unet_that_is_saved_with_it(detector):
    loaded = Detector.from_bytes(detector.to_bytes(), "deep.json")
    assert loaded == detector and loaded.model is None and loaded.held_out.dice > 0.7
    found = loaded.detect(IMAGE).labels
    logits = unet_logits(loaded, Window.whole(LABELS.shape))
    alone = np.where(logits.max(axis=0) > 0, logits.argmax(axis=0) + 1, 0)
    for labels, least in (found, 0.85), (alone, 0.7):
        assert min(dice(labels == at, at == LABELS) for at in (1, 2)) > least and 4 not in labels


def test_blocks_of_the_unet_agree_with_the_whole(detector, monkeypatch):
    whole = unet_logits(detector, Window.whole(LABELS.shape, 4))
    monkeypatch.setattr(fine_tuned, "_BLOCK", 32)
    part = Window(21, 33, 90, 101, 4)
    np.testing.assert_allclose(unet_logits(detector, part), whole[:, *part.slices], atol=0.15)
    assert detector.detect(IMAGE[:3, :5]).labels.shape == (3, 5)


def test_a_damaged_unet_is_refused(detector):
    content = json.loads(detector.to_bytes())
    content["unet"]["weights"] = content["unet"]["weights"][8:]
    with pytest.raises(HistoLensError, match="damaged"):
        Detector.from_bytes(json.dumps(content).encode(), "deep.json").detect(IMAGE)


def test_the_methods_paragraph_names_what_decided(detector):
    deep, standard, builtin = (
        methods_paragraph("detect", Recipe(detector=each))
        for each in (detector, trained(), Detector.builtin())
    )
    assert "U-Net" in deep and "He K" in deep and "Tumor, Stroma, Blood" in deep
    assert "neural network" in standard and "U-Net" not in standard and "fixed rule" in builtin
    for unused in "model of visual attention", "region scale", "weights of its maps":
        assert unused not in deep + standard + builtin


def test_the_encoder_is_resnet_18_and_fusing_changes_nothing():
    import torch
    from transformers import ResNetConfig, ResNetModel

    from histolens.rois.features.unet import UNet

    weights = read_weights(model_folder(fine_tuned.ENCODER, None, no_progress))
    ours, pixels = UNet(1).start_from(weights).eval(), torch.arange(3072.0).sin().view(1, 3, 32, 32)
    theirs = ResNetModel(
        ResNetConfig(hidden_sizes=[64, 128, 256], depths=[2, 2, 2], layer_type="basic")
    ).eval()
    # The two list the same layers in one order, except for the shortcuts.
    names = sorted(theirs.state_dict(), key=lambda name: "shortcut" in name)
    own = sorted((n for n in ours.state_dict() if n in weights), key=lambda n: "downsample" in n)
    theirs.load_state_dict({name: weights[key] for name, key in zip(names, own, strict=True)})
    deepest = []
    ours.layer3.register_forward_hook(lambda *call: deepest.append(call[-1]))
    with torch.no_grad():
        logits = ours(pixels)
        np.testing.assert_allclose(deepest[0], theirs(pixels).last_hidden_state, atol=1e-4)
        np.testing.assert_allclose(ours.fused()(pixels), logits, atol=1e-3)


def test_crops_keep_labels_on_their_pixels_and_unknown_classes_open(fine_tuning):
    labels = np.array([[0, 1], [2, UNKNOWN]], np.uint8).repeat(60, 0).repeat(60, 1)
    rgb = np.repeat(np.where(labels == 1, 40, 250).astype(np.uint8)[..., None], 3, 2)
    picture = LabelledPicture(Window.whole(labels.shape), rgb, labels, (2,))
    crops, allowed, weights = fine_tuning.CropSampler(
        [picture], 2, np.random.default_rng(0)
    ).batch()
    is_dark = crops[:, ::2, ::2].mean(axis=3) < 180
    assert (is_dark == allowed[:, 1]).mean() > 0.97 and 0 < (weights == 0).mean() < 0.5
    assert np.array_equal(allowed[:, 2], 1 - allowed[:, 1])


def test_fine_tuning_can_be_cancelled(fine_tuning):
    def cancel(fraction, message):
        if message == "Fine-tuning the U-Net":
            raise Cancelled

    with pytest.raises(Cancelled):
        train_detector([IMAGE], [LABELS == 1], features="deep", progress=cancel)
