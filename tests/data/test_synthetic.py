import random
from pathlib import Path

import numpy as np
import pytest

from ignite_cls.data.sources.rendered import SyntheticText
from ignite_cls.images.decoding import as_array


def rendered(split="train", alphabet="abc123", **options):
    return SyntheticText(
        split, list(alphabet), lambda text: set(text) <= set(alphabet), 25, **{"num_samples": 300} | options
    )


def labels_of(source):
    return {source.label(row) for row in range(len(source))}


def test_rendered_evaluation_strings_are_never_trained_on():
    assert not labels_of(rendered(num_samples=5000, max_length=4)) & labels_of(rendered("test", max_length=4))


def test_no_font_draws_a_glyph_that_it_lacks():
    Path("words.txt").write_text("abc\n中文\nxyz\n", encoding="utf-8")
    assert labels_of(rendered(alphabet="abc中文", words="words.txt", random_share=0)) == {"abc"}
    with pytest.raises(ValueError, match="no font has any character"):
        rendered(alphabet="中文")


@pytest.mark.parametrize("colour", [False, True])
def test_scenes_are_a_function_of_the_seed(colour):
    source, pictures = rendered(style="scene", colour=colour), []
    for _ in range(2):
        random.seed(0)
        pictures.append([as_array(source.read(row)) for row in range(len(source))])
    assert all(np.array_equal(a, b) and a.ndim == 2 + colour and a.std() > 0 for a, b in zip(*pictures, strict=True))
