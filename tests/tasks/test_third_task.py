"""A task that the package has never heard of, in one file: regression from a label file."""

import math
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

from ignite_cls.data.screening import LabelCheck, malformed
from ignite_cls.handlers.metrics.exact_metric import ExactMetric
from ignite_cls.tasks.base import Task
from ignite_cls.tasks.results import Prediction
from tests.support.configs import with_mishap
from tests.support.runs import run, without_timings
from tests.support.twins import differences


class Regression(Task):
    kind = "regression"
    main_indicator = "loss"
    score_names = ("loss",)
    num_outputs = 1

    def learn_labels(self, samples):
        self.labels = ["value"]

    def label_check(self, model, pipeline):
        return NumbersOnly()

    def label_encoder(self):
        return as_column

    def criterion(self, samples):
        return torch.nn.MSELoss()

    def metric(self, is_validation):
        return SquaredError()

    def predictions(self, outputs):
        return [Prediction(f"{value:.4f}", None) for value in outputs[:, 0].tolist()]


class NumbersOnly(LabelCheck):
    def __call__(self, source, row, label):
        return None if label.replace(".", "", 1).isdigit() else malformed(f"{label!r} is not a number")


def as_column(labels):
    return torch.tensor([[float(label)] for label in labels])


class SquaredError(ExactMetric):
    def summarise(self, predictions, targets, labels=()):
        return (predictions - targets).square().flatten().tolist()

    def combine(self, parts):
        errors = [error for part in parts for error in part]
        return {"loss": math.fsum(errors) / len(errors), "num_samples": len(errors)}


@pytest.fixture
def brightness():
    """The config of a job whose labels are each picture's grey level."""
    Path("images").mkdir()
    levels = np.random.default_rng(0).integers(256, size=80)
    for number, level in enumerate(levels):
        Image.new("L", (8, 8), int(level)).save(f"images/{number}.png")
    lines = [f"images/{number}.png\t{level / 255:.3f}\n" for number, level in enumerate(levels)]
    Path("labels.txt").write_text("".join(lines))
    return {
        "Global": {"task": f"{__name__}.Regression", "output_dir": "run", "epoch_num": 30},
        "Architecture": {"name": "small_cnn", "widths": [8], "depth": 1},
        "Optimizer": {"lr": 0.02},
        "Train": {"dataset": {"name": "SimpleDataSet", "label_file_list": "labels.txt"}},
        "Eval": {"split": 0.2},
    }


def test_it_trains_resumes_evaluates_predicts_and_exports(cli, brightness):
    brightness["Train"] |= {"loader": {"batch_size_per_card": 16}}
    config = with_mishap(brightness, 7, "SIGTERM")
    cli("train", config, status=143)
    assert "Resuming from step 7" in cli("train", config).out
    cli("train", config, "-o", "Global.output_dir=twin")
    assert differences(Path("run"), Path("twin")) == []

    scores = cli("eval", "run", "--trust-code", "--json").json
    assert scores["num_samples"] == 16 and scores["loss"] < 0.01  # always answering the mean gives 0.08
    assert without_timings(scores) == without_timings(torch.load("run/best.pth")["metrics"])
    assert f"loss {scores['loss']:.4f}" in run("eval", "run", "--trust-code", "--nproc", 2)

    cli("export", "run", "--out", "model.onnx", "--trust-code")
    Image.new("L", (30, 20), 204).save("new.png")
    for model in ("run/best.pth", "model.onnx"):
        (line,) = cli("predict", model, "new.png", "--trust-code", "--json").lines
        assert float(line["prediction"]) == pytest.approx(0.8, abs=0.15)
    cli("report", "run", "--trust-code")
    assert "Errors of run" in Path("run/report.html").read_text()


def test_its_labels_are_checked_and_other_tasks_options_refused(cli, brightness):
    Path("labels.txt").write_text(Path("labels.txt").read_text() + "images/0.png\tbright\n")
    assert "labels.txt:81" in cli("check", brightness).out
    cli("train", brightness, "-o", "Global.epoch_num=1")
    assert "--trust-code" in cli("predict", "run", "images", status=2).err
    assert "not for regression" in cli("predict", "run", "images", "--trust-code", "--top-k", 2, status=2).err
