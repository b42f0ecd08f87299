import itertools
from collections import Counter

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from ignite_cls import Predictor, train
from ignite_cls.inference.text import language_model
from ignite_cls.inference.text.language_model import LanguageModel
from ignite_cls.inference.text.ngrams import NGrams, distinct_texts, entropies, grams_of
from ignite_cls.tasks.recognition.codec import CTCCodec
from tests.support.toy_jobs import random_words

TEXTS = distinct_texts(f"ab{word}" for word in random_words(200, alphabet="ab"))
CATS = LanguageModel.learnt(distinct_texts(f"cat{word}" for word in random_words(100, alphabet="act")), 0.4)


@given(st.integers(0, 10**6), st.floats(0, 1))
def test_with_room_for_all_beams_it_equals_brute_force(seed, weight):
    frames = (np.random.default_rng(seed).dirichlet([1] * 3, 4) * 0.7 + 0.1).astype(np.float32)
    model, grams, masses = LanguageModel.learnt(TEXTS, weight), NGrams.of(TEXTS), Counter()
    for path in itertools.product(range(3), repeat=4):
        text = "".join(" ab"[index] for index, _ in itertools.groupby(path) if index)
        masses[text] += frames[range(4), path].prod()
    bonus = np.exp(model.description["entropy"])
    scores = {
        t: mass * np.prod([max(0.02, grams.probability(g) * bonus) for g in grams_of(t)]) ** weight
        for t, mass in masses.items()
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(language_model, "_BEAMS", 100)
        (reading,) = model.decode(CTCCodec(["a", "b"], 9), torch.from_numpy(frames)[None])
    assert scores[reading.prediction] == pytest.approx(max(scores.values()), rel=2e-3)


@pytest.mark.parametrize("doubt, expected", [(0.45, "cat"), (0.05, "cot")])
def test_it_settles_a_doubt_but_not_a_certainty(doubt, expected):
    frames = torch.tensor([[0, 0, 1, 0, 0], [0, doubt, 0, 1 - doubt, 0], [0, 0, 0, 0, 1.0]])
    (reading,) = CATS.decode(CTCCodec(list("acot"), 9), frames[None])
    assert (reading.prediction, reading.characters[1][1]) == (
        expected,
        pytest.approx({"cat": 0.45, "cot": 0.95}[expected]),
    )


@pytest.mark.parametrize("sureness", [0.55, 0.7, 0.92])
def test_an_unusual_character_is_never_dropped_with_confidence(sureness):
    frames = torch.tensor([[0, 0, 1, 0, 0], [0, 1, 0, 0, 0], [1 - sureness, 0, 0, sureness, 0], [0, 0, 0, 0, 1]])
    (reading,) = CATS.decode(CTCCodec(list("acot"), 9), frames[None])
    assert reading.prediction == "caot" or (sureness < 0.9 and reading.confidence < 0.85)


def test_random_codes_have_no_spelling_to_learn():
    codes = distinct_texts(random_words(400))
    assert np.divide(*entropies(codes)) > 0.95 > 0.7 > np.divide(*entropies([f"{code} street" for code in codes]))


def test_it_is_stored_resumed_and_exported(cli, recogniser, words):
    recogniser["PostProcess"] = {"language_model": 0.4}
    train(recogniser, overrides={"Global.epoch_num": 1})
    summary = train(recogniser, overrides={"Global.epoch_num": 6})
    assert torch.load("run/best.pth")["task"]["language_model"]["counts"]
    said = cli("export", "run", "--out", "model.onnx").out
    scoring = ("eval", "model.onnx", words / "val.txt", "--json")
    assert cli(*scoring).json["cer"] == summary["best"]["cer"]
    without = cli(*scoring, "-o", "PostProcess.language_model=0").json["cer"]
    assert without != summary["best"]["cer"] and f"cer {without:.4f}" in said.partition("Without it")[2]
    assert all(len(answer.columns) == len(answer.prediction) for answer in Predictor("run")(words / "val"))
