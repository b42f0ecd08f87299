from pathlib import Path

import pytest
import torch
from torch import nn

from ignite_cls import Predictor, UserError, train
from tests.support.configs import merged, with_mishap
from tests.support.runs import records
from tests.support.twins import differences


def test_own_components_plug_in_and_are_not_run_from_a_model_file(cli):
    config = {
        "Global": {"output_dir": "run", "epoch_num": 8, "device": "gpu"},
        "Architecture": {"name": "tests.plugins.Net"},
        "Optimizer": {"lr": 0.01},
        "Loss": {"name": "tests.plugins.TwoPartLoss"},
        "Metric": {"name": "ignite.metrics.Accuracy", "main_indicator": "Accuracy"},
        "Train": {"dataset": {"name": "tests.plugins.Squares", "count": 20, "transforms": ["tests.plugins.Invert"]}},
        "Eval": {"split": 0.2, "dataset": {"transforms": ["tests.plugins.Invert"]}},
    }
    log = cli("train", config).out
    assert "channels_last is off" in log and ("Running on the CPU" in log) != torch.cuda.is_available()
    assert "spread" in records()[0] and records()[-1]["Accuracy"] == records()[-1]["acc"] == 1
    assert "--trust-code" in cli("predict", "run/best.pth", "run/sample_images", status=2).err
    lines = cli("predict", "run/best.pth", "run/sample_images", "--trust-code", "--json").lines
    assert all(line["prediction"] in line["path"] for line in lines)


def test_a_handler_can_veto_updates_and_a_sampler_can_weigh(classifier):
    config = merged(classifier, Handlers={"veto": {"name": "tests.plugins.VetoAll"}})
    train(merged(config, Train={"sampler": {"name": "tests.plugins.OnlyClass", "label": "b"}}))
    first, last = (torch.load(f"run/epoch_{epoch}.pth")["state_dict"] for epoch in (1, 2))
    assert torch.equal(first["head.weight"], last["head.weight"])
    summary = train(
        merged(classifier, Train={"sampler": {"name": "tests.plugins.OnlyClass", "label": "b"}}), fresh=True
    )
    assert summary["last"]["precision"] == pytest.approx(1 / 9)  # it answers b to everything


def test_own_model_and_batches():
    inputs = torch.randn(64, 5, generator=torch.Generator().manual_seed(0))
    labels = (inputs[:, 0] > 0).long()
    like_dali = [
        [{"data": x, "label": y[:, None].int()}] for x, y in zip(inputs.split(8), labels.split(8), strict=True)
    ]
    options = {
        "train_data": like_dali,
        "eval_data": like_dali,
        "unpack": lambda batch: (batch[0]["data"], batch[0]["label"]),
    }
    config = {"Global": {"output_dir": "run", "epoch_num": 5}, "Optimizer": {"lr": 0.1}}
    summary = train(config, model=nn.Linear(5, 2), classes=["no", "yes"], **options)
    assert summary["last"]["acc"] > 0.9 and summary["last"]["num_samples"] == 64
    again = nn.Linear(5, 2)
    train(config, model=again, classes=["no", "yes"], **options)
    assert torch.equal(again.weight, torch.load("run/latest.pth")["state_dict"]["weight"])
    with pytest.raises(UserError, match="batches of your own"):
        Predictor("run/best.pth")
    with pytest.raises(UserError, match="Pass unpack"):
        train(config, model=nn.Linear(5, 2), classes=2, train_data=[(inputs, labels, 0, 0)], fresh=True)


def test_a_handler_gets_sample_ids_and_publishes_values_and_a_model(classifier):
    summary = train(merged(classifier, Handlers={"mine": {"name": "tests.plugins.FolderCheck"}}))
    assert (records()[0]["matching"], records()[0]["nothing"]) == (1, 0)
    assert summary["start"]["loss"] > summary["last"]["loss"]
    assert torch.load("run/best_start.pth")["evaluation"]["loss"] == summary["start"]["loss"]


def test_two_averages_are_scored_saved_and_resumed_side_by_side(cli, classifier):
    averages = {"slow": {"name": "ModelEMA", "decay": None}, "ema": {"decay": 0.3}}
    config = with_mishap(merged(classifier, Handlers=averages), 8, "SIGTERM")
    cli("train", config, status=143)
    assert "best_slow:" in cli("train", config).out
    cli("train", config, "-o", "Global.output_dir=twin")
    assert differences(Path("run"), Path("twin")) == []
    for key, options in averages.items():
        alone = train(merged(classifier, Global={"output_dir": key}, Handlers={key: options}))
        assert torch.load(f"run/{key}_epoch_2.pth")["evaluation"]["loss"] == alone["ema"]["loss"]
