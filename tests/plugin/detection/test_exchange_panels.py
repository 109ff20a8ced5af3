"""The import, export and measurement panels, in a real window."""

import csv
import gzip

import numpy as np
import pytest

import histolens as hl
from histolens.annotations import State
from histolens.slides.phantom import he_phantom
from tests.annotations.exchange.samples import QUPATH, box, feature, qupath

pytestmark = pytest.mark.window

SHAPE = (300, 400)
MASK = np.zeros(SHAPE, bool)
MASK[10:30, 10:30] = MASK[200:260, 300:380] = True


@pytest.fixture
def panels(user):
    from histolens.plugin.controls.dock import Dock
    from histolens.plugin.detection.export.exchange_panel import ExchangePanel
    from histolens.plugin.detection.export.measurements_panel import MeasurementsPanel
    from histolens.plugin.labels.editor import LabelsEditor

    dock = user.dock(Dock)
    exchange, measurements = ExchangePanel(user.session), MeasurementsPanel(user.session)
    dock.add(exchange, measurements)
    assert not (exchange.import_button.isEnabled() or measurements.measure_button.isEnabled())
    user.open(hl.open_image(he_phantom(SHAPE).image, pixel_size_um=0.5))
    return exchange, measurements, LabelsEditor.of(user.session)


def import_file(user, panel, path, text=None):
    if text is not None:
        path.write_text(text)
    user.choose_in_dialog(path)
    user.click(panel, "Import ROIs…")


def click_cell(user, table, row):
    from tests.plugin.driving import drag

    drag(table.viewport(), [table.visualRect(table.model().index(row, 1)).center()])
    user.settle()


def test_the_ticked_classes_are_imported_as_one_undoable_step(user, panels, tmp_path):
    from qtpy.QtCore import Qt

    panel, _, editor = panels
    editor.mark(hl.Window.whole(SHAPE), MASK, State.NOT_ROI)
    before = editor.annotation.states()
    import_file(user, panel, tmp_path / "a.geojson", QUPATH)
    assert "2 points and 1 line" in panel.status.text()
    panel.classes.item(1).setCheckState(Qt.CheckState.Unchecked)
    user.click(panel, "Add as ROI")

    tumour = hl.read_annotations(tmp_path / "a.geojson").to_mask(SHAPE, ["Tumor"])
    assert (editor.annotation.states() == np.where(tumour, State.ROI, before)).all()
    assert ((editor.layer.data == 1) == tumour).all()
    assert editor.annotation.provenance(0, 0)[1].source == "a.geojson"
    assert panel.status.text().startswith("Added 1 region (Tumor).")
    editor.layer.undo()
    assert (editor.annotation.states() == before).all()


def test_a_file_from_the_file_menu_is_offered_too(user, panels, tmp_path):
    from qtpy.QtCore import QEvent
    from qtpy.QtWidgets import QApplication

    panel, _, editor = panels
    (tmp_path / "a.geojson").write_text(QUPATH)
    (layer,) = user.viewer.open(tmp_path / "a.geojson", plugin="napari-histolens")
    user.settle()
    user.click(panel, "Add as ROI")
    assert (editor.annotation.to_mask() == (layer.data > 0)).all()
    assert layer not in user.viewer.layers

    (painted,) = user.viewer.open(tmp_path / "a.geojson", plugin="napari-histolens")
    painted.paint((100, 100), 1)
    user.settle()
    user.click(panel, "Add as ROI")
    assert painted in user.viewer.layers

    panel.deleteLater()
    QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
    assert user.viewer.open(tmp_path / "a.geojson", plugin="napari-histolens")


def test_cells_and_starred_classes_of_a_compressed_export_start_unticked(user, panels, tmp_path):
    panel, _, editor = panels
    text = qupath(
        feature("Polygon", [box(0, 0, 200, 200)], classification="Region*"),
        feature("Polygon", [box(20, 20, 120, 120)], name="Tumor"),
        feature("Polygon", [box(150, 150, 160, 160)], classification="Tumor", objectType="cell"),
    )
    (tmp_path / "a.geojson.gz").write_bytes(gzip.compress(text.encode()))
    import_file(user, panel, tmp_path / "a.geojson.gz")
    assert (panel.classes.count(), panel.classes.chosen()) == (3, ["Tumor"])
    user.click(panel, "Add as ROI")
    assert editor.annotation.to_mask().sum() == 100**2
    (layer,) = user.viewer.open(tmp_path / "a.geojson.gz", plugin="napari-histolens")
    assert layer.data.max() == 3


