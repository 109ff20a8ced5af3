"""The canvas is judged by its pixels."""

import numpy as np
import pytest
from napari.settings import get_settings
from qtpy.QtCore import QEvent, QPointF, Qt
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QDockWidget, QPushButton

import histolens as hl
from histolens.annotations import State
from histolens.annotations.labels.proposal import ProposedPart
from histolens.plugin.demo import show_demo
from histolens.plugin.desk.own_window import arrange_window, napari_layout_kept
from histolens.plugin.desk.reading_desk import desk_of
from histolens.plugin.detection.detection_widget import DetectionWidget
from histolens.plugin.labels.editor import LabelsEditor
from histolens.plugin.launch import dock_widgets
from histolens.plugin.preferences import recall
from histolens.plugin.reader import layer_data
from histolens.plugin.separation.separation_widget import SeparationWidget
from histolens.slides.phantom import he_phantom
from tests.plugin.driving import NONE, drag, send_mouse
from tests.plugin.test_package import MANIFEST

pytestmark = pytest.mark.window
PHANTOM = he_phantom((384, 448))
GREEN = (0, 138, 46)


@pytest.fixture
def files(tmp_path):
    paths = [tmp_path / f"{number}.png" for number in range(3)]
    for number, path in enumerate(paths):
        hl.write_image(path, np.roll(PHANTOM.image, 9 * number, 0))
    return paths


def alone(user, widget_type):
    """Dock a widget without napari's panels, whose width changes with the layers."""
    widget = user.dock(widget_type)
    for name in ("layer list", "layer controls"):
        widget.window().findChild(QDockWidget, name).hide()
    user.settle()
    return widget


def picture(user):
    user.settle()
    return user.viewer.screenshot(flash=False)[..., :3].astype(int)


def press(user, key, modifier=Qt.KeyboardModifier.NoModifier):
    QTest.keyClick(user.canvas, key, modifier)
    user.settle()


def on_show(viewer):
    return {layer.name for layer in viewer.layers[1:] if layer.visible}


def next_steps(widget):
    buttons = widget.findChildren(QPushButton)
    return [b.text() for b in buttons if b.property("is_main") and b.isVisible() and b.isEnabled()]


def test_our_own_window_is_mostly_image_and_each_tab_shows_its_result(viewer, npe2pm, user, files):
    npe2pm.register(MANIFEST)
    widgets = dock_widgets(viewer)
    separation, normalization, detection, *_ = widgets.values()
    show_demo(viewer, widgets)
    arrange_window(list(widgets.values()))
    user.settle()
    assert user.canvas.width() >= 0.7 * separation.window().width()
    assert on_show(viewer) == {"Hematoxylin", "Eosin"}
    user.click(separation, "H")
    for widget, shown in (
        (normalization, "Normalized"),
        (detection, "ROI labels"),
        (separation, "Hematoxylin"),
    ):
        widget.parent().raise_()
        user.settle()
        assert on_show(viewer) == {shown}
        assert len(next_steps(widget)) == 1
    layer_list = separation.window().findChild(QDockWidget, "layer list")
    assert not layer_list.isVisible()
    user.click(desk_of(user.session).bar, "Layers")
    assert layer_list.isVisible()

    for path in files[:2]:
        data, style, _ = layer_data(hl.open_image(path))
        viewer.add_image(data, **style)
        user.settle()
    assert [layer.name for layer in user.session.choices()] == ["1.png", "Synthetic H&E"]


def test_someone_elses_napari_keeps_its_panels_layers_keys_and_settings(viewer, user, files):
    pressed, theirs = [], viewer.add_image(PHANTOM.image, name="theirs")
    for key in "RN":
        viewer.bind_key(key, lambda _, key=key: pressed.append(key))
    widget = user.dock(DetectionWidget)
    for path in files:
        user.choose_in_dialog(path)
        user.click(widget, "Open…")
    assert [layer.name for layer in viewer.layers] == [theirs.name, "2.png"]
    choices = widget.chooser.choices
    choices.activated.emit(choices.findText("0.png"))
    user.settle()
    assert user.session.slide.path == files[0] and len(viewer.layers) == 2
    press(user, "r")
    press(user, "n")
    assert pressed == ["R", "N"]
    assert widget.window().findChild(QDockWidget, "layer list").isVisible()
    widget.parent().hide()
    user.settle()
    assert not desk_of(user.session).bar.isVisible()

    application = get_settings().application
    before = application.window_maximized
    with napari_layout_kept():
        application.window_maximized = not before
    assert application.window_maximized == before


def test_objectives_and_the_overview_move_the_view(user, session):
    user.dock(SeparationWidget)
    user.open(hl.open_image(he_phantom((600, 800)).image, pixel_size_um=1.0))
    desk = desk_of(session)
    assert not desk.overview.isVisible()
    for power in (2, 10, 20, 40):
        user.click(desk.bar, f"{power}×")
        assert desk.bar.readout.text() == f"{power}×"
        # A pixel of 1 µm is what a scanner gives at 10×.
        assert (user.on_canvas(0, 100) - user.on_canvas(0, 0)).x() == pytest.approx(10 * power)
    assert desk.overview.isVisible()
    drag(desk.overview, [QPointF(desk.overview.width() * 0.25, desk.overview.height() * 0.75)])
    view = session.visible_window()
    assert (view.top + view.bottom, view.left + view.right) == pytest.approx((900, 400), abs=3)


