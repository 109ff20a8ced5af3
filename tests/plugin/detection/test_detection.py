import json
import random
from functools import partial
from unittest import mock

import dask.array as da
import numpy as np
import pytest
from napari.components import ViewerModel
from qtpy.QtWidgets import QAbstractButton, QComboBox, QPushButton
from scipy.ndimage import distance_transform_edt, label

import histolens as hl
from histolens.annotations import State
from histolens.annotations.single_rois import ranked_rois
from histolens.plugin.detection.detect import proposals
from histolens.plugin.detection.detect.detector_name import DetectorName
from histolens.plugin.detection.detect.map_chooser import MAPS
from histolens.plugin.detection.detection_widget import DetectionWidget
from histolens.plugin.labels.editor import LabelsEditor
from histolens.rois.tiling import Tiling
from histolens.slides import Window
from histolens.slides.phantom import he_phantom
from tests.rois.detectors import trained

PHANTOM = he_phantom((384, 448))


@pytest.fixture
def editor(session):
    return LabelsEditor.of(session)


@pytest.fixture
def widget(user):
    widget = user.dock(DetectionWidget)
    user.open(PHANTOM.image)
    return widget


@pytest.fixture
def detected(user, widget):
    user.click(widget, "Detect ROIs")
    return widget.detecting


def maps_on_show(session):
    return [name for name in MAPS if getattr(session.layers.get(name), "visible", False)]


def deepest(mask):
    depth = distance_transform_edt(np.pad(mask, 1))[1:-1, 1:-1]
    return tuple(map(int, np.unravel_index(depth.argmax(), mask.shape)))


def dab(editor, pixel, state):
    window = Window(*pixel, pixel[0] + 1, pixel[1] + 1).padded(8)
    editor.mark(window, np.ones(window.shape, bool), state)


def test_detection_gives_the_papers_layers_and_the_mask_of_the_api(viewer, editor, detected):
    found = hl.detect_rois(PHANTOM.image)
    assert {layer.name for layer in viewer.layers[1:]} == {
        *("Itti", "Entropy", "Saliency", "ROI labels")
    }
    assert found.mask.any()
    np.testing.assert_array_equal(editor.annotation.roi(), found.mask)
    np.testing.assert_array_equal(viewer.layers["Saliency"].data, found.small.saliency)
    np.testing.assert_array_equal(viewer.layers["Itti"].data, found.small.maps["itti"])
    editor.undo()
    assert not editor.annotation.roi().any()


def test_sliders_reuse_the_maps_and_undo_as_one_step(viewer, session, user, editor, detected):
    first, analysis = editor.annotation.roi(), detected.proposals.detection.analysis
    layers = list(viewer.layers)
    user.drag_slider(detected.sliders.settings["threshold"], 0.2)
    assert editor.annotation.roi().sum() > first.sum()
    user.click(detected.sliders.advanced.toggleButton())
    user.drag_slider(detected.sliders.settings["region_size"], 0.6)
    user.drag_slider(detected.sliders.weights["entropy"], 0.8)
    expected = session.detector.value.detect(PHANTOM.image)
    assert expected.settings.weights["entropy"] == pytest.approx(0.8, abs=0.05)
    np.testing.assert_array_equal(editor.annotation.roi(), expected.mask)
    np.testing.assert_array_equal(viewer.layers["Saliency"].data, expected.small.saliency)
    assert detected.proposals.detection.analysis is analysis and list(viewer.layers) == layers
    editor.undo()
    np.testing.assert_array_equal(editor.annotation.roi(), first)
    user.click(detected, "Reset")
    assert session.detector.value == hl.Detector.builtin()


def test_one_map_at_a_time_is_on_show(viewer, session, user, detected):
    for name in list(MAPS)[1:]:
        detected.maps.choose(name)
        user.settle()
        assert maps_on_show(session) == [name]
        extent = session.layers.get(name).extent.world.mean(axis=0)
        assert extent == pytest.approx(session.source.extent.world.mean(axis=0))
    viewer.layers["Entropy"].visible = True
    assert maps_on_show(session) == ["entropy"] == [detected.maps.chosen]
    viewer.layers.remove("Entropy")
    user.drag_slider(detected.sliders.settings["threshold"], 0.3)
    assert "Entropy" not in viewer.layers and not maps_on_show(session)
    detected.maps.choose("entropy")
    user.settle()
    assert maps_on_show(session) == ["entropy"]


