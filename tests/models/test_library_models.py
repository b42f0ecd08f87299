"""Models of torchvision and timm whose weights or preprocessing are unusual."""

import json
import re
from pathlib import Path

import pytest
import timm
import torch
from PIL import Image
from torchvision import models

from ignite_cls import Predictor, train
from ignite_cls.config.section import Section
from ignite_cls.images.framing import FitAndCrop
from ignite_cls.models.classifiers import build_classifier
from ignite_cls.models.weights import load_weights
from tests.support.library_models import PICTURE, faults_of

SQUASHED = "timm:convnextv2_nano.fcmae_ft_in22k_in1k_384"


@pytest.mark.parametrize(
    "name", ["torchvision:mnasnet0_5", "torchvision:googlenet", "timm:test_efficientnet.r160_in1k", SQUASHED]
)
def test_it_is_as_its_library_has_it(name, tmp_path):
    assert faults_of(name, tmp_path) == []


@pytest.mark.parametrize("mode", ["border", "center"])
@pytest.mark.parametrize("picture", [PICTURE, PICTURE.transpose(Image.Transpose.ROTATE_90)])
def test_oblong_sizes_are_framed_as_timm_does(mode, picture):
    theirs = timm.data.create_transform((3, 64, 96), crop_pct=0.8, crop_mode=mode, mean=[0.2] * 3, normalize=False)
    ours = FitAndCrop([64, 96], [80, 120], mode == "border", [51] * 3)(picture)
    assert ours.tobytes() == theirs(picture).permute(1, 2, 0).contiguous().numpy().tobytes()


def test_densenets_old_names_load():
    model = models.DenseNet(4, (1, 1), 8)
    old = {
        re.sub(r"(denselayer\d\.(?:norm|conv))(\d)", r"\1.\2", key): value for key, value in model.state_dict().items()
    }
    assert old.keys() != model.state_dict().keys() and load_weights(model, old, "file").share == 1


def test_a_vit_is_built_for_the_size_of_its_weights():
    with torch.device("meta"):
        assert build_classifier(Section.of({"name": "torchvision:vit_h_14"}), 2).image_size == 518


def test_a_model_described_outside_timm_needs_that_description_once(classifier, pictures):
    Path("described").mkdir()
    description = {"architecture": "test_resnet", "num_classes": 3, "pretrained_cfg": {"input_size": [3, 32, 32]}}
    Path("described/config.json").write_text(json.dumps(description))
    train(classifier | {"Architecture": {"name": "timm:local-dir:described"}})
    Path("described/config.json").unlink()
    assert len(Predictor("run")(pictures / "val")) == 21
