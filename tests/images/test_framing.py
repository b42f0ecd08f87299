"""Our operations give torchvision's pixels."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from torchvision.transforms import InterpolationMode, v2

from ignite_cls.images import framing

SIDES = st.integers(8, 40)
SIZES = SIDES | st.lists(SIDES, min_size=1, max_size=2)
FILTERS = st.sampled_from([mode.value for mode in InterpolationMode])
MARGINS = st.integers(0, 5) | st.tuples(*[st.integers(0, 5)] * 2) | st.tuples(*[st.integers(-3, 5)] * 4)
OPERATIONS = st.one_of(
    st.tuples(st.just("Resize"), st.fixed_dictionaries({"size": SIZES, "interpolation": FILTERS})),
    st.tuples(st.just("Resize"), st.fixed_dictionaries({"size": SIDES, "max_size": st.integers(41, 60)})),
    st.tuples(st.just("CenterCrop"), st.fixed_dictionaries({"size": SIZES})),
    st.tuples(st.just("Grayscale"), st.fixed_dictionaries({"num_output_channels": st.sampled_from([1, 3])})),
    st.tuples(st.just("Pad"), st.fixed_dictionaries({"padding": MARGINS, "fill": st.integers(0, 255)})),
    st.tuples(
        st.just("Pad"),
        st.fixed_dictionaries({"padding": MARGINS, "padding_mode": st.sampled_from(["edge", "reflect", "symmetric"])}),
    ),
)


@settings(max_examples=300)
@given(OPERATIONS, SIDES, SIDES, st.sampled_from(["RGB", "L"]))
def test_any_options_on_any_picture(operation, height, width, mode):
    name, options = operation
    image = Image.fromarray(np.random.default_rng(0).integers(0, 256, (height, width, 3), np.uint8)).convert(mode)
    theirs = {key: InterpolationMode(value) if key == "interpolation" else value for key, value in options.items()}
    expected = getattr(v2, name)(**theirs)(image)
    assert np.array_equal(getattr(framing, name)(**options)(image), expected)
