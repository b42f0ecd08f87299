"""SyntheticText's clusters and lines."""

import random
import unicodedata
from pathlib import Path

import pytest
import regex
from hypothesis import given
from hypothesis import strategies as st

from ignite_cls.data.sources.rendered import SyntheticText
from ignite_cls.data.synthetic.clusters import Clusters

HINDI = [chr(code) for code in (*range(0x901, 0x904), *range(0x905, 0x915), *range(0x915, 0x93A), *range(0x93C, 0x94E))]
SYLLABLE = "(?:[क-ह]़?(?:्[क-ह])?[ा-ौ]?[ँ-ः]?|[अ-औ][ँ-ः]?|ऽ)"


@given(st.integers(), st.integers(1, 20))
def test_hindi_is_made_of_syllables(seed, length):
    text = Clusters(HINDI).text(random.Random(seed), length)
    assert len(text) == length and regex.fullmatch(f"{SYLLABLE}+", text)


@given(st.integers())
def test_a_mark_sits_only_on_a_letter_of_its_script(seed):
    text = Clusters(list("بت\u064e1-กข\u0e34\u0e48")).text(random.Random(seed), 12)
    assert not regex.search(r"(^|[-1])\p{M}|[بت][\u0e34\u0e48]|[กข]\u064e", text)
    assert unicodedata.is_normalized("NFC", text)


def labels(alphabet="abcdefgh. ", **options):
    source = SyntheticText("train", list(alphabet), set(alphabet).issuperset, 100, num_samples=200, **options)
    return [source.label(row) for row in range(len(source))]


@pytest.mark.parametrize("given_as", ["words", "text", None])
@pytest.mark.parametrize("least, most", [(1, 80), (60, 64), (30, 30)])
def test_lines_have_the_length_that_was_asked_for(given_as, least, most):
    Path("words.txt").write_text("a\nbe\nfad\ncafe.\nbeaded\n")
    lines = labels(min_length=least, max_length=most, random_share=0, **({given_as: "words.txt"} if given_as else {}))
    lengths = [len(line) for line in lines]
    assert least <= min(lengths) <= least + 3 and most - 3 <= max(lengths) <= most
    assert all(line == " ".join(line.split()) for line in lines)
    assert not given_as or {word for line in lines for word in line.split()} == {"a", "be", "fad", "cafe.", "beaded"}


def test_an_older_run_keeps_its_strings():
    assert not any(" " in label for label in labels(max_length=40, text_version=1))
    with pytest.raises(ValueError, match="use_space_char"):
        labels("abc", lines=True)