def test_rulers_measure_and_come_back_with_their_image(user, session, files, tmp_path):
    user.dock(SeparationWidget)
    user.open(hl.open_image(files[0], pixel_size_um=10))
    ruler, centre = desk_of(session).ruler, user.viewer.scene.camera.center

    def readings():
        return [line.reading(10) for line in ruler.lines]

    def lengths():
        return [np.hypot(*np.subtract(line.end, line.start)) for line in ruler.lines]

    press(user, "r")
    user.stroke((100, 100), (150, 150), (220, 260))
    user.stroke((300, 100))
    user.stroke((300, 150))
    assert lengths() == pytest.approx([200, 50], abs=1)
    user.stroke((300, 150), (300, 170), (300, 180))
    assert lengths() == pytest.approx([200, 80], abs=1)
    assert user.viewer.scene.camera.center == centre
    right, middle = Qt.MouseButton.RightButton, user.on_canvas(160, 180)
    send_mouse(user.canvas, QEvent.Type.MouseButtonPress, middle, right, right)
    send_mouse(user.canvas, QEvent.Type.MouseButtonRelease, middle, right, NONE)
    kept = readings()
    for count in (2, 2, 1, 0):
        press(user, "z", Qt.KeyboardModifier.ControlModifier)
        assert len(readings()) == count
    user.stroke((300, 100), (300, 170), (300, 180))
    assert readings() == kept
    assert len(kept) == 1 and kept[0].endswith(" µm")

    user.open(files[1])
    assert not readings()
    project = hl.Project.create(tmp_path / "study")
    project.add(files)
    for in_project in (None, project):
        session.project.value = in_project
        user.open(files[0])
        assert readings() == kept
    assert len([*project.folder.glob("rulers/*.copy.json")]) == 1


def test_compare_shows_the_original_on_the_left_and_the_result_on_the_right(user, session):
    widget = alone(user, SeparationWidget)
    user.open(PHANTOM.image)
    original = picture(user)
    user.click(widget, "Both")
    user.click(widget, "E")
    result = picture(user)
    press(user, "s")
    swipe = desk_of(session).swipe
    drag(swipe, [QPointF(13, 99), QPointF(-47, 99)])
    x = round(swipe.share * user.canvas.width())
    assert x == pytest.approx(user.canvas.width() / 2 - 60, abs=2)
    assert np.abs(picture(user) - np.hstack([original[:, :x], result[:, x:]])).max() <= 2
    press(user, "s")
    assert np.abs(picture(user) - result).max() <= 2 and not session.source.visible


def test_outlines_are_thin_at_every_zoom_and_tell_origins_apart(user, session, tmp_path):
    widget, editor = user.dock(DetectionWidget), LabelsEditor.of(session)
    session.project.value = hl.Project.create(tmp_path)
    user.open(np.full((400, 400, 3), (240, 200, 224), np.uint8))
    square = hl.Window(0, 200, 400, 400)

    def look():
        """The line's width, how much of its length is drawn, and how much inside it is covered."""
        at = user.on_canvas(200, 199.5).toPoint()
        shown = picture(user)[at.y() - 40 : at.y() + 40, at.x() - 10 : at.x() + 60]
        is_line = np.abs(shown[:, :16] - GREEN).max(2) < 6
        covered = np.abs(shown[:, 20:] - (240, 200, 224)).max(2) > 20
        return is_line.sum(1).max(), is_line.any(1).mean(), covered.mean()

    user.click(widget, "Fill")
    editor.propose(ProposedPart(square, np.ones(square.shape, bool)))
    for zoom in (0.5, 3, 40):
        user.viewer.scene.camera.zoom = zoom
        assert look() == (2, pytest.approx(0.6), 0)
    user.click(widget, "Save as ground truth")
    assert look() == (2, 1, 0)
    editor.mark(square, np.ones(square.shape, bool), State.ROI)
    user.click(widget, "Fill")
    assert look() == (pytest.approx(2, abs=1), 1, pytest.approx(1 / 14, abs=0.01))


def test_hiding_is_remembered_and_next_roi_is_highlighted(user, session, files):
    widget, editor = alone(user, DetectionWidget), LabelsEditor.of(session)
    user.open(files[0])
    bare = picture(user)
    assert next_steps(widget) == ["Detect ROIs"]
    press(user, "d")
    assert next_steps(widget) == ["Save as ground truth"]
    assert not np.array_equal(picture(user), bare)
    press(user, "h")
    assert np.array_equal(picture(user), bare) and recall("outlines hidden")
    user.open(files[1])
    assert not editor.layer.visible
    press(user, "d")
    press(user, ".")
    assert editor.layer.visible
    outline = session.marks.highlight.outline.astype(int)
    assert editor.layer.data[*outline.T].all()
    overlay = desk_of(session).overlay.grab().toImage()
    spots = [user.on_canvas(*pixel).toPoint() for pixel in outline]
    assert np.mean([overlay.pixelColor(spot).name() == "#ffe14d" for spot in spots]) > 0.8
    press(user, "s")
    press(user, "p")
    assert desk_of(session).swipe.is_on
    user.stroke(tuple(outline[0]))
    assert not desk_of(session).swipe.is_on and editor.annotation.has_work


def test_a_message_is_beside_its_cause_and_the_list_fills_its_tab(user, session, files, tmp_path):
    widget = user.dock(DetectionWidget)
    (tmp_path / "broken.png").write_bytes(b"no picture")
    user.choose_in_dialog(tmp_path / "broken.png")
    user.click(widget, "Open…")
    message = widget.status.message
    assert "broken.png" in message.text() and message.isVisible()
    assert message.mapTo(widget, message.rect().topLeft()).y() < 60

    project = hl.Project.create(tmp_path / "study")
    project.add(files)
    session.project.value = project
    widget.tabs.setCurrentIndex(1)
    user.settle()
    panel = widget.project
    assert panel.height() >= widget.scroll_area.viewport().height() - 2
    press(user, "a", Qt.KeyboardModifier.ControlModifier)
    assert len(panel.list.selectionModel().selectedRows()) == 3
