"""Constrained decoding, against a sum over every alignment."""

import itertools
import re
from collections import defaultdict

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn import functional as F

from ignite_cls.errors import UserError
from ignite_cls.inference.text.constraints.constraint import Constraint
from ignite_cls.tasks.recognition.codec import AttentionCodec, CTCCodec

CODEC = CTCCodec(list("ab1"), 25)


@st.composite
def lattices(draw):
    generator = torch.Generator().manual_seed(draw(st.integers(0, 10**6)))
    logits = torch.randn(draw(st.integers(1, 6)), 4, generator=generator)
    return (logits * draw(st.sampled_from([0.3, 2, 12]))).softmax(dim=1)


def by_brute_force(lattice):
    totals, rows = defaultdict(float), lattice.tolist()
    for path in itertools.product(range(4), repeat=len(rows)):
        text = "".join("-ab1"[k] for k, _ in itertools.groupby(path) if k)
        totals[text] += np.prod([row[k] for row, k in zip(rows, path, strict=True)])
    return totals


def check(constraint, lattice, allows):
    (answer,) = constraint.decode(lattice[None])
    allowed = {text: p for text, p in by_brute_force(lattice).items() if allows(text)}
    assert answer.confidence == pytest.approx(max(allowed.values(), default=0), rel=1e-5, abs=0)
    assert allowed.get(answer.prediction, 0) == pytest.approx(answer.confidence, rel=1e-5, abs=0)
    assert "".join(character for character, _ in answer.characters) == answer.prediction


patterns = st.recursive(
    st.sampled_from(["a", "b", "1", ".", "[ab]", "[^a]", r"\d", r"\w", "(?i:A)"]),
    lambda inner: (
        st.tuples(inner, inner).map("".join)
        | st.tuples(inner, inner).map(lambda pair: "({}|{})".format(*pair))
        | st.tuples(inner, st.sampled_from(["*", "+", "?", "{2}", "{1,3}", "*?"])).map(lambda p: "(?:{}){}".format(*p))
    ),
    max_leaves=5,
)


@settings(max_examples=150)
@given(patterns, lattices())
def test_a_pattern(pattern, lattice):
    check(Constraint(CODEC, pattern, None), lattice, re.compile(pattern).fullmatch)


@settings(max_examples=100)
@given(st.lists(st.text("ab1", min_size=1, max_size=6), min_size=1, max_size=30), lattices(), st.booleans())
def test_a_lexicon(words, lattice, looks_ahead):
    constraint = Constraint(CODEC, None, words)
    constraint._search._looks_ahead = looks_ahead
    check(constraint, lattice, words.__contains__)


@given(lattices())
def test_both_together(lattice):
    check(Constraint(CODEC, "^a.*$", ["a", "ab", "b", "aa1", "1a"]), lattice, ["a", "ab", "aa1"].__contains__)


def test_a_large_lexicon_against_torchs_ctc_loss():
    torch.manual_seed(0)
    codec, lattice = CTCCodec(list("abcdefgh"), 25), (3 * torch.randn(20, 9)).softmax(dim=1)
    words = ["".join("abcdefgh"[k] for k in torch.randint(8, (3 + n % 8,))) for n in range(5000)]
    targets, frames = codec(words), lattice.double().log()[:, None].expand(-1, len(words), -1)
    losses = F.ctc_loss(frames, targets["label"], [20] * len(words), targets["length"].tolist(), reduction="none")
    (answer,) = Constraint(codec, None, words).decode(lattice[None])
    assert answer.prediction == words[losses.argmin()]
    assert answer.confidence == pytest.approx((-losses.min()).exp().item())


def test_a_string_whose_probability_underflows_is_still_found():
    lattice = torch.full((1, 40, 4), 1e-38).index_fill(2, torch.tensor(0), 1)
    assert Constraint(CODEC, "(ab){6}", None).decode(lattice)[0].prediction == "ab" * 6


@pytest.mark.parametrize(
    "pattern, cause",
    [
        (r"(a)\1", "back-reference"),
        ("(?=a)a", "look-around"),
        (r"a\bb", "anchor"),
        ("(a", "no regular expression"),
        ("a{100000}", "too large"),
        ("((a*){99}){999}", "too large"),
        ("[ab]*a[ab]{20}", "too large"),
        ("xyz", "matches nothing"),
    ],
)
def test_a_pattern_that_is_refused(pattern, cause):
    with pytest.raises(UserError, match=cause):
        Constraint(CODEC, pattern, None)


def test_an_attention_model_is_refused():
    with pytest.raises(UserError, match="needs a CTC model"):
        Constraint(AttentionCodec(list("ab"), 5), "a", None)


def read(codec, text, **allowed):
    path = [k for index in codec.encode(text) for k in (index, 0)]
    lattice = (8 * F.one_hot(torch.tensor(path), len(codec.labels) + 1).float()).softmax(dim=1)
    return Constraint(codec, allowed.get("pattern"), allowed.get("lexicon")).decode(lattice[None])[0]


def test_a_model_without_capitals_gives_the_lexicons_spelling(caplog):
    codec = CTCCodec(list("ab1"), 25, lower_case=True)
    assert read(codec, "ab", lexicon=["Ab", "Ba", "Zoo"]).prediction == "Ab"
    assert "1 entries" in caplog.text and "Zoo" in caplog.text
    assert read(codec, "ab1", pattern=r"[A-Z]+\d").confidence > 0.9


def test_right_to_left_constraints_are_written_in_reading_order():
    codec = CTCCodec(list("ابج123 .x"), 25, reverse_labels=True, reverse_readings=True, bidi=True)
    text = "اب 1.23"
    for allowed in ({"pattern": r"اب \d\.2\d"}, {"lexicon": [text, "با 32.1"]}):
        answer = read(codec, text, **allowed)
        assert answer.prediction == text and answer.confidence > 0.9
    with pytest.raises(UserError, match="mixes directions"):
        read(codec, text, pattern="اب x+")
