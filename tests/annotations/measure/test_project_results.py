"""The tables of a study, against counts of the masks that were painted."""

import numpy as np
import pytest

import histolens as hl
from histolens.annotations import Annotation, Project, State, detect_on_all, measure_rois
from histolens.annotations.labels.proposal import ProposedPart
from histolens.annotations.measure.class_areas import measure_classes
from histolens.annotations.project.entries import Entry
from histolens.annotations.study.basis import Basis, basis_of
from histolens.slides import Window
from tests.annotations.study.studies import (
    SHAPE,
    STROMA,
    TUMOR,
    block,
    opened,
    paint,
    phantom,
    study,
    tissue_of,
    trained,
    two_classes,
)


def finished_pair(tmp_path, first, second):
    project = study(tmp_path, {"group": "P"} | first, {"group": "P"} | second)
    masks = [block(TUMOR), two_classes(1)]
    for number, mask in enumerate(masks):
        paint(project, number, mask, finish=True)
    tissues = [tissue_of(project, number) for number in (0, 1)]
    areas = [((mask == TUMOR) & tissue).sum() for mask, tissue in zip(masks, tissues, strict=True)]
    return project, np.array(areas), np.array([tissue.sum() for tissue in tissues])


@pytest.mark.parametrize("sizes", [(0.5, 0.5), (0.25, 1.0)])
def test_a_patient_is_pooled_by_area(tmp_path, sizes):
    project, areas, tissues = finished_pair(tmp_path, *({"pixel_size_um": s} for s in sizes))
    results, mm2 = hl.measure_project(project), (np.array(sizes) / 1000) ** 2
    assert [row["area_px"] for row in results.images[::2]] == areas.tolist()
    assert [row["tissue_px"] for row in results.images[::2]] == tissues.tolist()
    assert results.images[1]["area_px"] == 0
    row = results.patients[0]
    assert row["area_mm2"] == pytest.approx(areas @ mm2)
    assert row["tissue_mm2"] == pytest.approx(tissues @ mm2)
    assert row["percent_of_tissue"] == pytest.approx(100 * (areas @ mm2) / (tissues @ mm2))
    assert row["area_px"] == (areas.sum() if sizes[0] == sizes[1] else None)
    means = [each["eosin_mean_od"] for each in results.images[::2]]
    assert row["eosin_mean_od"] == pytest.approx(np.average(means, weights=areas * mm2))


@pytest.mark.parametrize(
    "details", [({"pixel_size_um": 0.5}, {}), ({"magnification": 10}, {"magnification": 40})]
)
def test_pixels_that_may_differ_in_size_are_not_added(tmp_path, details):
    results = hl.measure_project(finished_pair(tmp_path, *details)[0])
    figures = ("area_px", "tissue_px", "area_mm2", "tissue_mm2", "percent_of_tissue")
    assert [results.patients[0][name] for name in figures] == [None] * 5
    assert results.images[2]["percent_of_tissue"] > 0
    assert "pixel size" in results.notes[-1]


def test_unknown_sizes_are_pooled_by_pixels(tmp_path):
    project, areas, tissues = finished_pair(tmp_path, {}, {})
    row = hl.measure_project(project).patients[0]
    assert row["percent_of_tissue"] == pytest.approx(100 * areas.sum() / tissues.sum())
    assert (row["area_px"], row["area_mm2"]) == (areas.sum(), None)


def test_labels_on_glass_do_not_count(tmp_path):
    image = phantom(0).image.copy()
    image[:, 150:] = 244
    hl.write_image(tmp_path / "half.png", image)
    project = Project.create(tmp_path / "study")
    project.add([tmp_path / "half.png"])
    paint(project, 0, np.ones(SHAPE, np.uint8), finish=True)
    (row,), tissue = hl.measure_project(project).images, hl.map_tissue(image).tissue
    assert row["percent_of_tissue"] == 100
    assert row["outside_tissue_px"] == (~tissue).sum() > 0.3 * tissue.size
    amounts = hl.fit_stains(image).separate(image)
    assert row["hematoxylin_mean_od"] == pytest.approx(amounts[tissue, 0].mean(), rel=1e-4)


def test_a_class_that_was_not_looked_for_is_empty(tmp_path):
    project = study(tmp_path, *[{"group": "P"}] * 3)
    paint(project, 0, block(TUMOR), finish=True)
    detect_on_all(project, trained())
    project.edit_classes(lambda classes: classes.added("Necrosis"))
    paint(project, 2, block(3), finish=True)
    results, tissue = hl.measure_project(project), tissue_of(project, 2)
    area = (tissue & (block(3) > 0)).sum()
    assert [row["area_px"] for row in results.images[2::3]] == [None, None, area]
    assert [row["images"] for row in results.patients] == [3, 3, 1]
    assert results.patients[2]["percent_of_tissue"] == pytest.approx(100 * area / tissue.sum())


