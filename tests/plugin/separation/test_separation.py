import numpy as np
import pytest
import skimage.data
import tifffile
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QApplication, QPushButton

import histolens as hl
from histolens.plugin.controls.dock import Dock
from histolens.plugin.separation.separation_widget import SeparationWidget
from histolens.slides import Window
from histolens.slides.phantom import he_phantom
from histolens.stains import DISPLAY_MAX_DENSITY

PHANTOM = he_phantom((400, 480))


@pytest.fixture
def widget(user):
    widget = user.dock(SeparationWidget)
    user.open(PHANTOM.image)
    user.click(widget, "Separate stains")
    return widget


def shown(viewer):
    return [layer.name for layer in viewer.layers if layer.visible]


def assert_shows(layer_data, model, image):
    expected = (model.separate(image)[..., 0] * 255 / DISPLAY_MAX_DENSITY).clip(0, 255)
    assert np.abs(layer_data - expected).max() <= 1.5


def type_into(user, box, text):
    box.selectAll()
    user.qtbot.keyClick(box, Qt.Key.Key_Delete)
    user.qtbot.keyClicks(box, text)
    user.qtbot.keyClick(box, Qt.Key.Key_Return)
    user.settle()


@pytest.mark.parametrize(("data", "reason"), [(None, "Open an image"), (np.eye(9), "greyscale")])
def test_without_a_colour_image_the_button_is_off_and_says_why(viewer, user, data, reason):
    widget = user.dock(SeparationWidget)
    if data is not None:
        viewer.add_image(data)
    user.settle()
    main = next(b for b in widget.findChildren(QPushButton) if b.text() == "Separate stains")
    assert not main.isEnabled()
    assert reason in widget.chooser.problem.text()


def test_one_click_switches_between_the_pictures(viewer, session, user, widget):
    assert shown(viewer) == ["Hematoxylin", "Eosin"]
    for text, names in {
        "H": ["Hematoxylin"],
        "E": ["Eosin"],
        "Residual": ["Residual"],
        "Original": [session.source.name],
        "Both": ["Hematoxylin", "Eosin"],
    }.items():
        user.click(widget, text)
        assert shown(viewer) == names


def test_layers_follow_a_drag_in_place_and_end_on_the_last_value(viewer, session, user, widget):
    layer, before, updates = viewer.layers["Hematoxylin"], PHANTOM.image.copy(), []
    slider = widget.sliders.alpha[0]
    layer.events.set_data.connect(lambda: updates.append(slider.slider.isSliderDown()))
    slider.slider.valueChanged.connect(lambda: user.settle())
    user.drag_slider(slider, 0.9)
    assert any(updates)
    assert viewer.layers["Hematoxylin"] is layer
    assert_shows(layer.data, hl.fit_stains(before, alpha=(slider.value(), None)), before)
    np.testing.assert_array_equal(session.source.data, before)
    user.click(widget, "Reset")
    assert_shows(layer.data, hl.fit_stains(before), before)


def test_typed_vectors_are_used_and_nonsense_is_explained(session, user, widget):
    automatic, box = session.stains.model, widget.vectors.rows[1].numbers
    type_into(user, box, "0, 0.8, 0.6")
    np.testing.assert_allclose(session.stains.model.vectors[1], (0, 0.8, 0.6), atol=2e-3)
    type_into(user, box, "pink")
    assert "three numbers" in widget.status.text()
    type_into(user, box, "")
    assert session.stains.model == automatic


def test_bare_glass_is_said_in_words(user, widget):
    user.open(np.full((100, 100, 3), 241, np.uint8))
    assert "standard" in widget.notes.text()


def test_a_wrong_choice_is_noticed_and_one_click_switches(viewer, user, widget):
    user.open(skimage.data.immunohistochemistry())
    assert shown(viewer) == ["Hematoxylin", "DAB"]
    widget.choice.box.activated.emit(widget.choice.box.findText("H&E"))
    user.settle()
    user.click(widget, "Switch to H-DAB")
    assert shown(viewer) == ["Hematoxylin", "DAB"]
    assert widget.notes.text() == ""


def test_three_custom_stains_get_their_own_sliders_and_layers(viewer, user, widget):
    widget.choice.box.activated.emit(widget.choice.box.findText("Custom…"))
    name, vector = widget.choice.dialog.form[2]
    name.value, vector.value = "<b>DAB", "0.27 0.57 0.78"
    user.click(widget.choice.dialog, "OK")
    assert shown(viewer) == ["Hematoxylin", "Eosin", "<b>DAB"]
    assert widget.sliders.alpha[2].isVisible()
    assert widget.sliders.gamma[2].isVisible()
    widget.choice.box.activated.emit(widget.choice.box.findText("H-DAB"))
    user.settle()
    assert [layer.name for layer in viewer.layers][1:] == ["Hematoxylin", "DAB", "Residual"]


def test_qupath_text_carries_the_stains_to_another_image(session, user, widget):
    model = session.stains.model
    user.click(widget, "Copy for QuPath")
    assert QApplication.clipboard().text().startswith("setColorDeconvolutionStains(")
    user.open(PHANTOM.image[..., ::-1].copy())
    user.click(widget, "Paste from QuPath")
    np.testing.assert_allclose(session.stains.model.vectors, model.vectors, atol=1e-4)