def test_files_that_give_nothing_say_why_and_change_nothing(user, panels, tmp_path):
    panel, _, editor = panels
    import_file(user, panel, tmp_path / "a.geojson", QUPATH[:50])
    assert "cut short" in panel.status.text()
    import_file(user, panel, tmp_path / "a.geojson", qupath(feature("Point", [1, 2])))
    assert "no regions" in panel.status.text()
    hl.write_annotations(tmp_path / "turned.png", MASK.T)
    import_file(user, panel, tmp_path / "turned.png")
    assert "turned.png has 300 × 400" in panel.status.text()
    import_file(
        user,
        panel,
        tmp_path / "a.json",
        qupath(feature("Polygon", [[[900, 9], [990, 9], [990, 99]]])),
    )
    user.click(panel, "Add as ROI")
    assert "no part of this image" in panel.status.text()
    assert len(editor.annotation) == 0

    user.open(he_phantom((64, 64)).image)
    assert not panel.add_button.isVisible()


def test_exports_hold_the_rois_and_never_replace_the_image(user, panels, tmp_path):
    panel, _, editor = panels
    image = tmp_path / "field.png"
    hl.write_image(image, user.session.slide)
    original = image.read_bytes()
    user.open(image)
    editor.mark(hl.Window.whole(SHAPE), MASK, State.ROI)
    for name in ("rois.geojson", "rois.png", "rois.tif"):
        user.choose_in_dialog(tmp_path / name)
        user.click(panel, "Export ROIs…")
        assert panel.status.text() == f"Saved 2 ROIs to {name}."
        assert (hl.read_annotations(tmp_path / name).to_mask(SHAPE) == MASK).all()
    user.choose_in_dialog(image)
    user.click(panel, "Export ROIs…")
    assert "is the image itself" in panel.status.text()
    assert image.read_bytes() == original


def test_a_row_leads_to_its_roi_in_any_order_and_the_table_exports(user, panels, tmp_path):
    from qtpy.QtCore import Qt

    _, panel, editor = panels
    editor.mark(hl.Window.whole(SHAPE), MASK, State.ROI)
    user.click(panel, "Measure ROIs")
    panel.table.sortByColumn(1, Qt.SortOrder.DescendingOrder)
    model = panel.table.model()
    assert [model.index(row, 1).data() for row in (0, 1)] == ["1,200", "100"]
    click_cell(user, panel.table, 0)
    assert user.viewer.scene.camera.center[-2:] == pytest.approx((229.5 / 2, 339.5 / 2))

    user.choose_in_dialog(tmp_path / "table.csv")
    user.click(panel, "Export CSV…")
    with (tmp_path / "table.csv").open(encoding="utf-8-sig", newline="") as file:
        first, _ = csv.DictReader(file)
    stains = user.session.stains.model
    eosin = stains.separate(user.session.slide)[10:30, 10:30, 1].mean()
    assert float(first[f"{stains.names[1]} mean (OD)"]) == pytest.approx(eosin, abs=1e-4)
    assert 0 <= float(first["Mean saliency (0–1)"]) <= 1


def test_the_table_follows_edits_and_a_stale_one_cannot_be_exported(user, panels, qtbot):
    _, panel, editor = panels
    user.click(panel, "Measure ROIs")
    assert "no ROIs yet" in panel.status.text()
    panel.hide()
    editor.mark(hl.Window.whole(SHAPE), MASK, State.ROI)
    assert "out of date" in panel.status.text()
    panel.show()
    qtbot.waitUntil(panel.export_button.isEnabled, timeout=30_000)
    user.drag_slider(panel.threshold, 1, wait=False)
    assert not panel.export_button.isEnabled()
    qtbot.waitUntil(panel.export_button.isEnabled, timeout=30_000)
    assert "above 2 OD" in panel.measurements.columns[4]

    user.open(he_phantom((64, 64)).image)
    assert not (panel.table.isVisible() or panel.export_button.isEnabled())
