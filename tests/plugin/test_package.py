"""The manifest, the samples and the demo."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import skimage.data
from npe2 import PluginManifest

import histolens as hl
from histolens.plugin import sample_data
from histolens.plugin.demo import show_demo
from histolens.plugin.launch import PLUGIN, WIDGETS, dock_widgets
from histolens.slides.readers.formats import IMAGE_SUFFIXES
from tests.data import data_files

MANIFEST = PluginManifest.from_file(Path(__file__).parents[2] / "napari.yaml")


def test_the_manifest_names_real_code_and_slide_files():
    MANIFEST.validate_imports()
    contributions = MANIFEST.contributions
    assert tuple(widget.display_name for widget in contributions.widgets) == WIDGETS
    assert {pattern[1:] for pattern in contributions.readers[0].filename_patterns} == {
        *IMAGE_SUFFIXES
    } - {
        *(".bmp", ".jfif", ".jp2", ".jpeg", ".jpg", ".png", ".webp"),
        *(".btf", ".ptif", ".ptiff", ".tf2", ".tf8", ".tif", ".tiff"),
    }


def test_napari_starts_without_importing_the_plugin():
    program = (
        "import sys, napari.plugins, npe2; plugins = npe2.PluginManager.instance();"
        "plugins.discover(); print('napari-histolens' in plugins, 'histolens' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", program]).split() == [b"True", b"False"]


@pytest.fixture
def plugin(npe2pm):
    npe2pm.register(MANIFEST)


@pytest.mark.parametrize(("key", "stains"), [("synthetic_he", "H&E"), ("colon_hdab", "H-DAB")])
def test_bundled_samples_open(plugin, viewer, session, user, key, stains):
    session.stains.update(stains=stains)
    (layer,) = viewer.open_sample(PLUGIN, key)
    user.settle()
    assert session.source is layer
    assert session.stains.model.tissue_fraction > 0.3


def test_the_download_explains_being_offline(monkeypatch):
    def offline():
        raise ConnectionError

    monkeypatch.setattr(skimage.data, "skin", offline)
    with pytest.raises(hl.HistoLensError, match="internet"):
        sample_data.skin_he()


@pytest.mark.parametrize("path", data_files("slides/*.svs"))
def test_the_reader_opens_slides_with_their_pixel_size(plugin, viewer, session, path):
    (layer,) = viewer.open(path, plugin=PLUGIN)
    assert layer.data.shape[:2] == session.slide.shape == hl.open_image(path).shape
    assert layer.scale[0] == (session.slide.pixel_size_um or 1)


def test_without_a_display_the_demo_writes_pictures_to_a_new_folder(tmp_path):
    (tmp_path / "histolens-demo").mkdir()
    said = subprocess.run(
        [Path(sys.executable).with_name("histolens"), "demo"],
        cwd=tmp_path,
        env=os.environ | {"QT_QPA_PLATFORM": "offscreen"},
        capture_output=True,
        text=True,
        check=True,
    ).stdout
    folder = tmp_path / "histolens-demo-2"
    assert str(folder) in said
    pictures = [hl.open_image(path).read() for path in folder.glob("*.png")]
    assert len({picture.tobytes() for picture in pictures}) == 8


@pytest.mark.window
@pytest.mark.parametrize("theme", ["dark", "light"])
def test_the_demo_shows_every_result_and_the_widgets_fit(viewer, npe2pm, user, theme):
    npe2pm.register(MANIFEST)
    viewer.theme = theme
    widgets = dock_widgets(viewer)
    show_demo(viewer, widgets)
    user.settle()
    names = {layer.name for layer in viewer.layers}
    assert names >= {"Hematoxylin", "Eosin", "Normalized", "Itti", "Entropy", "Saliency"}
    assert np.std(viewer.screenshot(flash=False)[..., :3]) > 20
    for widget in widgets.values():
        widget.parent().raise_()
        user.settle()
        area = widget.scroll_area
        assert area.widget().minimumSizeHint().width() <= area.viewport().width() < 460
        assert widget.window().width() <= 1366
        assert widget.window().height() <= 768
