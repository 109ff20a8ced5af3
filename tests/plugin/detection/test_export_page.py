"""Handing over by point and click."""

import numpy as np
import pytest
from PIL import Image

import histolens as hl
from histolens.annotations import State
from histolens.slides.phantom import he_phantom

pytestmark = pytest.mark.window

SHAPE = (600, 800)
IMAGE = he_phantom(SHAPE).image
BOX = hl.Window(96, 96, 200, 400)


@pytest.fixture
def widget(user):
    from histolens.plugin.detection.detection_widget import DetectionWidget

    widget = user.dock(DetectionWidget)
    widget.exchange.offered.emit()
    return widget


@pytest.fixture
def editor(user, widget):
    from histolens.plugin.labels.editor import LabelsEditor

    return LabelsEditor.of(user.session)


def choose(user, widget, word):
    user.click(next(box for text, box in widget.exporting.choices.items() if word in text))


def draw(user, editor, window=BOX, state=State.ROI):
    editor.mark(window, np.ones(window.shape, bool), state)
    user.settle()


def test_each_choice_has_one_main_button_and_fits(user, widget):
    page = widget.exporting
    forms = (page.figure, page.reduction, page.tiles)
    mains = [widget.exchange.export_button, *(form.save_button for form in forms)]
    assert all(form.reason.text() and not form.save_button.isEnabled() for form in forms)
    user.open(IMAGE)
    for box, main in zip(page.choices.values(), mains, strict=True):
        user.click(box)
        assert [each for each in mains if each.isVisible()] == [main]
        assert widget.scroll_area.verticalScrollBar().maximum() == 0
        assert page.width() <= widget.scroll_area.viewport().width()
    widget.exchange.offered.emit()
    assert mains[0].isVisible()


def test_a_figure_of_the_view_or_of_an_roi(user, widget, editor, tmp_path):
    form = widget.exporting.figure
    user.open(IMAGE)
    choose(user, widget, "figure")
    assert form.no_scale.isVisible() and not form.panels["normalized"].isEnabled()
    user.session.set_pixel_size(0.5)
    user.choose(form.area, "roi")
    assert not form.no_scale.isVisible() and "no ROIs" in form.reason.text()
    draw(user, editor)
    draw(user, editor, hl.Window(500, 700, 520, 720))
    user.session.go_to(hl.Window(50, 100, 300, 400))
    form.print_size.set_values({"width_mm": 85.0, "dpi": 150})
    frame = hl.exports.rois_by_size(editor.annotation)[0]
    for area, window in (("roi", frame), ("view", user.session.visible_window())):
        user.choose(form.area, area)
        user.choose_in_dialog(tmp_path / f"{area}.png")
        user.click(form.save_button)
        options = {"window": window, "width_mm": 85, "dpi": 150}
        hl.write_figure(tmp_path / "same.png", user.session.slide, editor.annotation, **options)
        assert np.array_equal(
            Image.open(tmp_path / f"{area}.png"), Image.open(tmp_path / "same.png")
        )
    user.session.reference.value = hl.fit_stains(he_phantom((256, 256), seed=1).image)
    for name in ("stains", "normalized", "saliency"):
        user.click(form.panels[name].editor.native)
    user.choose_in_dialog(tmp_path / "panels.pdf")
    user.click(form.save_button)
    assert form.status.text().startswith("Saved panels.pdf: 85 ×")
    assert (tmp_path / "panels.pdf").read_bytes().count(b"/Subtype /Image") >= 5


def test_a_reduced_slide_follows_the_corrections_and_says_what_it_is(
    user, widget, editor, tmp_path
):
    form, path = widget.exporting.reduction, tmp_path / "case_reduced.tif"
    user.open(hl.open_image(IMAGE, pixel_size_um=1))
    choose(user, widget, "reduced")
    assert "no ROIs" in form.reason.text()
    draw(user, editor)
    draw(user, editor, hl.Window(96, 200, 200, 400), State.NOT_ROI)
    kept = editor.annotation.to_mask()
    form.margin.set_value(0.0)
    user.choose_in_dialog(tmp_path / "case.tif")
    user.click(form.save_button)
    same = (hl.open_image(path).read() == IMAGE).all(axis=2)
    assert same[kept].all() and same[104:192, 216:392].mean() < 0.2
    content = path.read_bytes()
    form.margin.set_value(50.0)
    user.click(form.save_button)
    assert "already there" in form.status.text() and path.read_bytes() == content
    user.open(path)
    assert widget.chooser.problem.isVisible() and "reduced" in widget.chooser.problem.text()


def test_tiles_hold_the_ground_truth_that_was_just_saved(user, widget, editor, tmp_path):
    form, out = widget.exporting.tiles, tmp_path / "out"
    hl.write_image(tmp_path / "field.png", hl.open_image(IMAGE, pixel_size_um=0.5))
    out.mkdir()
    user.session.project.value = hl.Project.create(tmp_path / "study")
    user.open(tmp_path / "field.png")
    choose(user, widget, "Tiles")
    user.choose_in_dialog(out)
    user.click(form.save_button)
    assert "no reviewed areas" in form.status.text() and not list(out.iterdir())
    draw(user, editor)
    editor.save_ground_truth()
    form.settings.set_values({"pixel_size_um": 1.0, "side": 256})
    user.click(form.save_button)
    assert form.status.text().startswith("Saved 4 tiles from 1 image")
    masks = np.array([Image.open(path) for path in (out / "tiles" / "masks").iterdir()])
    assert ((masks == 1).sum(), (masks != 255).sum()) == (BOX.size / 4, 300 * 400)
