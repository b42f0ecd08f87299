"""Memory and files grow in proportion to the job."""

import json
from collections import Counter
from pathlib import Path

import pytest
from PIL import Image

from ignite_cls import Predictor, train
from ignite_cls.inference import preprocessing
from tests.support.configs import folder_config, merged, words_config
from tests.support.runs import peak_of, without_timings
from tests.support.toy_jobs import write_class_folders


def many_classes(classes, scored):
    Image.new("RGB", (8, 8)).save("x.png")
    for name, count in (("train.txt", classes), ("val.txt", scored)):
        Path(name).write_text("".join(f"x.png\tc{number}\n" for number in range(count)))
    config = words_config("train.txt", "val.txt") | {"Architecture": {"name": "small_cnn", "widths": [4]}}
    config["Train"]["dataset"]["samples_per_epoch"] = 32
    return config


@pytest.mark.parametrize("batch_size", [16, 64])
def test_scoring_many_classes_takes_about_one_copy_of_the_logits(batch_size):
    config = merged(many_classes(20_000, 4000), Eval={"loader": {"batch_size_per_card": batch_size}})
    status, output, extra_mb = peak_of("train", config)
    assert status == 0 and extra_mb < 1.25 * 305 + 200, (extra_mb, output)


def test_scores_by_class_grow_with_the_classes_and_not_with_their_square():
    train(merged(many_classes(1000, 500), Metric={"per_class": True}))
    scores = json.loads(Path("run/summary.json").read_text())["last"]
    assert Path("run/summary.json").stat().st_size < 400_000 and len(scores["per_class"]) == 1000
    labels, answer = Predictor("run").labels, Predictor("run")("x.png").prediction
    mistakes = Counter({(labels[true], labels[said]): count for true, said, count in scores["confusions"]})
    assert mistakes == Counter((f"c{number}", answer) for number in range(500) if f"c{number}" != answer)


def test_a_large_dictionary_is_scored_and_read_a_few_lines_at_a_time():
    characters = [chr(0x4E00 + number) for number in range(20_000)]
    Path("dict.txt").write_text("\n".join(characters), encoding="utf-8")
    Image.new("L", (1280, 32)).save("line.png")
    Path("lines.txt").write_text(f"line.png\t{characters[0]}\n" * 32, encoding="utf-8")
    config = merged(words_config("lines.txt"), Global={"character_dict_path": "dict.txt"}, Eval={"loader": {}})
    config["Train"]["dataset"] |= {"samples_per_epoch": 2, "transforms": [{"RecTVResize": {"image_shape": [32, 1280]}}]}
    for command in (["train", config], ["predict", "run", *["line.png"] * 32]):
        status, output, extra_mb = peak_of(*command)
        assert status == 0 and extra_mb < 1200, (extra_mb, output)  # one copy of the batch's outputs has 780


def test_cutting_a_batch_changes_no_score(cli, recogniser_run, monkeypatch):
    whole = without_timings(cli("eval", recogniser_run, "--json").json)
    monkeypatch.setattr(preprocessing, "_MOST_VALUES_AT_ONCE", 1)
    assert without_timings(cli("eval", recogniser_run, "--json").json) == pytest.approx(whole, rel=1e-4)


@pytest.mark.parametrize("task", ["photos", "text"])
def test_a_hairline_image_is_refused_and_the_others_are_read(recogniser, task):
    data = write_class_folders(Path("data"), {"a": 2, "b": 2}, size=80)
    recogniser["Eval"]["dataset"]["transforms"] = ["RecDynamicResize"]
    train(recogniser if task == "text" else merged(folder_config(data, data), Architecture={"input_size": 224}))
    Image.new("RGB", (30000, 1)).save("line.png")
    status, output, extra_mb = peak_of("predict", "run", "line.png", "data/a/0.png")
    assert status == 0 and "line.png: it is so elongated" in output and "1 of 2" in output and extra_mb < 300
