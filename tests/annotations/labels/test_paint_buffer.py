"""Strokes and their undo steps, without a window."""

import numpy as np
import pytest

from histolens.annotations import Annotation, State
from histolens.annotations.labels.history import Gesture
from histolens.annotations.labels.layer_values import wet_value
from histolens.annotations.labels.paint_buffer import PaintBuffer
from histolens.annotations.labels.proposal import ProposedPart
from histolens.slides import Window


@pytest.fixture
def labels():
    return Annotation((1, 6))


@pytest.fixture
def buffer(labels):
    return PaintBuffer(labels, labels.window)


def paint(buffer, column, label=1, is_final=True):
    buffer.data[0, column] = wet_value(label)
    return buffer.commit(is_final=is_final)


def propose(labels, column, gesture, found=True):
    tile = ProposedPart(window=Window(0, column, 1, column + 1), labels=np.full((1, 1), found))
    return labels.propose(tile, gesture=gesture)


def steps(labels):
    """The states now and after each undo, as digits."""
    seen = [labels.states()[0]]
    while labels.history.last_step:
        labels.undo()
        seen.append(labels.states()[0])
    return ["".join(map(str, states)) for states in seen]


def test_a_stroke_saved_in_parts_is_one_step_and_the_next_is_another(labels, buffer):
    assert paint(buffer, 0, is_final=False) and paint(buffer, 1, 2, is_final=False)
    assert buffer.commit() and not buffer.commit()
    paint(buffer, 2)
    assert steps(labels) == ["121000", "120000", "000000"]


def test_a_stroke_does_not_join_a_click_that_lands_in_the_middle_of_it(labels, buffer):
    paint(buffer, 0, is_final=False)
    labels.mark(Window(0, 5, 1, 6), np.ones((1, 1), bool), State.NOT_ROI)
    paint(buffer, 1)
    assert steps(labels) == ["110002", "100002", "100000", "000000"]


def test_the_tiles_of_a_detection_are_one_step_even_if_the_first_is_empty(labels):
    first, second = Gesture(), Gesture()
    propose(labels, 0, first)
    assert not propose(labels, 1, second, found=False)
    propose(labels, 2, second)
    propose(labels, 3, second)
    assert steps(labels) == ["303300", "300000", "000000"]


def test_a_stroke_or_an_undo_ends_a_run_of_slider_moves(labels, buffer):
    sliders = Gesture()
    propose(labels, 0, sliders)
    paint(buffer, 5)
    propose(labels, 1, sliders)
    labels.undo()
    labels.undo()
    propose(labels, 2, sliders)
    assert not labels.history.can_redo
    assert steps(labels) == ["303000", "300000", "000000"]


def test_erasing_an_unmarked_cell_keeps_detection_out(labels, buffer):
    assert paint(buffer, 0, label=0)
    assert not propose(labels, 0, None)
    buffer.redraw()
    assert labels.states()[0, 0] == State.ERASED and buffer.data[0, 0] == 0


def test_a_proposal_is_drawn_around_paint_that_is_not_yet_committed(labels, buffer):
    buffer.data[0, 0] = wet_value(2)
    for column in 0, 1:
        propose(labels, column, None)
    buffer.redraw()
    buffer.commit()
    buffer.redraw()
    assert buffer.data[0].tolist() == labels.states()[0].tolist() == [2, 3, 0, 0, 0, 0]
