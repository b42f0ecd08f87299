"""Short forms of the benchmarks on Arabic and Hindi: a few letters, and seconds of training."""

import pytest
from PIL import features

from ignite_cls import train
from tests.support.configs import merged, with_transforms, words_config
from tests.support.scripts import DEJAVU, NOTO_DEVANAGARI, write_lines


def arabic(rng):
    """A word, and then a number or a Latin word, which run the other way."""
    return "".join(rng.choices("سلع", k=2)) + " " + rng.choice([f"{rng.choice('12')},{rng.choice('37')}", "ab", "ba"])


def hindi(rng):
    """The short i is drawn before its consonant, and stored after it."""
    return "".join(rng.choice("कमलस") + rng.choice(["", "ि", "ु", "े"]) for _ in range(2))


@pytest.mark.parametrize("text_of, font, direction", [(arabic, DEJAVU, "rtl"), (hindi, NOTO_DEVANAGARI, "ltr")])
def test_a_small_model_reads_it_in_reading_order(text_of, font, direction, tmp_path):
    if not font.is_file() or not features.check("raqm"):
        pytest.skip(f"needs {font}, and Pillow with FriBiDi")
    write_lines(tmp_path, text_of, font, {"train": 320, "val": 60}, direction)
    labels = [line.split("\t")[1] for line in (tmp_path / "train.txt").read_text("utf-8").splitlines()]
    (tmp_path / "dict.txt").write_text("\n".join(sorted(set("".join(labels)))), "utf-8")
    settings = {
        "epoch_num": 16,
        "eval_epoch_step": None,
        "character_dict_path": "dict.txt",
        "right_to_left": direction == "rtl",
    }
    config = merged(words_config("train.txt", "val.txt"), Global=settings, Optimizer={"name": "ConvMuon"})
    assert train(with_transforms(config, {"LineResize": {"stretch": 1.2}}))["last"]["strict_acc"] >= 0.9
