"""Which area a slider move or a stroke updates, without a window."""

import numpy as np

from histolens import Detector, Window, open_image
from histolens.plugin.detection.detect.detected_area import DetectedArea, DetectedAreas

GREY = np.full(3, 200, np.uint8)
SLIDE = open_image([np.broadcast_to(GREY, (32_768 >> i, 32_768 >> i, 3)) for i in range(7)])
VIEW = Window(1000, 1000, 1400, 1400)


def test_strokes_teach_around_the_view_and_not_on_the_overview():
    areas, detector = DetectedAreas(), Detector.builtin()
    assert areas.for_strokes(SLIDE, SLIDE.window(), detector) is None
    area = areas.for_strokes(SLIDE, VIEW, detector)
    assert area.window == Window(900, 900, 1500, 1500)
    assert areas.for_strokes(SLIDE, VIEW.padded(50), detector) is area


def test_a_slider_does_not_restart_a_cancelled_detection():
    detector = Detector.builtin()
    areas = DetectedAreas(DetectedArea(SLIDE, SLIDE.window(), detector))
    assert areas.for_sliders(SLIDE, VIEW, detector, is_detecting=True) is areas.asked
    assert areas.for_sliders(SLIDE, SLIDE.window(), detector, is_detecting=False) is None
    assert areas.for_sliders(SLIDE, VIEW, detector, is_detecting=False).window == VIEW.padded(100)
