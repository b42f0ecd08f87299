"""Every task, handler and command on a simulated CUDA device."""

import math
from collections import Counter

import pytest
import torch
from ignite.engine import Events

from ignite_cls import Predictor, train
from ignite_cls.config.shorthand import BUILT_IN
from ignite_cls.data import feeds
from ignite_cls.handlers import before_update
from tests.support.configs import merged
from tests.support.openocr_configs import GUIDED, two33
from tests.support.runs import weights
from tests.support.simulated_gpu import GPU, simulated_gpu

AUGMENTED = [{"RandomCrop": {"size": 16, "padding": 2}}, "RandomHorizontalFlip", "Normalize", "RandomErasing"]
GATED = {"ema": {"decay": 0.9, "loss_gate": True, "gate_window": 5}}


class WaitCounter:
    """Of steps 11 to 60."""

    def __init__(self, gpu):
        self.gpu, self.waits = gpu, Counter()

    def attach(self, engine):
        engine.add_event_handler(Events.ITERATION_STARTED(once=11), lambda: self.gpu.waits.clear())
        engine.add_event_handler(Events.ITERATION_STARTED(once=61), lambda: self.waits.update(self.gpu.waits))


class Poisoner:
    stage = "prepare"

    def __init__(self, optimizer):
        self.optimizer = optimizer

    def attach(self, engine):
        before_update(engine, self.optimizer, self.poison)

    def poison(self, engine):
        for parameter in self.optimizer.param_groups[0]["params"] if engine.state.iteration == 3 else ():
            parameter.grad.fill_(math.nan)


def test_the_device_refuses_and_counts_as_cuda_does():
    with simulated_gpu() as gpu:
        ones = torch.ones(2, device=GPU)
        assert (ones * torch.tensor(2)).is_cuda and not gpu.waits
        assert (ones.sum().item(), ones.cpu().numpy().sum(), gpu.waits.total()) == (2, 2, 2)
        with pytest.raises(RuntimeError, match="same device"):
            ones + torch.ones(2)
        with pytest.raises(TypeError, match="numpy"):
            ones.numpy()


def test_a_missing_transfer_is_caught(classifier, monkeypatch):
    monkeypatch.setattr(feeds, "to_device", lambda value, device: value)
    classifier["Train"]["dataset"]["transforms"] = ["ColorJitter"]  # or the targets would live on the device
    with simulated_gpu(), pytest.raises(RuntimeError, match="same device"):
        train(classifier)


@pytest.mark.parametrize("optimizer, amp", [("AdamW", None), ("ConvMuon", None), ("ConvMuon", "float16")])
def test_a_step_waits_at_most_once_in_ten(classifier, optimizer, amp):
    settings = {"epoch_num": 1, "print_batch_step": 50, "grad_clip_val": 1, "use_amp": bool(amp), "amp_dtype": amp}
    config = merged(classifier, Global=settings, Optimizer={"name": optimizer}, Handlers=GATED | {"mixup": {}})
    config["Train"]["dataset"] |= {"samples_per_epoch": 500, "transforms": AUGMENTED}
    with simulated_gpu() as gpu:
        counter = WaitCounter(gpu)
        assert train(config, overrides={"Handlers.mixup": None} if amp else {}, handlers=[counter])["global_step"] > 61
    assert 0 < counter.waits.total() <= 5, counter.waits


@pytest.mark.parametrize("optimizer", ["AdamW", "ConvMuon", "SGD", "Adagrad"])
def test_the_paths_for_a_device_compute_what_those_for_the_cpu_do(classifier, optimizer, monkeypatch):
    monkeypatch.setattr("ignite_cls.optim.muon.has_fast_bfloat16", lambda device: False)
    poison = {"poison": {"name": f"{__name__}.Poisoner"}}
    config = merged(
        classifier, Global={"epoch_num": 1}, Optimizer={"name": optimizer, "lr": 1e-3}, Handlers=GATED | poison
    )
    config["Train"]["dataset"]["transforms"] = AUGMENTED
    train(config, overrides={"Global.output_dir": "host"})
    with simulated_gpu():
        train(config, overrides={"Global.output_dir": "device", "Global.device": "gpu"})
    torch.testing.assert_close(weights("device"), weights("host"), atol=1e-4, rtol=1e-3)
    ours, theirs = (torch.load(f"{folder}/latest.pth")["handlers"] for folder in ("device", "host"))
    assert ours["guard"]["skipped"] == 1 and ours["ema"]["counts"] == theirs["ema"]["counts"]
    averages = [{key: value for key, value in each["ema"]["module"].items() if value.ndim} for each in (ours, theirs)]
    torch.testing.assert_close(*averages, atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize("task", ["classification", "multi_label", "recognition", "guided", "pp_ocr"])
def test_every_command_and_handler(cli, task, classifier, recogniser, tuning, pictures, words):
    is_text = task in ("recognition", "guided", "pp_ocr")
    config = {
        "recognition": recogniser,
        "guided": recogniser | {"Architecture": {"Encoder": two33(), "Decoder": GUIDED}},
        "pp_ocr": tuning,
    }.get(task, classifier)
    handlers = GATED | {
        "early_stopping": {"patience": 9},
        "time_limit": {"seconds": 900},
        "freeze": {"all_but": "head", "until_epoch": 1},
    }
    settings = {
        "device": "gpu",
        "epoch_num": 2,
        "grad_clip_val": 5,
        "cal_metric_during_train": True,
        "use_tensorboard": True,
        "eval_at_start": True,
    }
    settings |= {"task": "multi_label"} if task == "multi_label" else {"feature_views": 1} if task == "pp_ocr" else {}
    config = merged(config, Global=settings, Handlers=handlers | ({} if is_text else {"mixup": {}}))
    images = (words if is_text else pictures) / "val"
    with simulated_gpu():
        cli("check", config)
        assert "Training on cuda:0" in cli("train", config).out
        assert "Resuming" in cli("train", config, "-o", "Global.epoch_num=3").out
        scores, answers = cli("eval", "run", "--json", "--csv", "rows.csv", "--details").json, Predictor("run")(images)
        cli(
            "predict", "run", images, *(["--rotations", "--pattern", "[a-f]+"] if is_text else ["--flip", "--top-k", 2])
        )
        cli("calibrate", "run", "--out", "calibrated.pth")
        assert not Predictor("run").embed(images).is_cuda
    assert is_text or torch.load("run/latest.pth")["handlers"].keys() >= BUILT_IN.keys() - {
        "features",
        "linear_head",
        "novelty",
        "rehearsal",
    }
    assert cli("eval", "run", "--json").json["loss"] == pytest.approx(scores["loss"], rel=1e-3)
    assert [answer.prediction for answer in Predictor("run")(images)] == [answer.prediction for answer in answers]


def test_the_other_commands(cli, classifier, classifier_run, pictures):
    config = merged(classifier, Global={"device": "gpu"})
    cli("export", classifier_run, "--out", "model.onnx")
    with simulated_gpu():
        cli("init", pictures, "--out", "new.yml")
        cli("find-lr", config, "--steps", 10)
        cli("audit", config, "--pretrained", classifier_run / "best.pth")
        cli("report", classifier_run, "--out", "report.html")
        cli("profile", config, "--data")
        on_gpu = cli("eval", "model.onnx", pictures / "val", "--json", "-o", "Global.device=gpu").json
    assert on_gpu["acc"] == cli("eval", classifier_run, "--json").json["acc"]