def test_strokes_alone_are_not_pooled_but_a_trained_detector_completes_them(tmp_path):
    project = study(tmp_path, *[{"group": "P"}] * 3)
    paint(project, 0, two_classes(0), finish=True)
    paint(project, 1, block(TUMOR))
    results = hl.measure_project(project)
    assert [r["status"] for r in results.images[::2]] == [
        "finished",
        "strokes only",
        "not detected",
    ]
    assert results.images[4]["area_px"] is None
    assert results.patients[0]["area_px"] == results.images[0]["area_px"]

    project.set_detector(trained())
    files = {path: path.read_bytes() for path in project.folder.rglob("*.json")}
    unstored = hl.measure_project(project)
    assert files == {path: path.read_bytes() for path in project.folder.rglob("*.json")}
    assert [row["status"] for row in unstored.images[::2]] == ["finished", "corrected", "proposed"]
    detect_on_all(project)
    assert hl.measure_project(project).images == unstored.images


def test_an_undone_proposal_is_not_an_area_of_nought(tmp_path):
    project = study(tmp_path, {})
    detect_on_all(project, trained())
    document = opened(project, 0)
    document.restore(Annotation(SHAPE))
    document.sync()
    row = hl.measure_project(project).images[0]
    assert (row["status"], row["area_px"]) == ("not detected", None)


def test_only_changed_images_are_opened_again(tmp_path, monkeypatch):
    project, areas, _ = finished_pair(tmp_path, {}, {})
    first, names, open_image = hl.measure_project(project), [], Project.open_image
    paint(project, 0, block(STROMA))
    project.edit_classes(lambda classes: classes.renamed(TUMOR, "Carcinoma"))
    monkeypatch.setattr(
        Project, "open_image", lambda self, e: names.append(e.name) or open_image(self, e)
    )
    rows = hl.measure_project(project).images
    assert names == ["0.png"]
    assert [row["area_px"] for row in rows[:2]] == [0, areas[0]]
    assert rows[2] == first.images[2] | {"class": "Carcinoma"}
    project.edit_classes(lambda classes: classes.merged(STROMA, TUMOR))
    assert hl.measure_project(project).images[1]["percent_of_tissue"] == 100


def test_lost_labels_fail_their_image_alone(tmp_path):
    project, areas, _ = finished_pair(tmp_path, {}, {})
    hl.measure_project(project)
    project.labels_path(project.entries[0].id).write_text("{")
    results = hl.measure_project(project)
    assert results.images[0]["status"] == "failed"
    assert "damaged" in results.notes[0]
    assert (results.patients[0]["area_px"], results.patients[0]["images"]) == (areas[1], 1)


def test_a_slide_counts_only_where_its_labels_speak(monkeypatch):
    monkeypatch.setattr("histolens.slides.slide.MAX_FIELD_PIXELS", 1000)
    monkeypatch.setattr("histolens.annotations.project.entries.MAX_FIELD_PIXELS", 1000)
    slide, labels = hl.open_image(phantom(0, (512, 512)).image), Annotation((512, 512), 4)
    entry = Entry(id="0" * 32, fingerprint="0" * 32, name="slide", shape=slide.shape)
    labels.propose(ProposedPart(Window(0, 0, 32, 64, 4), np.ones((32, 64), bool)))
    assert basis_of(entry, labels) == Basis.NOT_DETECTED
    labels.finish(Window(0, 0, 256, 256))
    assert basis_of(entry, labels) == Basis.REVIEWED_AREAS
    figures = measure_classes(slide, labels, labels.snapshot.finished_windows)
    tissue = hl.map_tissue(slide).tissue
    assert figures.tissue_px == pytest.approx(tissue[:256, :256].sum(), rel=0.01)
    assert figures.classes[1].area_px == pytest.approx(tissue[:128, :256].sum(), rel=0.01)
    amounts = slide.apply(hl.fit_stains(slide).separation(), Window(0, 0, 128, 256))
    mean = amounts[tissue[:128, :256], 1].mean()
    assert figures.classes[1].stain_means["Eosin"] == pytest.approx(mean, rel=0.05)


def test_touching_rois_of_two_classes_are_measured_apart(tmp_path):
    ids = block(TUMOR) + block(STROMA, columns=slice(90, 100))
    labels = Annotation.from_mask(ids, names=["Tumor", "Stroma", "Necrosis"])
    labels.mark(Window(0, 0, 5, 5), np.ones((5, 5), bool), State.NOT_ROI)
    table = measure_rois(phantom(0).image, labels)
    assert table.classes == ("Tumor", "Stroma")
    assert table.values[:, :2].tolist() == [[1, 2400], [2, 400]]
    table.write_csv(tmp_path / "rois.csv")
    lines = (tmp_path / "rois.csv").read_text().splitlines()
    assert [line.split(",")[-1] for line in lines] == ["Class", "Tumor", "Stroma"]
