"""Unicode forms, invisible characters and direction, from init to the scores."""

import unicodedata
from pathlib import Path
from unittest.mock import ANY

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from ignite_cls import train
from ignite_cls.config.loading import load_config
from ignite_cls.experiment.loading import open_model
from ignite_cls.handlers import TextScores
from ignite_cls.inference.text.spelling import composed_dictionary
from ignite_cls.tasks.recognition.codec import CTCCodec
from tests.support.configs import merged, words_config
from tests.support.toy_jobs import write_words

LETTERS = "ntệốà한"


def decomposed(text):
    return unicodedata.normalize("NFD", text)


@given(
    st.text(LETTERS, min_size=1, max_size=6),
    st.sampled_from([list(LETTERS), [*map(decomposed, LETTERS)], sorted(set(decomposed(LETTERS)))]),
)
def test_both_forms_get_the_same_target_with_any_kind_of_dictionary(text, entries):
    codec = CTCCodec(composed_dictionary(entries), 25, normal_form="NFC")
    assert codec.encode(text) == codec.encode(decomposed(text))
    assert codec.reference(decomposed(text)) == codec.text_of(codec.encode(text)) == text


def test_an_entry_that_unicode_does_not_compose_is_still_used():
    codec = CTCCodec(composed_dictionary(["\u0958", "\u212b"]), 25, normal_form="NFC")
    assert codec.encode("\u0958\u0915\u093c\u00c5") == [1, 1, 2]


def test_scores_compare_one_form_and_count_words():
    metric = TextScores(normal_form="NFC")
    metric.update((["thé vert", "a b c", "x"], [decomposed("thé vert"), "a  c", "x y z"]))
    scores = metric.compute()
    assert scores["strict_acc"] == 1 / 3 and scores["wer"] == 3 / 7


def findings(cli, config):
    return {each["code"]: each["message"] for each in cli("check", config, "--json", status=ANY).json["findings"]}


def test_init_learns_one_form_and_check_explains_the_mix(cli):
    texts = [f"{a}{b}n" for a in LETTERS[:5] for b in LETTERS[:5]]
    labels = write_words(Path("viet.txt"), [*texts, *map(decomposed, texts), "n\u200bt", "n\u00a0t"])
    cli("init", labels, "--task", "recognition")
    assert set(Path("viet_dict.txt").read_text().split("\n")) == {*LETTERS[:5], "\u200b", "\u00a0", ""}
    found = findings(cli, "viet.yml")
    assert "NFC" in found["unicode_forms"] and "unknown_characters" not in found
    assert "U+200B ZERO WIDTH SPACE x1" in found["invisible_characters"] and "NO-BREAK" in found["invisible_characters"]


@pytest.fixture
def arabic():
    return write_words(Path("signs.txt"), [f"باب ({n},50" for n in range(20)])


def test_init_sets_the_direction_and_check_misses_it(cli, arabic):
    assert "run from right to left" in cli("init", arabic, "--task", "recognition").out
    config = load_config("signs.yml")
    assert config["Global"]["right_to_left"] is True and ")" in Path("signs_dict.txt").read_text()
    assert "right_to_left" not in findings(cli, "signs.yml")
    Path("signs.yml").write_text(Path("signs.yml").read_text().replace("right_to_left: true", "right_to_left: null"))
    assert "Global.right_to_left: true" in findings(cli, "signs.yml")["right_to_left"]


def test_a_run_from_before_the_bidirectional_algorithm_keeps_its_rule(arabic):
    Path("dict.txt").write_text("\n".join("با(),0123456789"))
    settings = {"character_dict_path": "dict.txt", "use_space_char": True, "right_to_left": True, "output_dir": "run"}
    config = merged(words_config(arabic, arabic), Global=settings | {"epoch_num": 1})
    train(config)
    assert open_model("run").task.codec.on_page("با 1,250") == "1,250 اب"
    for file in Path("run").glob("*.pth"):
        stored = torch.load(file)
        del stored["task"]["codec"]["bidi"], stored["task"]["codec"]["normal_form"]
        torch.save(stored, file)
    assert train(merged(config, Global={"epoch_num": 2}))["epoch"] == 2
    assert open_model("run/latest.pth").task.codec.on_page("با 1,250") == "250, 1اب"
