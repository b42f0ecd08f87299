import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from ignite_cls.images.margins import TrimMargins


@given(
    st.integers(0, 40),
    st.integers(0, 150),
    st.integers(8, 24),
    st.integers(20, 100),
    st.sampled_from([(250, 20), (10, 200)]),
)
def test_all_the_ink_is_kept_and_most_of_the_paper_goes(top, left, height, width, shades):
    paper, ink = shades
    image = np.full((64, 256, 3), paper, np.uint8)
    image[top : top + height, left : left + width] = ink
    trimmed = TrimMargins()(image)
    assert (trimmed == ink).sum() == (image == ink).sum()
    assert trimmed.shape[0] <= max(20, 1.3 * height + 4) and trimmed.shape[1] <= width + 24


def test_a_blank_or_busy_image_stays_whole():
    for image in (np.zeros((30, 90), np.uint8), np.random.default_rng(0).integers(0, 256, (30, 90, 3), np.uint8)):
        np.testing.assert_array_equal(TrimMargins()(image), image)
