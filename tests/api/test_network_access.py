"""Predictor.module and Predictor.embed, and the files of a model that was passed to train."""

import pytest
import timm
import torch
from torch import nn
from torchvision.models import resnet

from ignite_cls import Predictor, train
from ignite_cls.errors import UserError
from tests.support.configs import merged, with_transforms


def test_a_classifiers_head_turns_its_embedding_into_its_answer(classifier_run, pictures):
    predictor = Predictor(classifier_run, batch_size=4)
    features, answers = predictor.embed(pictures / "val"), predictor(pictures / "val")
    confidences, classes = predictor.module.head(features).softmax(1).max(1)
    assert [predictor.labels[k] for k in classes] == [each.prediction for each in answers]
    assert confidences.tolist() == pytest.approx([each.confidence for each in answers], abs=1e-5)
    torch.testing.assert_close(predictor.embed(answers[5].path), features[5])
    assert not predictor.module.training and not features.requires_grad


def test_a_recogniser_gives_one_vector_for_each_crop(recogniser_run, words):
    predictor, files = Predictor(recogniser_run), sorted((words / "val").iterdir())[:5]
    torch.testing.assert_close(predictor.embed(files), torch.stack([predictor.embed(file) for file in files]))
    assert predictor.embed(files).shape == (5, predictor.module.encoder.out_channels)


def test_what_cannot_be_embedded(classifier_run):
    with pytest.raises(UserError, match=r"absent\.png"):
        Predictor(classifier_run).embed(["absent.png"])
    with pytest.raises(UserError, match=r"one \.pth file"):
        _ = Predictor([classifier_run, classifier_run]).module


def sequential():
    return nn.Sequential(
        nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.AdaptiveAvgPool2d(2), nn.Flatten(), nn.Linear(16, 3)
    )


def small_resnet():
    return resnet.ResNet(resnet.BasicBlock, [1, 1, 1, 1], num_classes=3)


def small_vit():
    return timm.create_model("test_vit", img_size=16, patch_size=4, depth=1, num_classes=3)


def trained(classifier, model):
    config = merged(with_transforms(classifier, {"Resize": {"size": [16, 16]}}), Global={"epoch_num": 1})
    train({key: value for key, value in config.items() if key != "Architecture"}, model=model)
    return model.eval()


@pytest.mark.parametrize("build", [sequential, small_resnet, small_vit])
def test_a_model_of_ones_own_predicts_and_exports_without_its_code(cli, classifier, pictures, build):
    model, images = trained(classifier, build()), torch.randn(5, 3, 16, 16)
    predictor = Predictor("run/best.pth")
    torch.testing.assert_close(predictor.module(images), model(images), atol=1e-4, rtol=1e-4)
    assert predictor.embed(pictures / "val").shape == (21, [*model.parameters()][-2].shape[1])
    cli("export", "run/best.pth", "--out", "own.onnx")
    answers = [[each.prediction for each in p(pictures / "val")] for p in (predictor, Predictor("own.onnx"))]
    assert answers[0] == answers[1]


class Spectral(nn.Module):
    def __init__(self):
        super().__init__()
        self.head = nn.Linear(3, 3)

    def forward(self, images):
        return self.head(torch.fft.fft2(images).abs().mean(dim=(2, 3)))


def test_a_model_that_cannot_be_traced_still_trains(classifier, caplog):
    trained(classifier, Spectral())
    assert "cannot be traced" in caplog.text and "network" not in torch.load("run/best.pth")
