"""Patterns, lexicons, rotations, columns and several sets, through the commands."""

import csv
import json
import re
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont, ImageOps

from ignite_cls import Predictor, train
from ignite_cls.inference.text.pages import looks_like_a_page
from tests.support.configs import merged, with_transforms
from tests.support.pp_ocr import real_pp_ocr

FONT = ImageFont.load_default(32)


def rendered(text, lines=1):
    image = Image.new("RGB", (int(FONT.getlength(text)) + 20, 48 * lines), "white")
    for line in range(lines):
        ImageDraw.Draw(image).text((10, 4 + 48 * line), text, "black", FONT)
    return image


def test_a_pattern_and_a_lexicon_on_predict_and_eval(cli, recogniser_run, words):
    answers = cli("predict", recogniser_run, words / "val", "--pattern", r"\d{2}", "--json").out.splitlines()
    assert all(re.fullmatch(r"\d\d", json.loads(line)["prediction"]) for line in answers)
    truths = [line.split("\t")[1] for line in (words / "val.txt").read_text().splitlines()]
    Path("lexicon.txt").write_text("\r\n".join(truths[:5]), encoding="utf-8-sig")
    free, bound = (cli("eval", recogniser_run, "--json", *more).json for more in ([], ["--lexicon", "lexicon.txt"]))
    assert bound["strict_acc"] == np.isin(truths, truths[:5]).mean() < free["strict_acc"]
    assert "back-reference" in cli("eval", recogniser_run, "--pattern", r"(a)\1", status=2).err


def test_a_classifier_takes_none_of_them(cli, classifier_run):
    assert "not for classification" in cli("eval", classifier_run, "--rotations", status=2).err


def test_a_config_stores_them_with_the_model(cli, recogniser, words):
    Path("lexicon.txt").write_text("abc\nfed\n123\n")
    train(merged(recogniser, Global={"epoch_num": 1}, PostProcess={"lexicon": "lexicon.txt", "pattern": "[a-f]+"}))
    Path("lexicon.txt").unlink()
    cli("export", "run", "--out", "model.onnx")
    for model in ("run", "model.onnx"):
        assert {each.prediction for each in Predictor(model)(words / "val")} <= {"abc", "fed"}
    assert Predictor("run", pattern="1+")(words / "val/0.png").prediction.startswith("1")


@pytest.mark.parametrize("turn", [0, 90, 180, 270])
def test_a_turned_crop_is_read_and_its_characters_are_placed(turn):
    text = "meter2048"
    image = rendered(text)
    answer = Predictor(real_pp_ocr("v6"), rotations=True)(image.rotate(-turn, expand=True))
    assert (answer.prediction, answer.rotation) == (text, turn)
    assert answer.min_confidence == min(p for _, p in answer.characters)
    for k, (first, end) in enumerate(answer.columns):
        middle = 10 + FONT.getlength(text[:k]) + FONT.getlength(text[k]) / 2
        assert first <= (middle if turn in (0, 90) else image.width - middle) < end and end - first < 36


def test_columns_are_those_of_the_image_before_trimming_and_stretching(recogniser):
    start = {"Architecture": {"pretrained": str(real_pp_ocr("v6"))}, "Handlers": {"freeze": {"all_but": "head"}}}
    resize = {"LineResize": {"height": 48, "stretch": 1.3}}
    config = with_transforms(recogniser | start, {"TurnTallText": {}}, {"TrimMargins": {}}, resize)
    config["Train"] = {"dataset": config["Eval"]["dataset"]}
    train(merged(config, Global={"epoch_num": 1}, Optimizer={"lr": 1e-6}))
    image = ImageOps.expand(rendered("abcdef"), (90, 20, 10, 20), "white")
    for answer in Predictor("run")([image, image.rotate(-90, expand=True)]):
        assert answer.prediction == "abcdef"
        assert [first for first, _ in answer.columns] == pytest.approx(
            [100 + FONT.getlength("abcdef"[:k]) for k in range(6)], abs=8
        )


def test_eval_with_rotations(cli):
    for number, turn in enumerate((0, 180, 90)):
        rendered(f"meter{number}48").rotate(-turn, expand=True).save(f"{number}.png")
    Path("labels.txt").write_text("".join(f"{n}.png\tmeter{n}48\n" for n in range(3)))
    assert (
        cli("eval", real_pp_ocr("v6"), "labels.txt", "--rotations", "--json", "--csv", "a.csv").json["strict_acc"] == 1
    )
    assert [row["rotation"] for row in csv.DictReader(Path("a.csv").read_text().splitlines())] == ["0", "180", "90"]


def test_predict_says_once_that_an_image_is_a_page(cli, recogniser_run):
    rendered("a line of the page", lines=4).save("page.png")
    assert cli("predict", recogniser_run, "page.png", "page.png").err.count("ignite-cls read") == 1
    line = rendered("one large line")
    for other in (line.resize((900, 200)), line.rotate(90, expand=True), Image.new("L", (200, 200))):
        assert not looks_like_a_page(np.array(other))


def test_several_sets_make_one_table(cli, recogniser_run, words):
    for name in ("val", "train"):
        cli("pack", words / f"{name}.txt", "--out", f"sets/{name}")
    alone = [cli("eval", recogniser_run, f"sets/{name}", "--json").json["cer"] for name in ("train", "val")]
    together = cli("eval", recogniser_run, "sets", "--each", "--json").json
    assert [each["cer"] for each in together["sets"].values()] == alone
    assert together["mean"]["cer"] == pytest.approx(sum(alone) / 2)
    result = cli("eval", recogniser_run, words / "val.txt", words / "train.txt")
    assert [line.split()[0] for line in result.out.splitlines()[:4]] == ["set", "val.txt", "train.txt", "mean"]
    assert "train.txt: truth -> prediction" in result.err


def test_the_report_names_its_data_and_explains_capitals(cli, recogniser):
    rendered("ABC").save("0.png")
    Path("capitals.txt").write_text("0.png\tABC\n0.png\tAb\n")
    train(merged(recogniser, Global={"epoch_num": 1}))
    cli("report", "run", "--data", "capitals.txt", "--out", "page.html")
    assert re.search("was scored on .*capitals.txt.*writes no capitals", Path("page.html").read_text())
