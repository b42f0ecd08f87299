import numpy as np

from ignite_cls.inference.ensemble import _mirrored


def test_a_mirrored_picture_has_its_padding_on_the_other_side():
    pixels = np.array([[[1], [2], [3], [0], [0]]], np.uint8)
    mirrored, (left, right) = _mirrored(pixels, (0, 3))
    assert mirrored[0, left:right, 0].tolist() == [3, 2, 1]