def test_saved_stains_hold_the_densities_and_replace_nothing(session, user, widget, tmp_path):
    user.choose_in_dialog(tmp_path)
    user.click(widget, "Save stains…")
    user.click(widget, "Save stains…")
    first, second = sorted(tmp_path.iterdir())
    assert len(list(first.iterdir())) == len(list(second.iterdir())) == 3
    saved = tifffile.imread(next(first.glob("*density*")))
    assert saved.dtype == np.float32
    expected = session.stains.model.separate(PHANTOM.image)
    np.testing.assert_allclose(np.moveaxis(saved, 0, -1), expected, atol=1e-6)


def test_another_method_starts_from_automatic_values(session, user, widget):
    user.drag_slider(widget.sliders.gamma[1], 0.5)
    assert session.stains.settings.gamma == (None, pytest.approx(1, rel=0.3))
    user.choose(widget.method, "macenko")
    user.settle()
    assert (session.stains.settings.method, session.stains.settings.gamma) == ("macenko", None)
    assert not widget.sliders.isEnabled()
    user.click(widget, "Reset")
    assert widget.method.value() == "bayes"


def test_layers_removed_during_a_run(viewer, user, widget):
    user.drag_slider(widget.sliders.beta, 0.1, wait=False)
    viewer.layers.remove("Eosin")
    user.settle()
    user.click(widget, "Both")
    assert shown(viewer) == ["Hematoxylin", "Eosin"]
    user.drag_slider(widget.sliders.beta, 0.6, wait=False)
    del viewer.layers[0]
    user.settle()
    assert not viewer.layers
    assert widget.status.text() == ""


@pytest.mark.window
def test_a_reopened_widget_carries_on(viewer, session, user, widget):
    user.drag_slider(widget.sliders.beta, 0.3, wait=False)
    beta = widget.sliders.beta.value()
    viewer.window.remove_dock_widget(widget)
    widget.deleteLater()
    again = user.dock(SeparationWidget)
    assert again.sliders.beta.value() == beta
    assert len(viewer.layers) == 4
    assert_shows(viewer.layers["Hematoxylin"].data, session.stains.model, PHANTOM.image)


@pytest.mark.window
def test_both_stains_together_look_like_the_original(viewer, user, widget):
    together = viewer.screenshot(flash=False)[..., :3].astype(int)
    user.click(widget, "Original")
    original = viewer.screenshot(flash=False)[..., :3]
    assert original.std() > 20
    assert np.abs(together - original).mean() < 12


@pytest.mark.window
def test_clicks_and_hovering_on_the_image(session, user, widget):
    total = PHANTOM.concentrations.sum(axis=2)
    glass = np.median(np.argwhere(total < 0.01), axis=0)
    user.click(widget.vectors.glass.pick)
    user.stroke(glass)
    assert min(session.stains.settings.white) > 225
    assert session.picker is None
    hematoxylin = PHANTOM.concentrations[..., 0]
    nucleus = np.unravel_index(hematoxylin.argmax(), total.shape)
    user.hover(*nucleus)
    user.settle()
    assert float(widget.readout.label.text().split()[-3]) > 0.6 * hematoxylin.max()
    user.click(widget.vectors.rows[0].pick)
    user.stroke(nucleus)
    assert np.dot(session.stains.settings.vectors[0], PHANTOM.vectors[0]) > 0.98


@pytest.mark.window
def test_estimating_from_a_drawn_area(viewer, session, user, widget):
    user.click(widget, "Method and area")
    user.click(widget, "Draw an area")
    user.stroke((50, 50), (50, 150), (50, 300), (200, 300), (300, 300), (300, 50), (100, 50))
    area = np.array(session.stains.settings.area)
    np.testing.assert_allclose([area.min(0), area.max(0)], [(50, 50), (300, 300)], atol=3)
    assert session.stains.model == hl.fit_stains(PHANTOM.image, area=area.tolist())
    user.click(widget, "Use whole image")
    assert "Stain area" not in viewer.layers
    assert session.stains.model == hl.fit_stains(PHANTOM.image)


@pytest.mark.window
def test_on_a_large_image_a_slider_redraws_the_view_and_keeps_it(viewer, session, user, widget):
    image = np.tile(PHANTOM.image, (6, 6, 1))
    user.open(image)
    session.go_to(Window(1000, 1000, 1300, 1300))
    viewer.screenshot(flash=False)
    user.settle()
    layer = viewer.layers["Hematoxylin"]
    assert layer.multiscale
    user.drag_slider(widget.sliders.alpha[0], 0.9)
    assert layer.data_level == 0
    (top, left), (bottom, right) = layer.corner_pixels
    drawn = layer.data[0][top : bottom + 1, left : right + 1]
    exact = session.slide.apply(
        session.stains.model.display(), Window(top, left, bottom + 1, right + 1)
    )
    assert np.abs(drawn.astype(int) - exact[..., 0]).max() <= 1


@pytest.mark.window
def test_one_stain_is_kept_for_the_next_image_only_while_its_button_is_in_sight(
    viewer, session, user, widget
):
    user.click(widget, "E")
    user.open(PHANTOM.image[::-1])
    assert shown(viewer) == ["Eosin"]
    user.dock(Dock)
    user.open(PHANTOM.image[:, ::-1])
    assert shown(viewer) == [session.source.name]
