import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from napari.components import ViewerModel
from napari.layers import Shapes
from npe2 import PluginManifest
from PIL import Image

from histolens.plugin.display.layers import Rank, ResultLayers
from histolens.plugin.preferences import recall, remember
from histolens.slides import Window, open_image
from histolens.slides.phantom import he_phantom

TISSUE = he_phantom((200, 260)).image
WHOLE = Window.whole(TISSUE.shape)


def test_the_newest_colour_image_is_current_and_removal_falls_back(viewer, session, user):
    first, second = viewer.add_image(TISSUE), viewer.add_image(TISSUE[:100])
    viewer.add_image(np.zeros((9, 9)))
    user.settle()
    assert session.source is second
    assert session.slide.shape == (100, 260)
    assert not first.visible
    viewer.layers.remove(second)
    user.settle()
    assert session.source is first
    assert first.visible


@pytest.mark.parametrize(
    ("data", "cause"), [(TISSUE[..., 0], "greyscale"), (np.stack([TISSUE] * 2), "stack")]
)
def test_an_unusable_layer_is_explained(viewer, session, user, data, cause):
    viewer.add_image(data)
    user.settle()
    assert session.slide is None
    assert cause in session.problem


def test_replaced_data_is_used(session, user):
    user.open(TISSUE)
    session.source.data = TISSUE[:50]
    user.settle()
    assert session.slide.shape == (50, 260)


def test_a_layer_gives_its_pixel_size(viewer, session, user):
    viewer.add_image(TISSUE, scale=(250, 250), units="nm")
    user.settle()
    assert session.slide.pixel_size_um == pytest.approx(0.25)


def test_a_typed_pixel_size_reaches_slide_layer_and_scale_bar(viewer, session, user):
    user.open(TISSUE)
    session.set_pixel_size(0.4)
    assert session.slide.pixel_size_um == 0.4
    assert tuple(session.source.scale) == (0.4, 0.4)
    assert viewer.canvas.overlays.scale_bar.visible


@pytest.mark.parametrize(("mode", "layer_count"), [("RGB", 1), ("CMYK", 2)])
def test_a_file_that_napari_misread_is_read_again(
    viewer, session, user, npe2pm, tmp_path, mode, layer_count
):
    npe2pm.register(PluginManifest.from_distribution("napari"))
    Image.fromarray(TISSUE).convert(mode).save(tmp_path / "field.tif")
    viewer.open(tmp_path / "field.tif", plugin="napari")
    user.settle()
    assert len(viewer.layers) == layer_count
    assert session.slide.path == tmp_path / "field.tif"
    np.testing.assert_array_equal(session.slide.read(), TISSUE)
    np.testing.assert_array_equal(session.source.data, TISSUE)


def test_temporary_images_and_results_do_not_pile_up(viewer, session, user):
    for _ in range(4):
        session.open(TISSUE, temporary=True)
        user.settle()
        session.layers.show_image("map", np.zeros((50, 65)), session.slide.window(4), name="Map")
    assert [layer.name for layer in viewer.layers][1:] == ["Map"]


def test_removing_an_image_together_with_its_results(viewer, session, user):
    user.open(TISSUE)
    session.layers.show_image("map", np.zeros((200, 260)), session.slide.window())
    viewer.layers.select_all()
    viewer.layers.remove_selected()
    user.settle()
    assert session.slide is None
    assert not viewer.layers


@given(
    scale=st.floats(0.1, 8),
    shift=st.floats(-500, 500),
    rotate=st.sampled_from([0, 30, 90]),
    stretch=st.sampled_from([1, 3]),
    step=st.sampled_from([1, 2, 4.5, 32]),
)
def test_a_result_lies_exactly_over_its_pixels(qapp, scale, shift, rotate, stretch, step):
    viewer = ViewerModel()
    affine = [[stretch, 0, 7], [0, 1, -2], [0, 0, 1]]
    source = viewer.add_image(TISSUE, translate=(shift, 3), rotate=rotate, affine=affine)
    layers = ResultLayers(viewer.layers, None)
    layers.set_source(source)
    result = layers.show_image("map", np.zeros((2, 2)), Window(3, 5, 5, 7, step))
    source.scale = (scale, scale)
    corner = source.data_to_world((3 * step - 0.5, 5 * step - 0.5))
    np.testing.assert_allclose(result.data_to_world((-0.5, -0.5)), corner, atol=1e-6)


def test_settings_are_remembered_and_a_damaged_file_is_harmless(user_folder):
    remember("folder", "slides")
    assert recall("folder", "") == "slides"
    assert recall("folder", 3) == 3
    (user_folder / "settings.json").write_text("{")
    assert recall("folder", "") == ""


def test_a_result_of_the_last_image_is_never_shown_on_the_next(viewer, session, user):
    user.open(TISSUE)
    first = session.layers.show_image("map", np.ones((200, 260)), session.slide.window())
    user.open(TISSUE[:100])
    assert session.layers.get("map") is None
    assert not first.visible
    assert not first.data.any()
    again = session.layers.show_image("map", np.ones((50, 130)), session.slide.window(2))
    assert (again.visible, tuple(again.scale)) == (True, (2, 2))
    assert list(viewer.layers)[-1] is again


def test_a_photo_beside_a_scan_keeps_the_scale_bar_true(viewer, session, user):
    user.open(TISSUE)
    photo = session.source
    user.open(open_image(TISSUE, pixel_size_um=0.5))
    scan, bar = session.source, viewer.canvas.overlays.scale_bar
    for layer, unit, has_bar in [
        (scan, "micrometer", True),
        (photo, "pixel", False),
        (scan, "micrometer", True),
    ]:
        session.choose(layer)
        session.layers.show_image(unit, TISSUE, WHOLE)
        session.layers.add(
            "outline", Shapes(**session.layers.placement(WHOLE)), WHOLE, Rank.OUTLINE
        )
        assert str(viewer.layers.extent.units[0]) == unit
        assert bar.visible == has_bar


@pytest.mark.window
def test_removing_layers_between_paints_does_not_crash(viewer, session, user):
    for turn in range(5):
        viewer.add_image(TISSUE)
        viewer.add_image(TISSUE[..., 0])
        if turn % 2:
            user.settle()
        viewer.layers.pop(0)
        user.settle()
    assert len(viewer.layers) == 5
