"""calibrate, and the commands that obey it."""

import csv
import io
import json

import numpy as np
import onnxruntime
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageFilter
from sklearn.metrics import log_loss, precision_recall_curve, roc_curve

from ignite_cls import Predictor, UserError, train
from ignite_cls.evaluation.answers import Answer
from ignite_cls.evaluation.operating_points import choose_min_confidence, choose_thresholds, share
from ignite_cls.tasks.targets import RateTarget
from tests.support.configs import folder_config, merged
from tests.support.toy_jobs import random_words, write_words

outcomes = st.lists(st.tuples(st.integers(0, 12), st.booleans()), min_size=2, max_size=40).map(np.array)


@pytest.fixture(scope="module")
def detector(tmp_path_factory):
    """A run on two classes that overlap, and its validation images."""
    root, rng = tmp_path_factory.mktemp("detector"), np.random.default_rng(0)
    for split, count in (("train", 48), ("val", 150)):
        for name, level in (("dark", 110), ("light", 135)):
            (root / split / name).mkdir(parents=True)
            for number in range(count):
                pixels = rng.normal(rng.normal(level, 12), 15, (16, 16, 3)).clip(0, 255).astype(np.uint8)
                Image.fromarray(pixels).save(root / split / name / f"{number}.png")
    sections = {"Global": {"output_dir": str(root / "run")}, "Metric": {"positive_class": "light", "target_fpr": 0.02}}
    train(merged(folder_config(root / "train", root / "val"), **sections))
    return root / "run" / "best.pth", root / "val"


def rows_of(text):
    return list(csv.DictReader(io.StringIO(text)))


def details(cli, model, *data):
    cli("eval", model, *data, "--csv", "rows.csv", "--details", "--force")
    with open("rows.csv", encoding="utf-8") as file:
        return rows_of(file.read())


@given(outcomes, st.floats(0.05, 0.95))
def test_thresholds_give_the_most_recall_within_the_target(pairs, target):
    scores, members = pairs[:, 0].astype(float), pairs[:, 1] == 1
    if members.all() or not members.any():
        return
    fprs, tprs, _ = roc_curve(members, scores, drop_intermediate=False)
    precisions, recalls, _ = precision_recall_curve(members, scores)
    for targets, best in [
        (RateTarget(target_fpr=target), tprs[fprs <= target].max()),
        (RateTarget(target_precision=target), recalls[precisions >= target].max()),
    ]:
        try:
            is_given = scores >= choose_thresholds({"a": 0}, scores[:, None], members[:, None], targets)["a"]
        except UserError:
            assert best == 0
        else:
            assert is_given[members].mean() == pytest.approx(best)
            assert is_given[~members].mean() <= target if targets.target_fpr else members[is_given].mean() >= target
    targets = RateTarget(target_recall=target)
    is_given = scores >= choose_thresholds({"a": 0}, scores[:, None], members[:, None], targets)["a"]
    needed = min(1, target * (1 + 1 / members.sum())) - 1e-9  # so that new positives reach it too
    assert is_given[members].mean() >= needed and is_given[~members].mean() == pytest.approx(fprs[tprs >= needed].min())


@given(outcomes, st.floats(0.05, 0.95))
def test_it_abstains_as_little_as_the_target_allows(pairs, target):
    confidences, are_right = pairs[:, 0] / 12, pairs[:, 1] == 1
    counts = [(confidences >= c).sum() for c in confidences if are_right[confidences >= c].mean() >= target]
    answers = list(map(Answer, confidences, are_right))
    if counts:
        assert (confidences >= choose_min_confidence(answers, target)).sum() == max(counts)
    else:
        with pytest.raises(UserError, match="Ease the target"):
            choose_min_confidence(answers, target)


@pytest.mark.parametrize("rate, count", [(0.01, 400), (0.05, 400), (0.5, 60)])
def test_the_interval_holds_another_sets_rate_19_times_in_20(rate, count):
    firsts, seconds = np.random.default_rng(0).random((2, 2000, count)) < rate
    by_hits = {hits: share(np.arange(count) < hits, np.arange(count))["interval"] for hits in set(firsts.sum(axis=1))}
    lows, highs = np.array([by_hits[hits] for hits in firsts.sum(axis=1)]).T
    assert 0.94 < np.mean((lows <= seconds.mean(axis=1)) & (seconds.mean(axis=1) <= highs)) < 0.985


def test_a_new_false_positive_rate_holds_everywhere(cli, detector):
    model, images = detector
    reached = cli("calibrate", model, "--out", "new.pth", "--target-fpr", "20%", "--json").json["thresholds"]["light"]
    assert cli("eval", model, "--json").json["fpr"] <= 0.02 < 0.15 < reached["fpr"]["value"] <= 0.2
    false_alarms = round(150 * reached["fpr"]["value"])
    cli("export", "new.pth", "--out", "new.onnx")
    for file in ("new.pth", "new.onnx"):
        scores = cli("eval", file, images, "--json").json
        assert (scores["fpr"], scores["tpr"]) == (reached["fpr"]["value"], reached["tpr"]["value"])
        assert sum(answer.prediction == "light" for answer in Predictor(file)(images / "dark")) == false_alarms
    assert f"threshold {reached['threshold']:.4f}" in cli("predict", "new.pth", images / "dark/0.png").out
    before, after = (torch.load(file)["state_dict"] for file in (model, "new.pth"))
    assert all(torch.equal(before[name], after[name]) for name in before)


