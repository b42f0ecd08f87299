"""The small install makes OpenCV's pixels without it."""

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ignite_cls.images import opencv

SIDES = st.integers(1, 130)


@given(SIDES, SIDES, SIDES, SIDES, st.sampled_from([(), (3,)]))
def test_resizing(old_width, old_height, width, height, channels):
    pixels = np.random.default_rng(0).integers(0, 256, (old_height, old_width, *channels), np.uint8)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(opencv, "opencv", lambda: None)
        ours = opencv.resized_linearly(pixels, width, height)
    np.testing.assert_array_equal(ours, cv2.resize(pixels, (width, height)))


@pytest.mark.parametrize(
    ("suffix", "options"), [(".png", []), (".tif", []), (".tif", [cv2.IMWRITE_TIFF_COMPRESSION, 1])]
)
def test_sixteen_bits_of_colour(monkeypatch, suffix, options):
    monkeypatch.setattr(opencv, "opencv", lambda: None)
    pixels = np.random.default_rng(0).integers(0, 4096, (9, 7, 3), np.uint16)
    assert (opencv.deep_colours(cv2.imencode(suffix, pixels[..., ::-1], options)[1].tobytes()) == pixels).all()