def test_a_stroke_teaches_and_undo_takes_both_back(user, editor, detected):
    first = editor.annotation.roi()
    dab(editor, deepest(first), State.NOT_ROI)
    stroke = editor.annotation.states() == State.NOT_ROI
    user.settle()
    assert (first & ~editor.annotation.roi()).sum() > 2 * stroke.sum()
    editor.undo()
    user.settle()
    np.testing.assert_array_equal(editor.annotation.roi(), first)

    dab(editor, deepest(first), State.NOT_ROI)
    editor.undo()  # before the detector has answered
    user.settle()
    np.testing.assert_array_equal(editor.annotation.roi(), first)

    user.click(detected.learning)
    dab(editor, deepest(first), State.NOT_ROI)
    user.settle()
    np.testing.assert_array_equal(editor.annotation.roi(), first & ~stroke)


def test_two_strokes_are_enough_but_drawing_alone_brings_no_proposal(user, editor, widget):
    dab(editor, deepest(PHANTOM.roi), State.ROI)
    user.settle()
    assert editor.annotation.roi().sum() == 17**2
    dab(editor, deepest(~PHANTOM.roi), State.NOT_ROI)
    user.settle()
    assert editor.annotation.roi()[PHANTOM.roi].mean() > 0.5


@pytest.mark.window
def test_clicks_add_and_remove_regions(user, editor, detected):
    first, found = editor.annotation.roi(), detected.proposals.detection
    inside, outside = deepest(first), deepest(~first)
    user.click(detected, "Click a region")
    user.stroke(inside, wait=False)
    user.stroke(outside)
    parts = label(first, np.ones((3, 3)))[0]
    added, states = found.regions == found.regions[outside], editor.annotation.states()
    np.testing.assert_array_equal(states == State.ROI, added)
    np.testing.assert_array_equal(states == State.NOT_ROI, (parts == parts[inside]) & ~added)


def test_a_click_takes_only_a_region_out_of_a_large_roi(user, editor, detected):
    user.drag_slider(detected.sliders.settings["threshold"], 0)
    found, pixel = detected.proposals.detection, deepest(editor.annotation.roi())
    detected.clicks.toggle(*pixel)
    user.settle()
    region = found.regions == found.regions[pixel]
    np.testing.assert_array_equal(editor.annotation.states() == State.NOT_ROI, region)


def test_the_count_is_that_of_the_export(user, editor, detected, tmp_path):
    user.click(detected.learning)
    for state, window in (State.ROI, Window(0, 0, 3, 3)), (State.ERASED, Window(0, 200, 384, 204)):
        editor.mark(window, np.ones(window.shape, bool), state)
        user.settle()
        hl.write_annotations(tmp_path / "rois.geojson", editor.annotation)
        count = len(json.loads((tmp_path / "rois.geojson").read_text())["features"])
        assert detected.stepper.label.text() == f"{count} ROIs found"


def test_the_detector_is_named_and_the_choice_outlasts_a_restart(user, widget, tmp_path):
    def restarted():
        viewer = ViewerModel()
        user.qtbot.addWidget(later := DetectionWidget(viewer))
        later.session.project.value = project
        user.settle()
        return later.findChild(DetectorName).label.text()

    project = hl.Project.create(tmp_path / "study")
    project.set_detector(trained())
    user.session.project.value = project
    user.settle()
    assert restarted().startswith("Detector: trained (standard, Dice")
    user.click(widget.training, "Built-in")
    assert restarted() == widget.findChild(DetectorName).label.text()
    assert "built-in" in restarted() and project.detector() == trained()
    trained("published").save(tmp_path / "colon.json")
    user.choose_in_dialog(tmp_path / "colon.json")
    user.click(widget.training, "Load…")
    assert restarted().startswith("Detector: colon.json (published")


