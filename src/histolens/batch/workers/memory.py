"""How much memory work on an image needs, judged from its header."""

import math
from pathlib import Path

from histolens.common.errors import HistoLensError
from histolens.slides import image_shape
from histolens.slides.slide import MAX_FIELD_PIXELS

LARGE_GB = 0.5
"""Work that needs more is worth spreading over all cores by itself."""

_BYTES_PER_PIXEL = 18
_OVERHEAD_GB = 0.04


def gigabytes(path: Path) -> float:
    """An upper estimate for any task. Infinite for a slide, which streams on all cores alone."""
    try:
        pixels = math.prod(image_shape(path))
    except HistoLensError:
        pixels = 0  # It will fail at once, and be reported then.
    return math.inf if pixels > MAX_FIELD_PIXELS else _OVERHEAD_GB + pixels * _BYTES_PER_PIXEL / 1e9
