import itertools
from collections import Counter

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from ignite_cls import Predictor, train
from ignite_cls.tasks.recognition import language_model
from ignite_cls.tasks.recognition.codec import CTCCodec
from ignite_cls.tasks.recognition.language_model import LanguageModel, NGrams, distinct_texts, entropies
from tests.support.toy_jobs import random_words

TEXTS = ["abab", "aba", "bab", "abb"]


@given(st.integers(0, 10**6), st.floats(0, 1))
def test_with_room_for_all_beams_it_equals_brute_force(seed, weight):
    frames = (np.random.default_rng(seed).dirichlet([1] * 3, 4) * 0.7 + 0.1).astype(np.float32)
    model, grams, masses = LanguageModel.learnt(TEXTS, weight), NGrams.of(TEXTS), Counter()
    for path in itertools.product(range(3), repeat=4):
        text = "".join(" ab"[index] for index, _ in itertools.groupby(path) if index)
        masses[text] += frames[range(4), path].prod()
    bonus = np.exp(model.description["entropy"])
    scores = {
        t: mass * np.prod([grams.probability(g) * bonus for g in language_model._grams(t)]) ** weight
        for t, mass in masses.items()
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(language_model, "_BEAMS", 100)
        (reading,) = model.decode(CTCCodec(["a", "b"], 9), torch.from_numpy(frames)[None])
    assert scores[reading.prediction] == pytest.approx(max(scores.values()), rel=2e-3)


@pytest.mark.parametrize("doubt, expected", [(0.45, "cat"), (0.001, "cot")])
def test_it_settles_a_doubt_but_not_a_certainty(doubt, expected):
    frames = torch.tensor([[0, 0, 1, 0, 0], [0, doubt, 0, 1 - doubt, 0], [0, 0, 0, 0, 1.0]])
    (reading,) = LanguageModel.learnt(["cat", "tat", "at"], 0.4).decode(CTCCodec(list("acot"), 9), frames[None])
    assert reading.prediction == expected and reading.characters[1][1] == pytest.approx(
        doubt if expected == "cat" else 0.999
    )


def test_random_codes_have_no_spelling_to_learn():
    codes = distinct_texts(random_words(400))
    assert np.divide(*entropies(codes)) > 0.95 > 0.7 > np.divide(*entropies([f"{code} street" for code in codes]))


def test_it_is_stored_resumed_and_exported(cli, recogniser, words):
    recogniser["PostProcess"] = {"language_model": 0.4}
    train(recogniser, overrides={"Global.epoch_num": 1})
    summary = train(recogniser, overrides={"Global.epoch_num": 6})
    assert torch.load("run/best.pth")["task"]["language_model"]["counts"]
    cli("export", "run", "--out", "model.onnx")
    assert cli("eval", "model.onnx", "--json").json["cer"] == summary["best"]["cer"]
    assert all(len(answer.columns) == len(answer.prediction) for answer in Predictor("run")(words / "val"))
