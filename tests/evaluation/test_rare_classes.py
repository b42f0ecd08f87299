"""A rare class is trained for, reported, detected and never withheld."""

import csv
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.nn import functional as F

from ignite_cls import Predictor, train
from ignite_cls.config.loading import load_config
from ignite_cls.tasks.classification.loss import CrossEntropyLoss
from tests.support.configs import folder_config, merged
from tests.support.toy_jobs import scene, write_plates


@pytest.fixture(scope="module")
def plant(tmp_path_factory):
    """Many good plates and two rare defects, with a model that was trained without regard to that."""
    root = tmp_path_factory.mktemp("plant")
    write_plates(root / "train", {"good": (120, 120), "burnt": (12, 95), "pale": (12, 145)})
    write_plates(root / "val", {"good": (100, 120), "burnt": (20, 95), "pale": (20, 145)}, seed=1)
    train(merged(folder_config(root / "train", root / "val"), Global={"output_dir": str(root / "run")}))
    return root


def test_logit_adjustment_adds_the_log_priors():
    logits, targets, counts = torch.randn(5, 2), torch.tensor([0, 1, 1, 0, 0]), np.array([90, 10])
    loss = CrossEntropyLoss(["a", "b"], lambda: counts, logit_adjustment=1)(logits, targets)
    assert loss == pytest.approx(F.cross_entropy(logits + torch.tensor([0.9, 0.1]).log(), targets))


def test_init_trains_for_rare_classes_and_train_gives_their_recall(cli, plant):
    assert "Rare classes" in cli("init", plant, "--out", "c.yml").out
    said = cli("train", "c.yml", "-o", "Global.epoch_num=20", "Architecture.widths=[8]").text
    answers = Predictor("output/c")([plant / "val/burnt", plant / "val/pale"])
    assert np.mean([answer.prediction == Path(answer.path).parent.name for answer in answers]) > 0.6
    assert "burnt: recall" in said and "of 20 pictures" in said


def test_a_threshold_for_any_defect_reaches_the_recall_and_no_alarm_is_withheld(cli, plant):
    targets = ["--negative-class", "good", "--target-recall", "90%", "--target-accuracy", "97%"]
    account = cli("calibrate", plant / "run", "--out", "m.pth", *targets, "--json").json
    assert account["thresholds"]["not good"]["tpr"]["value"] == 37 / 40
    cli("export", "m.pth", "--out", "m.onnx")
    for file in ("m.pth", "m.onnx"):
        answers = Predictor(file, min_confidence=0.999)([plant / "val/burnt", plant / "val/pale"])
        assert sum(answer.prediction in ("burnt", "pale") for answer in answers) == 37
        assert {answer.withheld for answer in answers} == {None, "good"}


def test_an_updated_model_keeps_the_targets_of_its_start(cli, plant):
    cli("calibrate", plant / "run", "--out", "m.pth", "--negative-class", "good", "--target-recall", "95%")
    config = merged(folder_config(plant / "train", plant / "val"), Global={"pretrained_model": "m.pth", "epoch_num": 1})
    assert train(config)["best"]["tpr"] == 39 / 40
    cli("init", plant, "--pretrained", "m.pth", "--out", "c.yml")
    assert load_config("c.yml")["Metric"]["target_recall"] == 0.95


def test_audit_does_not_offer_to_drop_a_rare_class(cli):
    rng = np.random.default_rng(0)
    for (name, count), tint in zip({"ripe": 90, "unripe": 90, "mouldy": 6}.items(), 120 * np.eye(3), strict=True):
        Path("fruit", name).mkdir(parents=True)
        for number in range(count):
            scene(rng, tint, side=32).save(f"fruit/{name}/{number}.png")
    cli("audit", folder_config("fruit", "fruit") | {"Eval": {"split": 0.1}}, "--pretrained", "none")
    rows = csv.DictReader(Path("run/audit/leave_out.csv").read_text(encoding="utf-8-sig").splitlines())
    assert sum("mouldy" in row["path"] for row in rows) <= 1
