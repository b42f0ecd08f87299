import shutil

import pytest
import torch
import transformers

from ignite_cls import Predictor
from ignite_cls.models import build_model
from tests.support.configs import merged

SMALL = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "image_size": 32, "patch_size": 8}
CONFIGS = {
    "dinov2": lambda: transformers.Dinov2Config(**SMALL),
    "vit": lambda: transformers.ViTConfig(**SMALL, intermediate_size=32),
    "resnet": lambda: transformers.ResNetConfig(embedding_size=8, hidden_sizes=[8, 16], depths=[1, 1]),
    "convnext": lambda: transformers.ConvNextConfig(num_stages=2, hidden_sizes=[8, 16], depths=[1, 1]),
}


@pytest.mark.parametrize("name", CONFIGS)
def test_a_published_classifier_gives_its_own_logits(name):
    theirs = transformers.AutoModelForImageClassification.from_config(CONFIGS[name]()).eval()
    theirs.save_pretrained("folder")
    images, ours = torch.randn(2, 3, 32, 32), build_model({"name": "hf:folder", "pretrained": True}, 2).eval()
    torch.testing.assert_close(ours(images), theirs(images).logits)


@pytest.mark.parametrize("name", CONFIGS)
def test_a_backbone_trains_at_another_size_and_the_model_file_stands_alone(cli, classifier, pictures, name):
    transformers.AutoModel.from_config(CONFIGS[name]()).save_pretrained("folder")
    config = classifier | {"Architecture": {"name": "hf:folder", "input_size": 48}}
    assert "starting fresh: " in cli("train", config).out
    shutil.rmtree("folder")
    assert len(Predictor("run")(pictures / "val")) == 21
    assert "gave the same" in cli("export", "run", "--out", "model.onnx").out
    assert "Resuming" in cli("train", merged(config, Global={"epoch_num": 3})).out


def test_a_folder_that_is_not_there(cli, classifier):
    assert "hf:FOLDER" in cli("train", classifier | {"Architecture": {"name": "hf:./no/such"}}, status=2).err


def test_input_size_reaches_a_timm_vit():
    model = build_model({"name": "timm:vit_tiny_patch16_224", "depth": 1, "input_size": 64}, 3)
    assert model(torch.zeros(1, 3, 64, 64)).shape == (1, 3)