@pytest.mark.window
def test_stepping_by_rank_and_detecting_in_the_view_alone(session, user, editor, detected):
    found = hl.detect_rois(PHANTOM.image)
    ranked = [roi.window for roi in ranked_rois(editor.annotation, found.small)]
    assert set(ranked) == set(found.ranked())
    for button, place in (("Next ROI", 0), ("Previous ROI", len(ranked) - 1)):
        user.click(detected, button)
        assert detected.stepper.label.text() == f"{place + 1} of {len(ranked)}"
        roi = ranked[place]
        centre = (roi.top + roi.bottom - 1) / 2, (roi.left + roi.right - 1) / 2
        assert session.viewer.scene.camera.center[-2:] == pytest.approx(centre)
    whole = editor.annotation.roi()
    editor.undo()
    row, column = deepest(whole)
    session.go_to(Window(row, column, row, column).padded(50))
    user.click(detected, "This view")
    view, marked = session.visible_window(), editor.annotation.roi()
    assert 0 < marked.sum() == marked[view.slices].sum() < whole.sum()
    assert (marked == whole)[view.slices].mean() > 0.99


@pytest.fixture
def slide(user, widget):
    """Four pieces of tissue on glass, too large to be a field."""
    piece = np.pad(PHANTOM.image, ((0, 4224), (0, 4160), (0, 0)), constant_values=245)
    levels = [da.tile(piece[::step, ::step], (2, 2, 1)) for step in (1, 4, 16)]
    user.open(hl.open_image(levels, pixel_size_um=0.5))


TISSUE, FAR = Window.whole(PHANTOM.image.shape), Window(4608, 4608, 4992, 5056)


def assert_as_the_api_has_it(session, editor):
    labels, states = editor.annotation.labels(), editor.annotation.states()
    marks = np.where(np.isin(states, [State.ROI, State.NOT_ROI]), labels.astype(int), -1)
    found = session.detector.value.detect(session.slide, strokes=marks)
    assert (labels != found.labels).sum() <= 0.002 * found.mask.sum()


def test_strokes_teach_a_whole_slide_and_the_view_first(user, session, editor, widget, slide):
    user.click(widget, "Detect ROIs")
    first, elsewhere, seen = editor.annotation.roi(TISSUE), editor.annotation.roi(FAR), []
    session.go_to(FAR)
    dab(editor, deepest(first), State.NOT_ROI)
    user.settle()
    assert widget.status.text() == proposals.ONE_KIND
    before = editor.annotation.roi(TISSUE)
    dab(editor, (200, 200) if not first[200, 200] else deepest(~first), State.ROI)
    stroked = editor.annotation.roi(TISSUE)
    labels = editor.annotation
    editor.changed.connect(lambda: seen.append([labels.roi(w) for w in (TISSUE, FAR)]))
    user.settle()
    assert np.array_equal(seen[0][0], stroked) and (seen[0][1] != elsewhere).mean() > 0.02
    assert_as_the_api_has_it(session, editor)
    assert widget.detecting.stepper.label.text().startswith(f"{len(editor.annotation)} ROI")
    editor.undo()
    user.settle()
    np.testing.assert_array_equal(editor.annotation.roi(TISSUE), before)
    np.testing.assert_array_equal(editor.annotation.roi(FAR), elsewhere)


def test_a_detection_that_a_stroke_cut_short_is_completed_after_undo(
    user, session, editor, widget, slide
):
    session.go_to(TISSUE)
    with user.qtbot.waitSignal(editor.changed, timeout=60_000):
        user.click(widget, "Detect ROIs", wait=False)
    dab(editor, deepest(PHANTOM.roi), State.NOT_ROI)
    user.settle()
    for action in (editor.undo, editor.redo):
        action()
        user.settle()
        assert_as_the_api_has_it(session, editor)


