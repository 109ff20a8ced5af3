"""Dice and kappa against scikit-learn, and readers that come as files."""

import csv

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import cohen_kappa_score, f1_score

import histolens as hl
from histolens.annotations import Annotation, add_reader, compare_readers, import_reading
from histolens.annotations.readers.concordance import Concordance
from tests.annotations.readers.readings import LABELS_A, LABELS_B, on_disk, two_readers
from tests.annotations.study.studies import SHAPE, block, paint, phantom, study, tissue_of, trained

NAMES = ("Tumor", "Stroma", "Fat")


def assert_as_library(found, first, second, classes):
    first, second = np.ravel(first), np.ravel(second)
    assert found.kappa() == pytest.approx(cohen_kappa_score(first, second))
    assert found.differing == pytest.approx(np.mean(first != second))
    for number in range(1, classes + 1):
        own, other = first == number, second == number
        assert found.dice(number) == pytest.approx(f1_score(own, other))
        assert found.kappa(number) == pytest.approx(cohen_kappa_score(own, other))


@settings(max_examples=15, derandomize=True, deadline=None)
@given(st.integers(0, 2**32 - 1), st.floats(0, 1))
def test_dice_and_kappa_are_those_of_scikit_learn(seed, copied):
    random, shape = np.random.default_rng(seed), (12, 530)
    first, noise = random.choice(4, (2, *shape), p=[0.6, 0.25, 0.1, 0.05])
    second, ignored = np.where(random.random(shape) < copied, first, noise), noise == 3
    found = Concordance.of(
        Annotation.from_mask(first, names=NAMES),
        Annotation.from_mask(second, np.roll(ignored, 1), names=NAMES),
    )
    both = ~np.roll(ignored, 1)
    assert_as_library(found, first[both], second[both], 3)


def test_a_class_that_neither_marked_has_no_figures():
    blank = Annotation.from_mask(np.zeros((8, 8), bool))
    found = Concordance.of(blank, blank)
    assert found.differing == 0 and np.isnan([found.dice(1), found.kappa(1), found.kappa()]).all()


def test_the_worst_image_is_first_and_images_are_pooled_by_pixels(tmp_path):
    reader_a, reader_b = two_readers(tmp_path, images=3)
    paint(reader_b, 1, block(2), finish=True)
    compared = compare_readers(reader_a, "Reader A", "Reader B")
    assert [each.entry.name for each in compared.images] == ["1.png", "0.png"]
    tissue = np.array([tissue_of(reader_a, 0), tissue_of(reader_a, 1)])
    first, second = np.array([LABELS_A, LABELS_A]), np.array([LABELS_B, block(2)])
    assert compared.images[1].disputed_px == np.count_nonzero((LABELS_A != LABELS_B)[tissue[0]])
    assert_as_library(compared.pooled, first[tissue], second[tissue], 2)
    compared.write_csv(path := tmp_path / "agreement.csv")
    row = list(csv.DictReader(path.open(encoding="utf-8-sig")))[-2]
    assert (row["image"], row["class"]) == ("0.png", "Tumor")
    assert float(row["dice"]) == pytest.approx(
        f1_score(LABELS_A[tissue[0]] == 1, LABELS_B[tissue[0]] == 1), 1e-4
    )
    with pytest.raises(hl.HistoLensError, match="The readers are: Reader A"):
        compare_readers(reader_a, "Reader A", "Reader C")


def test_glass_does_not_raise_the_agreement(tmp_path):
    image = np.full((192, 1024, 3), 243, np.uint8)
    image[:, :256] = phantom(0).image
    hl.write_image(tmp_path / "a.png", image)
    first, second = np.zeros((2, 192, 1024), bool)
    first[:96, :256], second[:, :128] = True, True
    first[:, 600:] = second[:, 600:] = True
    hl.write_annotations(tmp_path / "a_mask.png", first)
    (tmp_path / "B").mkdir()
    project = hl.Project.create(tmp_path / "study")
    project.import_masks(tmp_path)
    hl.write_annotations(tmp_path / "B" / "a.png", second)
    import_reading(add_reader(project, "B", first_reader="A"), tmp_path / "B")
    project.edit_classes(lambda classes: classes.renamed(1, "All classes"))
    assert cohen_kappa_score(first.ravel(), second.ravel()) > 0.7
    for _ in "mapped", "cached":
        compared = compare_readers(project, "A", "B")
        assert compared.pooled.kappa() <= 0 and compared.pooled.dice(1) == pytest.approx(0.5)
        (tmp_path / "a.png").unlink(missing_ok=True)
    assert [row["class"] for row in compared.rows[:2]] == ["All classes (total)", "All classes"]


def test_the_detector_reads_without_anyones_strokes(tmp_path):
    reader_a, _ = two_readers(tmp_path)
    with pytest.raises(hl.HistoLensError, match="Train a detector"):
        compare_readers(reader_a, "Reader B", "Detector")
    reader_a.set_detector(trained())
    for _ in "fresh", "cached":
        (image,) = compare_readers(reader_a, "Reader B", "Detector").images
        tissue, found = tissue_of(reader_a, 0), trained().detect(phantom(0).image).labels
        assert_as_library(image.concordance, LABELS_B[tissue], found[tissue], 2)


def test_a_folder_of_files_becomes_one_readers_labels(tmp_path):
    reader_a = study(tmp_path, {}, {}, {}, {})
    paint(reader_a, 0, LABELS_A, finish=True)
    (folder := tmp_path / "from Reader B").mkdir()
    for name, labels in {
        "0.geojson": LABELS_B,
        "1_mask.png": LABELS_B,
        "2.png.xml": np.zeros(SHAPE, np.uint8),
        "3.png": LABELS_B[:100],
        "9.png": LABELS_B,
    }.items():
        hl.write_annotations(folder / name, labels, classes=NAMES[:2])
    reader_b = add_reader(reader_a, "Reader B", first_reader="Reader A")
    notes = import_reading(reader_b, folder)
    assert notes[0] == "Imported the labels of 3 images as those of Reader B."
    assert "9.png" in notes[1] and "3.png" in notes[2]
    for number, labels in enumerate([LABELS_B, LABELS_B, 0]):
        assert (on_disk(reader_b, number).class_map() == labels).all() and on_disk(
            reader_b, number
        ).is_finished
    assert (on_disk(reader_a).class_map() == LABELS_A).all() and on_disk(reader_a, 1) is None
    assert "already has labels" in import_reading(reader_b, folder)[-1]


def test_plain_masks_need_no_names_in_a_project_with_one_class(tmp_path):
    reader_a = study(tmp_path, {})
    (folder := tmp_path / "masks").mkdir()
    hl.write_annotations(folder / "0.png", LABELS_B)
    reader_b = add_reader(reader_a, "Reader B", first_reader="Reader A")
    with pytest.raises(hl.HistoLensError, match="do not say which class"):
        import_reading(reader_b, folder)
    reader_a.edit_classes(lambda classes: classes.deleted(2))
    import_reading(reader_b, folder)
    assert np.array_equal(on_disk(reader_b).class_map(), LABELS_B > 0)
