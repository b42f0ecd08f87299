"""Configs whose model, loss, decoding and label ops are OpenOCR's."""

import copy
import signal
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml

from ignite_cls import Predictor, train
from ignite_cls.config.loading import load_config
from ignite_cls.experiment.build import build_experiment
from ignite_cls.handlers.core.randomness import seed_host
from ignite_cls.tasks.recognition.openocr import library
from tests.support.configs import merged, with_mishap, write_config
from tests.support.openocr_configs import stock_config, two33
from tests.support.runs import run
from tests.support.twins import differences

pytestmark = pytest.mark.skipif(library.location() is None, reason=f"needs OpenOCR: {library.INSTALL}")

SMALL = two33(dims=[32, 64], depths=[1, 1], num_heads=[1, 2], mixer=[["Conv"], ["FGlobal"]], drop_path_rate=0)
VIT = {"name": "ViT", "embed_dim": 64, "depth": 1, "num_heads": 2, "img_size": [16, 48], "patch_size": [8, 8]}
NARROW_ABINET = {"iter_size": 1, "nhead": 2, "dim_feedforward": 64, "dropout": 0}
METHODS = {
    "parseq": (
        "parseq/vit_parseq.yml",
        VIT,
        {"embed_dim": 64, "dec_num_heads": 2, "perm_num": 2, "dropout": 0},
        [16, 48],
    ),
    "abinet": ("abinet/svtrv2_abinet_lang.yml", SMALL | {"sub_k": [[1, 1], [-1, -1]]}, NARROW_ABINET, [16, 64]),
    "smtr": ("svtrv2/svtrv2_smtr_gtc_rctc.yml", SMALL | {"sub_k": [[2, 1], [-1, -1]]}, {}, [16, 40]),
}


def small_config(method, label_file, batch_size=4):
    """The stock file, at small widths and on a label file."""
    file, encoder, decoder, shape = METHODS[method]
    config = yaml.safe_load((library.location() / "configs/rec" / file).read_text(encoding="utf-8"))
    config["Architecture"] |= {"Encoder": encoder, "Decoder": config["Architecture"]["Decoder"] | decoder}
    for split in ("Train", "Eval"):
        kept = [op for op in config[split]["dataset"]["transforms"] if not any("Aug" in k or "Resize" in k for k in op)]
        kept.insert(-1, {"RecTVResize": {"image_shape": shape, "padding": False}})
        dataset = {"name": "SimpleDataSet", "label_file_list": [str(label_file)], "transforms": kept}
        config[split] = {"dataset": dataset, "loader": {"batch_size_per_card": batch_size}}
    settings = {"output_dir": "run", "epoch_num": 2, "use_amp": False, "print_batch_step": 2, "eval_epoch_step": None}
    return merged(config, Global=settings)


@pytest.fixture
def crops(real_data, tmp_path):
    lines = (real_data("iiit5k") / "train.txt").read_text(encoding="utf-8").splitlines()
    lines = [line for line in lines if len(line.split("\t")[1]) <= 4 and " " not in line][:32]
    (tmp_path / "crops.txt").write_text("".join(f"{real_data('iiit5k')}/{line}\n" for line in lines), encoding="utf-8")
    return tmp_path / "crops.txt"


@pytest.mark.parametrize("method", METHODS)
def test_the_first_loss_and_gradients_are_those_of_a_plain_loop(method, words, monkeypatch):
    config = small_config(method, words / "val.txt")
    config["Global"]["character_dict_path"] = str(library.location() / "tools/utils/EN_symbol_dict.txt")
    experiment = build_experiment(load_config(config))
    task, batch = experiment.task, next(experiment.training.batches(0, 1))
    inputs = experiment.training.prepare(batch, torch.device("cpu"))[0]
    seed_host(1)  # SMTR's label op draws
    targets = task.label_encoder()(batch["labels"])
    np.random.seed(0)
    torch.manual_seed(0)
    ours = task.criterion(None)(task.forward(experiment.model.train(), inputs.contiguous(), targets), targets)["loss"]
    ours.backward()

    from openrec.losses import build_loss
    from openrec.modeling import build_model
    from openrec.postprocess import build_post_process
    from openrec.preprocess import create_operators, transform

    architecture = copy.deepcopy(config["Architecture"])
    architecture["Decoder"]["out_channels"] = build_post_process(
        config["PostProcess"], config["Global"]
    ).get_character_num()
    model = build_model(architecture).train()
    model.load_state_dict(experiment.model.state_dict(), strict=True)
    listed = [
        op for op in config["Train"]["dataset"]["transforms"] if any("LabelEncode" in k or "Keep" in k for k in op)
    ]
    operators = create_operators(listed, config["Global"])
    pairs = zip(inputs.contiguous(), batch["labels"], strict=True)
    seed_host(1)
    their_batch = torch.utils.data.default_collate(
        [transform({"image": x, "label": text}, operators) for x, text in pairs]
    )
    monkeypatch.setattr(torch.Tensor, "get_device", lambda tensor: tensor.device)
    np.random.seed(0)
    torch.manual_seed(0)
    if method == "parseq":
        model.decoder.rng = np.random.default_rng(np.random.randint(2**31))
    theirs = build_loss(config["Loss"])(model(their_batch[0], data=their_batch[1:]), their_batch)["loss"]
    theirs.backward()
    gradients = [{name: each.grad for name, each in one.named_parameters()} for one in (experiment.model, model)]
    torch.testing.assert_close([ours, gradients[0]], [theirs, gradients[1]], rtol=0, atol=0)


