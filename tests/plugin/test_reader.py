"""What HistoLens takes from napari's File menu, and what it leaves to others."""

from pathlib import Path

import napari_builtins
import numpy as np
import pytest
from npe2 import PluginManifest
from PIL import Image

from histolens.plugin import reader
from histolens.plugin.controls.image_chooser import ImageChooser
from histolens.plugin.launch import PLUGIN
from histolens.slides.phantom import he_phantom
from tests.data import DATA, needs_data
from tests.slides.files import save, write_czi, write_scenes

ROOT = Path(__file__).parents[2]
FIELD = he_phantom((300, 400)).image
SCENES = [FIELD[:100, :200], FIELD[100:]]


@pytest.fixture(autouse=True)
def discovered_before_napari(npe2pm):
    npe2pm.register(PluginManifest.from_file(ROOT / "napari.yaml"))
    npe2pm.register(
        PluginManifest.from_file(Path(napari_builtins.__file__).with_name("builtins.yaml"))
    )


@pytest.mark.parametrize("name", ["a.tif", "a.tiff", "a.png", "a"])
def test_another_layer_is_saved_cell_for_cell(viewer, tmp_path, name):
    labels = np.arange(400, dtype=np.uint8).reshape(20, 20)
    (path,) = viewer.add_labels(labels, scale=(0.25, 0.25)).save(str(tmp_path / name))
    with Image.open(path) as picture:
        np.testing.assert_array_equal(picture, labels)


@pytest.mark.parametrize("name", ["a.tif", "a.ome.tiff", "a.png", "a.jpg"])
def test_pictures_have_no_second_reader(npe2pm, name):
    assert {each.plugin_name for each in npe2pm.iter_compatible_readers(name)} == {"napari"}


def test_other_folders_and_fluorescence_are_declined(tmp_path):
    assert reader.get_reader(str(tmp_path)) is None
    (tmp_path / "ct.dcm").write_bytes(bytes(128) + b"DICM")
    write_czi(tmp_path / "a.czi", [FIELD[..., :1]], channels=2)
    for path in (tmp_path, *tmp_path.iterdir()):
        assert reader.get_reader(str(path)) is None


@needs_data
def test_a_dicom_folder_opens(viewer, session):
    (layer,) = viewer.open(DATA / "slides" / "dicom-camelyon", plugin=PLUGIN)
    assert session.source is layer
    assert session.slide.path.suffix == ".dcm"


@pytest.mark.parametrize("way", ["Open…", "our reader", "napari's reader", "many scenes"])
def test_each_scene_is_a_layer(viewer, session, user, tmp_path, monkeypatch, way):
    if way == "many scenes":
        monkeypatch.setattr(reader, "MAX_FIELD_PIXELS", 1)
    if way == "our reader":
        viewer.open(write_czi(tmp_path / "a.czi", SCENES), plugin=PLUGIN)
    elif way == "napari's reader":
        viewer.open(write_scenes(tmp_path / "a.ome.tif", SCENES), plugin="napari")
    else:
        session.open(write_scenes(tmp_path / "a.ome.tif", SCENES))
    user.settle()
    assert session.slide.scene == 1
    for layer, scene in zip(session.choices()[:2], SCENES, strict=True):
        session.choose(layer)
        np.testing.assert_array_equal(session.slide.read(), scene)
        assert [each for each in session.choices() if each.visible] == [layer]


def test_the_window_shows_a_note(session, user, qtbot, tmp_path):
    chooser = ImageChooser(session)
    qtbot.addWidget(chooser)
    session.open(save(tmp_path / "a.png", FIELD, icc_profile=b"broken"))
    user.settle()
    assert "colour profile of a.png is broken" in chooser.problem.text()
