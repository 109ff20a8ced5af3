import io
import logging
from concurrent.futures import ThreadPoolExecutor

import imagecodecs
import numpy as np
import pytest
from PIL import Image

from histolens.slides.readers.jpeg import decode_jpeg

KINDS = [
    {},
    {"subsampling": 0},
    {"subsampling": 1},
    {"progressive": True},
    {"restart_marker_rows": 1},
    {"keep_rgb": True, "subsampling": 0},
]


def encoded(pixels, **options):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "JPEG", **options)
    return file.getvalue()


def damaged(content):
    """Cut short, with and without its end marker, and with a hole."""
    half = len(content) // 2
    return [content[:half], content[:half] + b"\xff\xd9", content[:half] + content[half + 2000 :]]


@pytest.mark.parametrize("options", KINDS, ids=str)
def test_sound_files_give_pillows_pixels_and_damaged_ones_fail(field, options):
    for pixels in (field[:1, :1], field[:333, :1], field[:333, :451]):
        content = encoded(pixels, **options)
        np.testing.assert_array_equal(decode_jpeg(content, "a"), Image.open(io.BytesIO(content)))
    for broken in damaged(content):
        with pytest.raises(ValueError, match="Corrupt JPEG"):
            decode_jpeg(broken, "a", may_be_padded=True)


@pytest.mark.parametrize("sampling", ["411", "440"])
def test_rare_sampling(field, sampling):
    content = imagecodecs.jpeg8_encode(field[:99, :77].copy(), 90, subsampling=sampling)
    np.testing.assert_array_equal(decode_jpeg(content, "a"), Image.open(io.BytesIO(content)))


def test_a_thumbnail_in_the_header_is_not_the_picture(field):
    content = encoded(field[:99, :77, 0], comment=encoded(field[:8, :8]))
    assert decode_jpeg(content, "a").shape == (99, 77, 1)


def test_damage_is_told_to_its_own_thread_even_with_logging_off(field):
    def is_sound(content):
        try:
            return decode_jpeg(content, "a") is not None
        except ValueError:
            return False

    sound = encoded(field)
    logging.disable()
    try:
        with ThreadPoolExecutor(4) as pool:
            assert list(pool.map(is_sound, [sound, damaged(sound)[1]] * 20)) == [True, False] * 20
    finally:
        logging.disable(logging.NOTSET)
