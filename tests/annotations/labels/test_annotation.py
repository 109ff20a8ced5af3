"""Annotation, against plain arrays and scikit-image."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from skimage.measure import label

from histolens.annotations import Annotation, State
from histolens.annotations.labels.label_files import SavedLabels, encode
from histolens.annotations.labels.proposal import ProposedPart
from histolens.common.errors import HistoLensError
from histolens.slides import Window


def decode(content, name):
    return SavedLabels(content, name).annotation


def blobs(shape, seed, side=37):
    coarse = np.random.default_rng(seed).random((shape[0] // side + 1, shape[1] // side + 1)) > 0.6
    return coarse.repeat(side, 0).repeat(side, 1)[: shape[0], : shape[1]]


def fill(annotation, window, state, **options):
    return annotation.mark(window, np.ones(window.shape, bool), state, **options)


def found(window, mask=None):
    return ProposedPart(window=window, labels=np.ones(window.shape, bool) if mask is None else mask)


@given(st.integers(1, 1100), st.integers(1, 1100), st.integers(0, 99), st.sampled_from([3, 64]))
def test_a_mask_survives_tiling_and_the_file(rows, columns, seed, side):
    mask = blobs((rows, columns), seed, side)
    annotation = decode(encode(Annotation.from_mask(mask)), "labels.json")
    assert np.array_equal(annotation.to_mask(), mask)
    assert len(annotation) == label(mask, connectivity=2).max()
    assert annotation.is_finished
    assert sum(annotation.roi(w).sum() for w in annotation.roi_windows()) == mask.sum()


@pytest.mark.parametrize("factor", [1, 2, 3, 8, 16])
def test_a_coarse_stroke_lands_on_the_cells_under_it(factor):
    annotation = Annotation((4801, 3001), downsample=2.5)
    window = Window(20, 11, 150, 60, 2.5 * factor).clipped(annotation.window)
    mask = blobs(window.shape, 1, 5)
    annotation.mark(window, mask, State.ROI)
    expected = np.zeros((3000, 3000), bool)
    expected[tuple(slice(s.start * factor, s.stop * factor) for s in window.slices)] = np.kron(
        mask, np.ones((factor, factor), bool)
    )
    assert np.array_equal(annotation.roi(), expected[:1921, :1201])
    assert np.array_equal(annotation.roi(window), mask)


def test_the_last_overview_cell_shows_the_edge_of_the_slide():
    annotation = Annotation((1025, 1030))
    fill(annotation, annotation.window, State.ROI)
    assert annotation.roi(annotation.window.at(16)).all()


def test_a_slide_mask_is_stretched_to_any_shape():
    annotation = Annotation((800, 1200), downsample=4)
    fill(annotation, Window(100, 200, 300, 600), State.ROI)
    expected = np.zeros((800, 1200), bool)
    expected[100:300, 200:600] = True
    assert np.array_equal(annotation.to_mask((800, 1200)), expected)
    assert np.array_equal(annotation.to_mask((40, 60)), expected[::20, ::20])
    with pytest.raises(HistoLensError, match="too large"):
        annotation.to_mask((100_000, 100_000))


def test_only_strokes_train_until_the_image_is_finished():
    annotation = Annotation((1, 6))
    for column, state in enumerate([State.ROI, State.NOT_ROI, State.ERASED, State.IGNORED]):
        fill(annotation, Window(0, column, 1, column + 1), state)
    annotation.propose(found(Window(0, 0, 1, 5)))

    def taught():
        truth = annotation.truth(None)
        return np.where(truth.known, truth.roi, -1)[0].tolist()

    assert taught() == [1, 0, -1, -1, -1, -1]
    annotation.finish(annotation.window)
    assert taught() == [1, 0, 0, -1, 1, 0]
    assert not annotation.propose(found(annotation.window))
    annotation.reopen()
    assert taught() == [1, 0, -1, -1, -1, -1]
    assert annotation.states()[0, 4] == State.PROPOSED


def test_on_a_slide_only_reviewed_areas_are_accepted():
    annotation = Annotation((100_000, 100_000), downsample=8)
    annotation.propose(found(Window(0, 0, 100, 100, 80)), "first")
    annotation.propose(found(Window(0, 0, 10, 10, 80)), "second")
    annotation.review(Window(0, 0, 1600, 1600))
    assert not annotation.truth(None, Window(0, 0, 400, 400, 8)).known.any()
    annotation.annotator = "Ada"
    annotation.finish()
    assert annotation.truth(None, Window(0, 0, 400, 400, 8)).known.sum() == 200 * 200
    reread = decode(encode(annotation), "labels.json")
    seen = [reread.provenance(pixel, pixel) for pixel in (0, 1599, 1600, 8000)]
    assert [(state, s.source, s.annotator, s.time is not None) for state, s in seen] == [
        (State.ACCEPTED, "second", "Ada", True),
        (State.ACCEPTED, "first", "Ada", True),
        (State.PROPOSED, "first", "", False),
        (State.UNMARKED, "", "", False),
    ]


def test_a_live_update_is_undone_with_its_stroke_and_keeps_redo():
    annotation = Annotation((10, 10))
    fill(annotation, Window(0, 0, 2, 2), State.ROI)
    annotation.propose(found(annotation.window), amend=True)
    both = annotation.states()
    annotation.undo()
    assert not annotation.states().any()
    annotation.redo()
    assert np.array_equal(annotation.states(), both)
    fill(annotation, Window(5, 5, 6, 6), State.NOT_ROI)
    annotation.undo()
    annotation.propose(found(annotation.window, np.zeros((10, 10), bool)), amend=True)
    annotation.redo()
    assert annotation.states()[5, 5] == State.NOT_ROI


def test_labels_on_another_grid_are_merged_in_place():
    coarse, fine = Annotation((4000, 4000), 8), Annotation((4000, 4000), 4)
    fill(coarse, Window(800, 800, 3200, 1600), State.ROI)
    fill(fine, Window(0, 0, 4, 4), State.NOT_ROI)
    fine.merge(coarse)
    assert np.array_equal(fine.to_mask((500, 500)), coarse.to_mask())
    assert fine.provenance(0, 0)[0] == State.NOT_ROI
    untouched = Annotation((4000, 4000), 4)
    untouched.merge(coarse)
    assert untouched.downsample == 8
    with pytest.raises(HistoLensError, match="4000 × 4000"):
        Annotation((10, 10)).merge(coarse)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda d: d.update(format_version=99), "newer HistoLens"),
        (lambda d: d["tiles"][0].update(states="AAAA"), "damaged"),
        (lambda d: d["tiles"][0].update(states=""), "damaged"),
        (lambda d: d["tiles"][0].update(states=d["tiles"][0]["stamps"]), "damaged"),
        (lambda d: d["tiles"][0].update(stamps=d["tiles"][0]["states"]), "damaged"),
        (lambda d: d["tiles"][0].update(row=9), "outside the image"),
        (lambda d: d.update(stamps=[{}], reviewed=[]), "unknown value"),
        (lambda d: d.update(image_shape=[10**9, 10**9]), "limit"),
    ],
)
def test_a_damaged_file_is_refused_by_name(damage, message):
    document = json.loads(encode(Annotation.from_mask(blobs((99, 99), 0, 9))))
    # Version 1 has no checksum, so each of the other checks is reached.
    del document["checksum"], document["lineage"]
    document["format_version"] = 1
    damage(document)
    with pytest.raises(HistoLensError, match=f"labels.json.*{message}"):
        decode(json.dumps(document).encode(), "labels.json")


def test_the_file_reads_as_documented():
    import base64

    import imagecodecs

    mask = blobs((600, 700), 3)
    document = json.loads(encode(Annotation.from_mask(mask)))
    states = np.zeros((1024, 1024), np.uint8)
    for tile in document["tiles"]:
        raw = imagecodecs.zstd_decode(base64.urlsafe_b64decode(tile["states"]))
        top, left = 512 * tile["row"], 512 * tile["column"]
        states[top : top + 512, left : left + 512] = np.frombuffer(raw, np.uint8).reshape(512, 512)
    assert np.array_equal(states[:600, :700], mask)
