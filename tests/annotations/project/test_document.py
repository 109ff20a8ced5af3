"""Saving as ground truth and reopening, without a window."""

import numpy as np
import pytest

from histolens.annotations import Project, State
from histolens.annotations.labels.proposal import ProposedPart
from histolens.annotations.project.document import Document
from histolens.slides import Window, open_image


def all_proposed(slide, folder, downsample=1):
    document = Document(slide, Project.create(folder), downsample)
    grid = document.annotation.window
    document.annotation.propose(ProposedPart(window=grid, labels=np.ones(grid.shape, bool)))
    return document


def saved(document, *pixels):
    document.sync()
    assert document.is_saved
    labels = document.project.annotation(document.entry)
    return [labels.provenance(pixel, pixel)[0] for pixel in pixels]


@pytest.mark.parametrize("side", [50, 1600], ids=["at once", "deferred"])
def test_a_field_is_accepted_and_reopened_whole(tmp_path, side):
    document = all_proposed(open_image(np.full((side, side, 3), 200, np.uint8)), tmp_path)
    assert not document.reopen(Window(0, 0, 9, 9))
    document.save_as_ground_truth()
    assert saved(document, 0, side - 1) == [State.ACCEPTED] * 2 and document.is_settled
    assert document.reopen(Window(0, 0, 0, 0))
    assert saved(document, 0, side - 1) == [State.PROPOSED] * 2 and not document.is_settled


def test_a_slide_is_accepted_where_reviewed_and_reopened_where_seen(tmp_path):
    grey = np.full(3, 200, np.uint8)
    slide = open_image([np.broadcast_to(grey, (32_768 >> i, 32_768 >> i, 3)) for i in range(7)])
    document = all_proposed(slide, tmp_path, downsample=64)
    for start in 0, 6400:
        document.annotation.review(Window(start, start, start + 640, start + 640))
    document.save_as_ground_truth()
    assert saved(document, 0, 3000, 6400) == [State.ACCEPTED, State.PROPOSED, State.ACCEPTED]
    assert not document.is_settled and not document.reopen(Window(3000, 3000, 3100, 3100))
    assert document.reopen(Window(0, 0, 100, 100))
    assert saved(document, 0, 6400) == [State.PROPOSED, State.ACCEPTED]
