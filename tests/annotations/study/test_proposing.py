"""Detecting on all images of a project, and the order of its list."""

import numpy as np
import pytest

import histolens as hl
from histolens.annotations import State, detect_on_all
from histolens.annotations.labels.proposal import ProposedPart
from histolens.annotations.pen_rois import PEN
from histolens.annotations.project.entries import Entry, ProposalRecord, Status
from histolens.annotations.study.basis import Basis, basis_of
from histolens.annotations.study.listing import Listing
from tests.annotations.study.studies import (
    STROMA,
    TUMOR,
    block,
    opened,
    paint,
    phantom,
    study,
    trained,
)


def bases(project):
    return [basis_of(entry, project.annotation(entry)) for entry in project.entries]


def test_proposals_are_stored_and_hand_labels_stay(tmp_path):
    project = study(tmp_path, {}, {}, {})
    paint(project, 0, block(TUMOR), finish=True)
    paint(project, 1, block(STROMA))
    finished = project.labels_hash(project.entries[0])
    assert bases(project) == [Basis.FINISHED, Basis.STROKES_ONLY, Basis.NOT_DETECTED]

    assert detect_on_all(project, trained()) == ["Stored proposals for 2 images."]
    project = hl.Project.open(project.folder)
    assert bases(project) == [Basis.FINISHED, Basis.CORRECTED, Basis.PROPOSED]
    assert project.labels_hash(project.entries[0]) == finished
    begun, new = (project.annotation(entry) for entry in project.entries[1:])
    assert np.array_equal(begun.states() == State.ROI, block(1) > 0)
    assert (begun.class_map()[block(1) > 0] == STROMA).all()
    assert np.array_equal(new.class_map(), trained().detect(phantom(2).image).labels)
    assert project.entries[2].status == Status.NEW
    assert len(project.examples()) == 2
    assert project.entries[2].uncertainty == pytest.approx(
        hl.rois.mean_uncertainty(trained(), phantom(2).image), abs=0.01
    )


def test_a_cancelled_run_is_taken_up_again_and_a_missing_image_fails_alone(tmp_path):
    project, stored = study(tmp_path, {}, {}, {}), []

    def stop(*_):
        if stored:
            raise hl.Cancelled

    with pytest.raises(hl.Cancelled):
        detect_on_all(project, trained(), stop, stored.append)
    (tmp_path / "fields" / "1.png").unlink()
    done, failure = detect_on_all(project, trained())
    assert done == "Stored proposals for 1 image."
    assert failure.startswith("1.png is missing")


def test_strokes_made_during_the_run_win_and_raise_no_alarm(tmp_path):
    project = study(tmp_path, {})
    document = opened(hl.Project.open(project.folder), 0)
    labels = document.annotation

    def stroke(fraction, _):
        if fraction > 0:
            labels.mark(labels.window, block(1), State.NOT_ROI)
            document.sync()

    detect_on_all(project, trained(), stroke)
    unsaved = block(1, slice(100, 120)) > 0
    labels.mark(labels.window, unsaved, State.ROI, TUMOR)
    assert document.sync() == []
    expected = trained().detect(phantom(0).image).labels * (block(1) == 0)
    expected[unsaved] = TUMOR
    assert np.array_equal(labels.class_map(), expected)
    assert np.array_equal(project.annotation(project.entries[0]).class_map(), expected)


def test_rois_from_pen_stay(tmp_path):
    project = study(tmp_path, {})
    detect_on_all(project, trained())
    document = opened(project, 0)
    document.annotation.propose(ProposedPart(document.annotation.window, block(1)), PEN)
    document.sync()
    other = trained().with_settings(trained().settings.changed(threshold=0.3))
    assert detect_on_all(project, other) == ["Every unfinished image already has its proposal."]
    tumor, stroma = hl.measure_project(project).images
    assert (tumor["detector"], tumor["area_px"] + tumor["outside_tissue_px"]) == (PEN, 2400)
    assert stroma["area_px"] is None


def test_the_builtin_detector_does_not_guess_one_of_several_classes(tmp_path):
    with pytest.raises(hl.HistoLensError, match="Train a detector first"):
        detect_on_all(study(tmp_path, {}))


def entry(number, group, status, doubt):
    key = f"{number:032x}"
    record = doubt and ProposalRecord(detector="", classes=(), uncertainty=doubt, is_empty=False)
    details = {"group": group, "status": status, "proposal": record}
    return Entry(id=key, fingerprint=key, name=str(number), shape=(9, 9), **details)


def test_listing():
    entries = [
        entry(0, "P10", Status.FINISHED, 0.2),
        entry(1, None, Status.NEW, None),
        entry(2, "P2", Status.IN_PROGRESS, 0.5),
        entry(3, "P10", Status.NEW, 0.1),
    ]

    def names(**choices):
        return "".join(each.name for each in Listing(**choices).of(entries))

    assert names() == "0123"
    assert names(order="By patient") == "2031"
    assert names(order="By status") == "1320"
    assert names(order="By uncertainty") == "2031"
    assert names(patient="P10") == "03"
    assert names(min_uncertainty=0.2) == "02"
    new = Listing(statuses=frozenset({Status.NEW}))
    steps = [new.neighbour(entries, entries[2].id, step) for step in (-1, 1)]
    assert steps == [entries[1], entries[3]]
    assert new.neighbour(entries, entries[3].id, 1) is None
