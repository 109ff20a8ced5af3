import numpy as np
import pytest

import histolens as hl
from histolens.plugin.normalization import reference_chooser
from histolens.plugin.normalization.normalization_widget import NormalizationWidget
from histolens.slides.phantom import he_phantom

SOURCE = he_phantom((300, 360)).image
REFERENCE = he_phantom((300, 300), 1, ((0.72, 0.66, 0.22), (0.09, 0.93, 0.35))).image


@pytest.fixture
def widget(user, tmp_path):
    widget = user.dock(NormalizationWidget)
    hl.write_image(tmp_path / "source.png", SOURCE)
    hl.write_image(tmp_path / "reference.png", REFERENCE)
    user.open(tmp_path / "source.png")
    user.choose_in_dialog(tmp_path / "reference.png")
    user.click(widget, "From files…")
    return widget


def test_the_layer_appears_at_once_and_equals_the_api(viewer, session, user, widget):
    layer = viewer.layers["Normalized"]
    np.testing.assert_array_equal(layer.data, hl.normalize(SOURCE, REFERENCE))
    assert (layer.visible, session.source.visible) == (True, False)
    assert not widget.reference.thumbnail.pixmap().isNull()
    assert [len(plot.lines) for plot in widget.plots.values()] == [3, 3, 3]
    user.click(widget, "Before")
    assert (layer.visible, session.source.visible) == (False, True)


def test_it_follows_strength_and_the_separation(viewer, session, user, widget):
    layer = viewer.layers["Normalized"]
    first = layer.data.copy()
    session.stains.update(white=(225, 225, 225))
    user.settle()
    assert not np.array_equal(layer.data, first)
    user.drag_slider(widget.strength, -0.1)
    assert np.abs(layer.data.astype(int) - SOURCE).max() <= 1


def test_a_layer_as_the_reference(viewer, user, widget):
    widget.reference.layers.activated.emit(0)
    user.settle()
    assert np.abs(viewer.layers["Normalized"].data.astype(int) - SOURCE).max() <= 1


def test_saved_image_and_profile_give_the_same_pixels(viewer, user, widget, tmp_path):
    user.choose_in_dialog(tmp_path / "out")
    user.click(widget, "Save image…")
    user.click(widget, "Save profile…")
    shown = viewer.layers["Normalized"].data
    np.testing.assert_array_equal(hl.open_image(tmp_path / "out.png").read(), shown)
    np.testing.assert_array_equal(hl.normalize(SOURCE, tmp_path / "out.json"), shown)


def test_the_original_file_is_never_replaced(user, widget, tmp_path):
    user.choose_in_dialog(tmp_path / "source.png")
    user.click(widget, "Save image…")
    assert "original" in widget.status.text()
    np.testing.assert_array_equal(hl.open_image(tmp_path / "source.png").read(), SOURCE)


def test_the_next_run_names_the_last_reference(tmp_path):
    hl.write_image(tmp_path / "Jane Doe.png", SOURCE)
    reference_chooser._keep_for_next_run(hl.stains.fit_reference(tmp_path / "Jane Doe.png"))
    assert reference_chooser._last_reference().preview.name == "Jane Doe.png"


def test_glass_is_refused_and_the_last_reference_stays(session, user, widget, tmp_path):
    before = session.reference.value
    hl.write_image(tmp_path / "blank.png", np.full((99, 99, 3), 240, np.uint8))
    user.choose_in_dialog(tmp_path / "blank.png")
    user.click(widget, "From files…")
    assert "glass" in widget.status.text()
    assert session.reference.value is before


def test_other_stains_remove_the_result_and_say_why(viewer, session, user, widget):
    session.stains.update(stains="H-DAB")
    user.settle()
    assert "same stains" in widget.notes.text()
    assert list(viewer.layers) == [session.source]
    assert session.source.visible


def test_the_reference_is_remembered(session, user, widget):
    before, session.reference.value = session.reference.value, None
    user.dock(NormalizationWidget)
    assert session.reference.value == before


def test_a_reference_from_another_widget_is_remembered_too(session, user, widget):
    suggested = session.reference.value = hl.stains.fit_reference(SOURCE)
    user.settle()
    session.reference.value = None
    user.dock(NormalizationWidget)
    assert session.reference.value == suggested
