"""Detectors that version 0.1 trained on the phantom, and the masks that it gave with them."""

import gzip
import shutil
from pathlib import Path

import pytest

from histolens import Detector, map_tissue
from histolens.common.files import user_folder
from histolens.slides import read_mask_image
from tests.rois.detectors import phantom
from tests.rois.features.test_pretrained import needs_extra

RELEASED = Path(__file__).parent / "released"


@pytest.mark.parametrize(
    "features", ["standard", "published", pytest.param("deep", marks=needs_extra)]
)
def test_a_released_detector_keeps_giving_its_mask_on_tissue(features):
    shutil.copytree(RELEASED / "model", user_folder() / "models" / "model", dirs_exist_ok=True)
    content = gzip.decompress((RELEASED / f"{features}.json.gz").read_bytes())
    detector = Detector.from_bytes(content, "detector.json")
    assert Detector.from_bytes(detector.to_bytes(), "saved again") == detector
    image = phantom(4).image
    found, expected = detector.detect(image), read_mask_image(RELEASED / f"{features}.png") > 0
    assert found.classes == ("ROI",) and 0.1 < expected.mean() < 0.7
    assert (found.mask == expected)[map_tissue(image).tissue].mean() > 0.995