@pytest.mark.parametrize("ranks", [1, 2])
@pytest.mark.parametrize("method", METHODS)
def test_a_killed_run_ends_bit_identical(method, ranks, words):
    config = merged(
        small_config(method, words / "val.txt", 4 // ranks),
        Global={"save_iter_step": 4},
        Handlers={"ema": {"loss_gate": True}},
    )
    config = with_mishap(config, 10, "SIGKILL")
    run("train", config, "--nproc", ranks, status=-signal.SIGKILL if ranks == 1 else 1)
    assert "Resuming from step" in run("train", config, "--nproc", ranks)
    run("train", config, "--nproc", ranks, "-o", "Global.output_dir=twin")
    assert differences(Path("run"), Path("twin")) == []


@pytest.mark.parametrize("method, steps", [("parseq", 200), ("abinet", 240), ("smtr", 400)])
def test_32_real_crops_are_overfitted(method, steps, crops):
    config = small_config(method, crops, 16) | {"LRScheduler": {"name": "LinearLR", "warmup_epoch": 0.03}}
    config["Optimizer"] = {"lr": 5e-3 if method == "parseq" else 3e-3, "betas": [0.9, 0.95]}
    config["Train"]["dataset"]["samples_per_epoch"] = 16 * steps
    config["Loss"] |= {"ctc_weight": 1} if method == "smtr" else {}
    assert train(merged(config, Global={"epoch_num": 1, "print_batch_step": 100}))["last"]["acc"] > 0.95


def test_the_model_file_serves_the_commands_or_says_why_not(cli, words, monkeypatch):
    assert "decoding and label ops are OpenOCR's" in cli("train", small_config("smtr", words / "val.txt")).out
    scores = cli("eval", "run", "--json", "--csv", "rows.csv").json
    assert scores["num_samples"] == 21 and "gtc_acc" in scores and len(Predictor("run")(words / "val")) == 21
    cli("report", "run")
    assert "cannot be exported" in cli("export", "run", "--out", "model.onnx", status=2).err
    assert torch.zeros(1).get_device() == -1

    stored = torch.load("run/best.pth")
    stored["config"]["Architecture"]["Encoder"]["act"] = "open('made', 'w')"
    torch.save(stored, "foreign.pth")
    assert "--trust-code" in cli("predict", "foreign.pth", words / "val", status=2).err and not Path("made").exists()
    monkeypatch.setattr(library, "location", lambda: None)
    assert "this model file needs OpenOCR" in cli("predict", "run", words / "val", status=2).err


def test_without_openocr_the_message_says_how_to_get_it(cli, words, monkeypatch):
    config = write_config(small_config("parseq", words / "val.txt"))
    monkeypatch.setattr(library, "location", lambda: None)
    error = cli("train", config, status=2).err
    assert "PARSeqDecoder is a component of OpenOCR" in error and "pip install --no-deps" in error


def test_a_model_that_takes_only_some_of_the_sizes_is_a_short_error(cli, packed):
    config = stock_config("svtrv2_ctc", *packed)
    config["Architecture"]["Encoder"] = {"name": "SVTRv2LNConv"}
    assert "OpenOCR's model fails on images of" in cli("train", config, status=2).err


def test_a_rejected_label_is_counted_and_still_scored(cli, words, monkeypatch):
    build_experiment(load_config(config := small_config("abinet", words / "val.txt")))
    from openrec.preprocess.abinet_label_encode import ABINetLabelEncode

    rejected, encode = (words / "val.txt").read_text().split()[1], ABINetLabelEncode.__call__
    monkeypatch.setattr(
        ABINetLabelEncode, "__call__", lambda op, data: None if data["label"] == rejected else encode(op, data)
    )
    log = cli("train", config, "-o", "Global.epoch_num=1").out
    assert "1 of 21 samples are rejected by OpenOCR's label op" in log and "num_samples 21" in log


@pytest.mark.parametrize(
    "key, path",
    [("character_dict_path", "./tools/utils/ppocr_keys_v1.txt"), ("pretrained_model", "./openocr_svtrv2_ch.pth")],
)
def test_a_missing_stock_file_names_its_key_and_its_home(cli, recogniser, key, path):
    error = cli("train", merged(recogniser, Global={key: path}), status=2).err
    assert f"Global.{key}" in error and "github.com/Topdu/OpenOCR" in error


def test_a_warm_up_longer_than_the_run_warns(cli, recogniser):
    assert (
        "the warm-up takes"
        in cli("train", recogniser | {"LRScheduler": {"name": "OneCycleLR", "warmup_epoch": 1.5}}).out
    )


def test_a_paddleocr_config_is_known_for_one(cli):
    config = {
        "Global": {"use_gpu": True},
        "Architecture": {"Backbone": {"name": "PPLCNetV3"}, "Head": {"name": "MultiHead"}},
    }
    assert "PaddleOCR config" in cli("train", config, status=2).err
