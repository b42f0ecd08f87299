from pathlib import Path

import pytest
import torch

from ignite_cls.inference.text.lookalikes import in_one_script, keep_scripts_apart
from tests.support.toy_jobs import random_words, write_words

KNOWN = {chr(code) for code in range(0x500)}


@pytest.mark.parametrize(
    ("read", "meant"),
    [
        ("ΣOΦOKΛEOYΣ", "ΣΟΦΟΚΛΕΟΥΣ"),
        ("the Aἴας of Sοphocles", "the Αἴας of Sophocles"),
        ("Mocквa", "Москва"),
        ("TОМ идёт", "ТОМ идёт"),
        ("BMW и TOP, 5 kΩ", "BMW и TOP, 5 kΩ"),
    ],
)
def test_a_word_takes_the_script_of_its_telling_letters(read, meant):
    assert in_one_script(read, KNOWN) == meant


def test_only_labels_that_keep_their_scripts_apart_turn_it_on(cli, tuning):
    words = random_words(40, alphabet="абвгдежзиклм")
    assert not keep_scripts_apart([f"A{word}" for word in words], KNOWN) and not keep_scripts_apart(["abc"], KNOWN)
    tuning["Train"]["dataset"]["label_file_list"] = [str(write_words(Path("new.txt"), words))]
    cli("train", tuning)
    assert "Resuming" in cli("train", tuning, "-o", "Global.epoch_num=2").out
    assert torch.load("run/latest.pth")["task"]["one_script_a_word"]