def test_sliders_are_exact_on_a_slide_without_new_maps(user, session, editor, widget, slide):
    user.click(widget, "Detect ROIs")
    first = editor.annotation.roi(FAR)
    with mock.patch.object(Tiling, "maps", side_effect=AssertionError):
        user.drag_slider(widget.detecting.sliders.settings["threshold"], 0.25)
    expected = session.detector.value.detect(session.slide)
    np.testing.assert_array_equal(editor.annotation.roi(expected.window), expected.mask)
    assert editor.annotation.roi(FAR).sum() > first.sum()
    editor.undo()
    user.settle()
    np.testing.assert_array_equal(editor.annotation.roi(FAR), first)


def test_a_slide_arrives_tile_by_tile_as_one_undo_step(user, session, editor, widget, slide):
    counts, annotation = [], editor.annotation
    editor.changed.connect(lambda: counts.append(len(annotation.roi_windows())))
    user.click(widget, "Detect ROIs")
    found = widget.detecting.proposals.detection
    assert not session.slide.is_field and 0 < counts[0] < counts[-1]
    np.testing.assert_array_equal(editor.annotation.roi(found.window), found.mask)
    assert widget.detecting.stepper.label.text() == f"{len(found.ranked())} ROIs found"

    editor.undo()
    assert not editor.annotation.roi_windows()
    threshold = widget.detecting.sliders.settings["threshold"]
    user.click(widget, "Detect ROIs", wait=False)
    user.click(widget.status.cancel_button)
    user.drag_slider(threshold, 0.5, steps=2)
    assert widget.detecting.proposals.detection is None and widget.status.text() == "Cancelled."


def test_a_slide_that_is_cancelled_part_way_says_so(user, session, editor, widget, slide):
    status = widget.status
    editor.changed.connect(status.cancel_button.click)
    user.click(widget, "Detect ROIs")
    editor.changed.disconnect(status.cancel_button.click)
    part = len(editor.annotation.roi_windows())
    assert status.text() == proposals.PART_WAY
    user.click(widget, "Detect ROIs")
    assert 0 < part < len(editor.annotation.roi_windows()) and not status.text()


def test_ground_truth_stays_and_the_widget_says_so(user, editor, detected, widget, tmp_path):
    user.choose_in_dialog(tmp_path)
    user.click(detected, "Save as ground truth")
    saved = editor.annotation.roi()
    user.drag_slider(detected.sliders.settings["threshold"], 0.1)
    user.click(detected, "Detect ROIs")
    np.testing.assert_array_equal(editor.annotation.roi(), saved)
    assert widget.status.text() == proposals.STAYS_AS_SAVED


def test_without_a_usable_image_the_buttons_say_why(viewer, user):
    widget = user.dock(DetectionWidget)
    with pytest.raises(AssertionError, match="Open an image first"):
        user.click(widget, "Detect ROIs")
    user.drag_slider(widget.detecting.sliders.settings["threshold"], 0.3)
    viewer.add_image(PHANTOM.image[..., 0])
    user.settle()
    with pytest.raises(AssertionError, match=r"(?i)greyscale"):
        user.click(widget, "Detect ROIs")


def test_the_image_or_the_widget_can_go_during_a_run(viewer, user, editor, widget):
    user.click(widget, "Detect ROIs", wait=False)
    viewer.layers.clear()
    user.settle()
    assert not viewer.layers and widget.detecting.proposals.detection is None
    user.open(PHANTOM.image)
    second = DetectionWidget(viewer)
    second.detect()
    second.deleteLater()
    user.qtbot.wait(20)
    user.click(widget, "Detect ROIs")
    np.testing.assert_array_equal(editor.annotation.roi(), hl.detect_rois(PHANTOM.image).mask)


def test_detect_waits_for_an_image_that_is_still_opening(viewer, user, editor):
    widget = DetectionWidget(viewer)
    user.qtbot.addWidget(widget)
    viewer.add_image(PHANTOM.image)
    widget.detect()
    user.settle()
    assert editor.annotation.roi().any()


def test_settings_are_remembered(session, user, detected):
    user.drag_slider(detected.sliders.settings["threshold"], 0.3)
    detected.maps.choose("uncertainty")
    user.click(detected.learning)
    user.qtbot.wait(500)
    viewer = ViewerModel()
    later = DetectionWidget(viewer)
    user.qtbot.addWidget(later)
    user.settle()
    assert later.session.detector.value == session.detector.value != hl.Detector.builtin()
    assert later.detecting.maps.chosen == "uncertainty" and not later.detecting.proposals.learns