def test_the_temperature_minimises_the_loss_and_changes_no_answer(cli, detector):
    temperature = cli("calibrate", detector[0], "--out", "new.pth", "--json").json["temperature"]
    before, after = details(cli, detector[0]), details(cli, "new.pth")
    assert [row["prediction"] for row in before] == [row["prediction"] for row in after]
    truth = [row["label"] == "light" for row in after]
    log_odds = torch.tensor([float(row["p_light"]) / float(row["p_dark"]) for row in before]).log()
    losses = [log_loss(truth, (log_odds / (temperature * factor)).sigmoid()) for factor in (1, 0.95, 1.05)]
    assert np.mean([float(row["loss"]) for row in after]) == pytest.approx(losses[0], abs=1e-4)
    assert losses[0] == min(losses)
    assert cli("calibrate", "new.pth", "--out", "again.pth", "--json").json["temperature"] == temperature

    cli("export", "new.pth", "--out", "new.onnx")
    session, images = onnxruntime.InferenceSession("new.onnx"), torch.randn(2, 3, 16, 16)
    expected = Predictor(detector[0]).module(images).detach() / temperature
    assert session.run(None, {"images": images.numpy()})[0] == pytest.approx(expected.numpy(), abs=1e-3)
    assert json.loads(session.get_modelmeta().custom_metadata_map["calibration"])["temperature"] == temperature


def test_a_recogniser_learns_to_abstain(cli, recogniser_run, tmp_path):
    data = write_words(tmp_path / "more.txt", [word for word in random_words(200, seed=5) if len(word) > 3])
    for line in data.read_text().splitlines()[::2]:  # so that it makes mistakes
        image = tmp_path / line.split("\t")[0]
        Image.open(image).filter(ImageFilter.GaussianBlur(2.5)).save(image)
    account = cli("calibrate", recogniser_run, data, "--out", "new.pth", "--target-accuracy", 0.9, "--json").json
    assert account["calibration_error"]["after"] < account["calibration_error"]["before"]
    assert 0 < account["answered"]["value"] < 1 and account["answered_acc"]["value"] >= 0.9
    cli("export", "new.pth", "--out", "new.onnx")
    cli("export", "new.pth", "--out", "rapid.onnx", "--for", "rapidocr")
    for file in ("new.pth", "new.onnx"):
        rows, scores = details(cli, file, data), cli("eval", file, data, "--json").json
        assert [scores[name] for name in ("answered", "answered_acc")] == [
            account[name]["value"] for name in ("answered", "answered_acc")
        ]
        assert np.mean([float(row["loss"]) for row in rows]) == pytest.approx(scores["loss"], rel=1e-4)
        answers = cli("predict", file, *(row["path"] for row in rows), "--json").lines
        assert [answer["prediction"] is not None for answer in answers] == [row["answered"] == "1" for row in rows]
    assert all(a.withheld is None for a in Predictor("new.pth", min_confidence=0)([row["path"] for row in rows]))


def test_confident_answers_become_a_label_file(cli, detector, tmp_path):
    model, images = detector
    every = rows_of(cli("predict", model, images, "--csv").out)
    limit = float(np.median([float(row["confidence"]) for row in every]))
    result = cli("predict", model, images, "--csv", "--min-confidence", limit)
    kept = [row for row in every if float(row["confidence"]) >= limit or row["prediction"] == "light"]  # alarms stay
    assert rows_of(result.out) == kept and f"{300 - len(kept)} of 300 images got no answer" in result.err
    (tmp_path / "sure.csv").write_text(result.out)
    assert cli("eval", model, "sure.csv", "--json").json["acc"] == 1


def test_it_says_when_the_data_is_too_little(cli, detector):
    assert (
        "150 negatives, and needs 3,000" in cli("calibrate", detector[0], "--out", "a.pth", "--target-fpr", 0.001).err
    )


def test_what_cannot_be_calibrated_is_refused(cli, classifier_run, recogniser_run, detector, tmp_path):
    def refusal(model, *flags):
        return cli("calibrate", model, "--out", "new.pth", *flags, status=2).err

    assert "--negative-class" in refusal(classifier_run, "--target-fpr", 0.1)
    assert "--target-accuracy" in refusal(recogniser_run, "--target-precision", 0.9)
    assert "dark, light" in refusal(detector[0], "--positive-class", "grey")
    assert "takes a .pth file" in refusal("model.onnx")
    assert not (tmp_path / "new.pth").exists()
