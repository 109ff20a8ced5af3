"""A later napari may no longer let us reach what draws a layer."""

import numpy as np
import pytest

from histolens.annotations import State
from histolens.plugin.desk import swipe
from histolens.plugin.desk.reading_desk import desk_of
from histolens.plugin.detection.detection_widget import DetectionWidget
from histolens.plugin.display.visuals import node_of
from histolens.plugin.labels import labels_display
from histolens.plugin.labels.editor import LabelsEditor

pytestmark = pytest.mark.window


def test_without_them_labels_are_a_tint_and_compare_says_why_not(user, session, monkeypatch):
    for module in (swipe, labels_display):
        monkeypatch.setattr(module, "node_of", lambda _, layer: node_of(elsewhere, layer))
    widget = elsewhere = user.dock(DetectionWidget)
    user.open(np.full((200, 260, 3), 255, np.uint8))
    user.click(widget, "Not ROI")
    user.stroke((100, 130))
    user.click(widget, "Move")
    assert LabelsEditor.of(session).annotation.provenance(100, 130)[0] == State.NOT_ROI

    picture = user.viewer.screenshot(canvas_only=True, flash=False)
    painted, bare = (
        picture[round(at.y()), round(at.x()), :3]
        for at in (user.on_canvas(100, 130), user.on_canvas(100, 60))
    )
    assert tuple(bare) == (255, 255, 255)
    assert painted == pytest.approx(255 + (np.array([0x1A, 0x3C, 0xFF]) - 255) * 0x50 / 255, abs=3)
    compare = desk_of(session).compare_button
    assert not compare.isEnabled() and "cannot be split" in compare.toolTip()