@pytest.mark.parametrize("seed", range(2))
def test_any_order_of_actions_ends_in_the_right_result(viewer, user, editor, widget, caplog, seed):
    panel, choose = widget.detecting, random.Random(seed).choice

    def press(text):
        next(b for b in widget.findChildren(QAbstractButton) if b.text() == text).click()

    def stroke():
        if editor.annotation:
            dab(editor, (choose(range(20, 200)), 99), choose([State.ROI, State.NOT_ROI]))

    buttons = ("Detect ROIs", "This view", "Next ROI", "Undo", "Redo", "Reset", "Go back", "Cancel")
    sliders = [*panel.sliders.settings.values(), *panel.sliders.weights.values()]
    actions = [
        *(partial(press, text) for text in buttons),
        stroke,
        lambda: choose(sliders).slider.setValue(choose(range(1001))),
        lambda: panel.maps.choose(choose(list(MAPS))),
        lambda: panel.clicks.toggle(choose(range(200)), 150),
        lambda: widget.training.features.findChild(QComboBox).setCurrentIndex(choose(range(3))),
        lambda: viewer.layers and viewer.layers.remove(choose(viewer.layers)),
        lambda: viewer.layers and setattr(choose(viewer.layers), "name", "Renamed"),
        lambda: viewer.add_image(PHANTOM.image[: choose([224, 300])]),
    ]
    for _ in range(80):
        choose(actions)()
        user.qtbot.wait(choose([0, 1, 40]))
    user.open(PHANTOM.image[::-1])
    user.click(widget, "Detect ROIs")
    expected = widget.session.detector.value.detect(PHANTOM.image[::-1])
    np.testing.assert_array_equal(editor.annotation.roi(), expected.mask)
    assert "Unexpected error" not in caplog.text


@pytest.mark.window
def test_every_tab_fits_a_small_screen(user, widget, detected):
    area = widget.scroll_area
    for tab in range(widget.tabs.count()):
        widget.tabs.setCurrentIndex(tab)
        user.settle()
        assert area.widget().minimumSizeHint().width() <= area.viewport().width() <= 400


def test_rois_that_were_undone_are_not_counted(user, editor, detected):
    count = detected.stepper.label.text()
    user.click(detected, "Undo")
    assert count and not detected.stepper.label.text()
    with pytest.raises(AssertionError):
        user.click(detected, "Next ROI")
    user.click(detected, "Redo")
    assert detected.stepper.label.text() == count


def test_hidden_labels_return_with_a_detection(user, editor, detected):
    user.click(detected, "Hide labels")
    assert not editor.layer.visible
    user.drag_slider(detected.sliders.settings["threshold"], 0.3)
    assert editor.layer.visible
    user.click(detected, "Hide labels")
    user.click(detected, "Hide labels")
    assert editor.layer.visible


@pytest.mark.window
def test_no_button_moves_under_the_pointer_at_saving(user, widget, tmp_path):
    user.session.project.value = hl.Project.create(tmp_path)
    user.click(widget, "Detect ROIs")

    def places():
        buttons = widget.detecting.tools.findChildren(QPushButton)
        return {b.text(): b.mapTo(widget, b.rect().center()) for b in buttons if b.isVisible()}

    before = places()
    user.click(widget, "Save as ground truth")
    assert places() == before and "Next image" in before


def test_one_tool_is_in_hand_and_a_slide_opens_with_none(request, user, detected):
    def in_hand():
        return [name for name, tool in detected.tools.tools.items() if tool.isChecked()]

    user.click(detected, "Not ROI")
    user.click(detected, "Click a region")
    assert in_hand() == []
    user.click(detected, "Not ROI")
    user.open(PHANTOM.image[::-1])
    assert in_hand() == ["Brush", "Not ROI"]
    request.getfixturevalue("slide")
    assert LabelsEditor.of(user.session).layer.mode == "pan_zoom"
