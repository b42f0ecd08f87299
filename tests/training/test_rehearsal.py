import random
from pathlib import Path

import pytest
import torch
import yaml

from ignite_cls import Predictor
from ignite_cls.data.synthetic.lessons import phrases_for
from ignite_cls.models import build_model
from tests.support.configs import merged, with_mishap
from tests.support.pp_ocr import CHARACTERS, TinyPPOCR, real_pp_ocr, write_onnx
from tests.support.printed_pages import printed
from tests.support.runs import weights
from tests.support.toy_jobs import random_words, write_words


def test_a_model_tuned_on_strange_digits_still_reads_words_unless_told_otherwise(cli):
    """Each digit is labelled as the next one, so the start has all of them wrong."""
    rng, rows = random.Random(0), ""
    for number in range(24):
        digits = f"{rng.randrange(1000):03}"
        printed([(digits, 4, 2)], (56, 32)).image.save(f"{number}.png")
        rows += f"{number}.png\t{digits.translate(str.maketrans('0123456789', '1234567890'))}\n"
    Path("meters.txt").write_text(rows)
    words = "Invoice Total Serial London meter January Address Gallons".split()
    crops = [printed([(word, 4, 2)], (16 * len(word), 32)).image for word in words]
    dataset = {"name": "SimpleDataSet", "label_file_list": ["meters.txt"]}
    config = {
        "Global": {"output_dir": "run", "epoch_num": 8, "feature_views": 1, "eval_epoch_step": 8},
        "Architecture": {"pretrained": str(real_pp_ocr("v6"))},
        "Optimizer": {"lr": 0.003},
        "Handlers": {"freeze": {"all_but": "head"}},
        "Train": {"dataset": dataset, "loader": {"batch_size_per_card": 4}},
    }
    cli("train", config)
    cli("train", config, "-o", "Global.output_dir=forgetful", "Handlers.rehearsal=null")
    kept, lost = (
        sum(each.text == word for each, word in zip(Predictor(f"{run}/latest.pth")(crops), words, strict=True))
        for run in ("run", "forgetful")
    )
    assert kept >= 7 and lost <= kept - 3
    assert cli("eval", "run/latest.pth", "meters.txt", "--json").json["strict_acc"] > 0.8


def test_it_reports_resumes_exactly_and_stores_none_of_the_labels(cli, tuning):
    labels = write_words(Path("new.txt"), random_words(40, alphabet="abéжд"))
    tuning["Train"]["dataset"]["label_file_list"] = [str(labels)]
    config = merged(tuning, Global={"eval_at_start": True, "epoch_num": 2})
    assert "rendered_acc" in cli("train", config, "-o", "Global.output_dir=twin").out
    cli("train", stopped := with_mishap(config, 3, "SIGTERM"), status=143)
    cli("train", stopped)
    torch.testing.assert_close(weights("run"), weights("twin"), atol=0, rtol=0)
    state = torch.load("run/latest.pth")["handlers"]["rehearsal"]
    assert state.keys() == {"new_characters", "count", "pictures", "outputs"} and "ж" in state["new_characters"]


def test_a_pattern_turns_it_off(cli, tuning):
    cli("train", merged(tuning, PostProcess={"pattern": "[a-f123]+"}))
    assert "rehearsal" not in torch.load("run/latest.pth")["handlers"]


def test_an_accented_letter_starts_from_its_base(cli, tuning):
    tuning["Train"]["dataset"]["label_file_list"] = [str(write_words(Path("new.txt"), ["aế", "b"]))]
    cli("train", merged(tuning, Optimizer={"lr": 0}))
    labels, head = Predictor("run").labels, weights("run")
    new, base = (1 + labels.index(each) for each in "ếe")
    assert torch.equal(head["decoder.fc.weight"][new], head["decoder.fc.weight"][base])
    assert head["decoder.fc.bias"][new] < head["decoder.fc.bias"][base]


def test_the_untrained_classes_count_as_one_rival():
    torch.manual_seed(0)
    decoder = build_model({"pretrained": str(real_pp_ocr("v6"))}, 18710).decoder
    frames = torch.zeros(1, 1, 120) + 400 * torch.nn.functional.normalize(decoder.fc.weight[5000].detach(), dim=0)
    decoder.trained_outputs = 100
    full, short = decoder.fc(frames).softmax(-1)[0, 0], decoder.training_logits(frames).softmax(-1)[0, 0]
    assert (
        len(short) == 101 and short[100].item() == pytest.approx(full[100:].sum().item(), abs=0.02) and short[100] > 0.5
    )


def test_rare_letters_get_their_share_of_the_phrases():
    random.seed(0)
    text = " ".join(phrases_for(["ά", "ῷ"], ["καλά and more"] * 99 + ["τῷ ζῷα"], lambda text: "ζ" not in text, 1000))
    assert text.count("ῷ") >= text.count("ά") >= 8 and "and" not in text and "ζ" not in text


def test_the_start_is_chosen_by_the_labels_letters(cli, tiny_pp_ocr):
    other = write_onnx("other.onnx", TinyPPOCR(len(CHARACTERS) + 2), "абвгдежзиклмнопрст"[: len(CHARACTERS)])
    for alphabet, expected in (("абвгд", other.name), ("abcde", tiny_pp_ocr.name)):
        labels = write_words(Path(f"{alphabet}.txt"), random_words(30, alphabet=alphabet))
        said = cli("init", labels, "--pretrained", tiny_pp_ocr, "--pretrained", other, "--out", "c.yml", "--force").out
        assert yaml.safe_load(Path("c.yml").read_text())["Architecture"]["pretrained"].endswith(expected)
        assert "100.0% in" in said and "The start lacks" not in said


def test_a_second_run_rehearses_what_its_teacher_gave(cli, tuning, tiny_pp_ocr):
    def rehearsed(run):
        state = torch.load(f"{run}/latest.pth")["handlers"]["rehearsal"]
        return state["new_characters"], torch.cat([each["features"].flatten() for each in state["outputs"]])

    labels = write_words(Path("new.txt"), random_words(40, alphabet="abéжд"))
    tuning["Train"]["dataset"]["label_file_list"] = [str(labels)]
    config, start = merged(tuning, Global={"epoch_num": 1}), "Architecture.pretrained=first/latest.pth"
    cli("train", config, "-o", "Global.output_dir=first")
    cli("train", config, "-o", "Global.output_dir=taught", start, f"Handlers.rehearsal.teacher={tiny_pp_ocr}")
    (new, features), (still_new, taught) = rehearsed("first"), rehearsed("taught")
    assert new == still_new != [] and torch.allclose(features, taught, atol=1e-2)
