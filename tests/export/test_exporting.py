import json
import shutil
from pathlib import Path

import cv2
import onnx
import pytest
import torch
from torch import nn
from torchvision.ops import SqueezeExcitation

from ignite_cls import train
from ignite_cls.models.onnx_writer import exported
from tests.support.configs import merged
from tests.support.openocr_configs import CTC, GUIDED, NECK, NRTR, RCTC, svtr, two33


@pytest.mark.parametrize("task", ["classifier", "recogniser"])
def test_eval_predict_and_onnx_agree_from_a_lone_file(cli, request, pictures, words, task):
    shutil.copy(request.getfixturevalue(f"{task}_run") / "best.pth", "model.pth")
    if task == "classifier":
        data, score, truth = pictures / "val", "acc", {str(file): file.parent.name for file in pictures.glob("val/*/*")}
    else:
        data, score = words / "val.txt", "strict_acc"
        truth = {str(words / name): text for name, text in map(str.split, data.read_text().splitlines())}
    assert "same" in cli("export", "model.pth", "--out", "model.onnx").out
    accuracies = set()
    for model in ("model.pth", "model.onnx"):
        lines = cli("predict", model, data.with_suffix(""), "--json").lines
        accuracies |= {
            cli("eval", model, data, "--json").json[score],
            sum(r["prediction"] == truth[r["path"]] for r in lines) / 21,
        }
    assert len(accuracies) == 1 and accuracies.pop() > 1 / 3
    graph = onnx.load("model.onnx")
    assert "BatchNormalization" not in {node.op_type for node in graph.graph.node}
    assert json.loads({entry.key: entry.value for entry in graph.metadata_props}["labels"])[:3] == list("abc")
    assert cli("profile", "model.onnx", "--json", "--runs", "1").json["parameters"] > 0


@pytest.mark.parametrize(
    "encoder, decoder, has_free_width",
    [
        (two33(), RCTC, True),
        (two33(), GUIDED, True),
        ({"name": "RepSVTREncoder"}, NECK, True),
        ({"name": "ResNet_ASTER"}, CTC, True),
        (svtr(), CTC, False),
    ],
    ids=["SVTRv2", "guided", "RepSVTR", "CRNN", "SVTR"],
)
def test_export_of_each_family(cli, words, recogniser, encoder, decoder, has_free_width):
    config = recogniser | {"Architecture": {"Encoder": encoder, "Decoder": decoder}, "Optimizer": {"lr": 1e-4}}
    config["Train"]["dataset"]["samples_per_epoch"] = config["Train"]["loader"]["batch_size_per_card"] = 2
    if decoder is RCTC:
        config["Train"]["sampler"] = {"name": "RatioSampler", "first_bs": 2}
    train(merged(config, Global={"save_epoch_step": None}))
    assert "evaluation images" in cli("export", "run/best.pth", "--out", "m.onnx").out
    graph = onnx.load("m.onnx").graph
    assert bool(graph.input[0].type.tensor_type.shape.dim[3].dim_param) == has_free_width
    assert "BatchNormalization" not in {node.op_type for node in graph.node}
    ours, exported = (cli("eval", model, words / "val.txt", "--json").json for model in ("run/best.pth", "m.onnx"))
    assert ours["cer"] == exported["cer"]


def test_exports_that_must_fail(cli, recogniser, classifier):
    train(recogniser | {"Architecture": {"Encoder": svtr(last_stage=False), "Decoder": NRTR}})
    assert "NRTRDecoder cannot be exported" in cli("export", "run/best.pth", "--out", "m.onnx", status=2).err
    train(classifier | {"Architecture": {"name": "tests.plugins.CountingNet"}}, fresh=True)
    assert "does not match" in cli("export", "run/best.pth", "--out", "m.onnx", "--trust-code", status=1).err
    assert not list(Path().glob("*m.onnx*"))


def test_opencv_gives_the_same_for_a_squeeze_excite_network():
    gate = SqueezeExcitation(8, 4, scale_activation=nn.Hardsigmoid)
    model, images = nn.Sequential(nn.Conv2d(3, 8, 3), gate, nn.AdaptiveAvgPool2d(1)).eval(), torch.randn(2, 3, 9, 9)
    onnx.save(exported(model, images, {"images": {0: "batch"}, "logits": {0: "batch"}}), "model.onnx")
    (network := cv2.dnn.readNetFromONNX("model.onnx")).setInput(images[:1].numpy())
    assert network.forward() == pytest.approx(model(images[:1]).detach().numpy(), abs=1e-5)
