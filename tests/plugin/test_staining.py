"""Every widget shows and uses the staining of the current image."""

import numpy as np
import pytest
import skimage.data

import histolens as hl
from histolens.annotations import State
from histolens.annotations.pen_rois import NO_OUTLINE
from histolens.plugin.batch.batch_options import current_recipe
from histolens.plugin.batch.batch_widget import BatchWidget
from histolens.plugin.detection.detection_widget import DetectionWidget
from histolens.plugin.display.tissue_layer import LEGEND, TISSUE_MAP
from histolens.plugin.labels.editor import LabelsEditor
from histolens.plugin.normalization.normalization_widget import NormalizationWidget
from histolens.plugin.preferences import remember
from histolens.plugin.stain_fit import StainFit
from histolens.slides import Window
from histolens.slides.phantom import he_phantom
from histolens.stains import StainSettings, fit_reference
from histolens.tissue import Kind
from tests.data import DATA, needs_data
from tests.tissue.marking import circled_overview

HE, IMMUNOSTAIN = he_phantom((256, 320)).image, skimage.data.immunohistochemistry()


@pytest.fixture
def widget(user):
    return user.dock(DetectionWidget)


def summary(widget):
    return widget.chooser.staining.summary.text()


def rois(session):
    return LabelsEditor.of(session).annotation.roi(session.slide.window())


def test_a_choice_carries_over_until_an_image_clearly_has_other_stains(session, user, widget):
    user.open(HE)
    session.stains.update(stains="H-PAS")
    user.open(HE[::-1].copy())
    assert summary(widget).startswith("H-PAS (chosen)")
    user.open(hl.open_image(IMMUNOSTAIN, pixel_size_um=2))
    area = hl.map_tissue(session.slide).area_mm2
    assert summary(widget) == f"H-DAB · {area:.3g} mm² of tissue"
    widget.measurements.measure()
    user.settle()
    assert widget.measurements.measurements.stains == ("Hematoxylin", "DAB")


def test_stains_that_the_first_release_remembered_are_not_imposed(session):
    remember("stains", "H&E")
    assert StainFit(session).settings.stains == "auto"


def test_a_photograph_is_said_to_be_one_and_is_not_normalized(session, user):
    widget = user.dock(NormalizationWidget)
    session.reference.value = fit_reference(HE)
    user.open(skimage.data.chelsea())
    assert "photograph" in summary(widget) and "photograph" in widget.notes.text()
    assert not widget.switch.isEnabled()


@needs_data
def test_silver_is_said_to_be_silver(user, widget):
    user.open(DATA / "special-stains" / "silver_0.jpg")
    assert summary(widget).startswith("Silver")


def test_normalization_follows_the_stains_of_the_reference(viewer, session, user):
    widget = user.dock(NormalizationWidget)
    reference = fit_reference(he_phantom((256, 256), 3).image, StainSettings(stains="H-PAS"))
    session.reference.value = reference
    user.open(HE)
    user.click(widget, "Normalize")
    assert (
        np.abs(viewer.layers["Normalized"].data - hl.normalize(HE, reference).astype(int)).max() < 3
    )
    user.open(IMMUNOSTAIN)
    assert "looks like H-DAB" in widget.notes.text()


def test_detection_uses_the_users_vectors(session, user, widget):
    user.open(HE)
    user.click(widget, "Detect ROIs")
    automatic = widget.detecting.proposals.detection.small.maps["learned"]
    session.stains.update(vectors=((0.3, 0.8, 0.5), (0.8, 0.55, 0.2)))
    user.click(widget, "Detect ROIs")
    expected = hl.Detector.builtin().detect(HE, stains=session.stains.settings)
    assert not np.allclose(expected.small.maps["learned"], automatic, atol=0.05)
    np.testing.assert_array_equal(rois(session), expected.mask)


def test_a_vector_that_is_picked_for_all_keeps_its_stain(session, user):
    widget = user.dock(BatchWidget)
    user.open(IMMUNOSTAIN)
    session.stains.update(vectors=(None, (0.27, 0.57, 0.78)))
    assert current_recipe(session, widget.options)().stains.stains == "auto"
    widget.options.set_values({"picks": True})
    assert current_recipe(session, widget.options)().stains.stains == "H-DAB"


def test_the_tissue_map_follows_the_image_and_its_tick(viewer, session, user, widget):
    assert [name.upper().rstrip("S") for name in LEGEND] == [kind.name.rstrip("S") for kind in Kind]
    user.open(HE)
    user.click(widget, "Tissue map")
    user.open(circled_overview()[0])
    layer, found = session.layers.get(TISSUE_MAP), hl.map_tissue(session.slide)
    ink = (layer.data == LEGEND["Ink"]).all(-1)
    assert layer.visible and ink.any()
    np.testing.assert_array_equal(ink, found.labels_in(found.cells) == Kind.INK)
    viewer.layers.remove(layer)
    assert not widget.chooser.staining.shows_map.isChecked()


def test_rois_from_pen_are_one_step_that_strokes_do_not_replace(session, user, widget):
    user.open(HE)
    user.click(widget, "ROIs from pen")
    assert widget.status.text() == NO_OUTLINE and not rois(session).any()
    user.open(circled_overview()[0])
    user.click(widget, "ROIs from pen")
    inside, editor = hl.map_tissue(session.slide).inside_ink(), LabelsEditor.of(session)
    assert inside.any()
    editor.mark(Window(0, 0, 9, 9), np.ones((9, 9), bool), State.NOT_ROI)
    user.settle()
    np.testing.assert_array_equal(rois(session), inside)
    editor.undo()
    editor.undo()
    user.settle()
    assert not rois(session).any()
