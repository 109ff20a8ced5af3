"""The zoom, stated as the microscope objective that would show as much."""

import math

from histolens.plugin.display.viewport import to_canvas
from histolens.plugin.session import Session

OBJECTIVES = (2, 10, 20, 40)
_UM_AT_1X = 10.0
"""Scanners call 0.25 µm a pixel 40×, and 0.5 µm 20×."""


def native_magnification(session: Session) -> float | None:
    """That at which a pixel of the image fills one of the screen. None if it is unknown."""
    if (slide := session.slide) is None:
        return None
    return _UM_AT_1X / slide.pixel_size_um if slide.pixel_size_um else slide.magnification


def screen_pixels_per_pixel(session: Session) -> float:
    """How wide a pixel of the current image is on screen."""
    return math.sqrt(abs(to_canvas(session.viewer, session.source).determinant()))


def magnification(session: Session) -> float | None:
    """That of the view. None if it is unknown."""
    native = native_magnification(session)
    return native and native * screen_pixels_per_pixel(session)


def set_magnification(session: Session, objective: float) -> None:
    """Zoom about the middle of the view."""
    if now := magnification(session):
        session.viewer.scene.camera.zoom *= objective / now
