import shutil
import socket
import time
from pathlib import Path

import pytest
import timm
import torch
import transformers
from huggingface_hub import constants
from safetensors.torch import load_file, save_file

from ignite_cls import Predictor, UserError
from ignite_cls.config.loading import load_config
from ignite_cls.data.pipeline import Pixels
from ignite_cls.experiment.model import load_model, plan_pipelines
from ignite_cls.models import build_model
from ignite_cls.models.features import head_input
from ignite_cls.models.pretrained import pretrained_source
from ignite_cls.support.findings import Findings
from ignite_cls.tasks.catalogue import task_for
from tests.support.configs import merged
from tests.support.library_models import PICTURE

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


TOWER = SMALL | {"intermediate_size": 32}
TEXT = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 32, "vocab_size": 9}
SQUARE, SHORTER = {"height": 32, "width": 32}, {"shortest_edge": 36}


def timm_wrapper():
    config = transformers.TimmWrapperConfig(architecture="test_resnet", num_labels=5)
    config.pretrained_cfg = timm.create_model("test_resnet").pretrained_cfg
    return config


FAMILIES = {
    "clip": (
        lambda: transformers.CLIPConfig(vision_config=TOWER, text_config=TEXT),
        lambda: transformers.CLIPImageProcessor(size={"shortest_edge": 32}, crop_size=SQUARE),
    ),
    "siglip": (
        lambda: transformers.SiglipConfig(vision_config=TOWER, text_config=TEXT),
        lambda: transformers.SiglipImageProcessor(size=SQUARE),
    ),
    "timm": (timm_wrapper, None),
    "mobilevit": (
        lambda: transformers.MobileViTConfig(hidden_sizes=[8] * 3, neck_hidden_sizes=[8] * 7, image_size=32),
        lambda: transformers.MobileViTImageProcessor(size=SHORTER, crop_size=SQUARE),
    ),
    "vit": (CONFIGS["vit"], lambda: transformers.ViTImageProcessor(size=SQUARE)),
    "dinov2": (CONFIGS["dinov2"], lambda: transformers.BitImageProcessor(size=SHORTER, crop_size=SQUARE)),
    "convnext": (CONFIGS["convnext"], lambda: transformers.ConvNextImageProcessor(size={"shortest_edge": 56})),
}


def prepared_by_us():
    Path("classes.txt").write_text("a\nb\n")
    config = {"Global": {"class_list_path": "classes.txt"}, "Architecture": {"name": "hf:folder"}}
    task = task_for(load_config(config), Findings())
    pretrained = pretrained_source(task.config["Architecture"])
    model = load_model(task, pretrained, "partly").eval()
    pipeline = plan_pipelines(task, model, None, pretrained, for_testing_only=True).evaluation
    return model, pipeline.to_inputs(Pixels.stack([pipeline.load(PICTURE)]), torch.device("cpu"))


@pytest.mark.parametrize("family", FAMILIES)
@torch.no_grad()
def test_our_preprocessing_and_features_are_the_librarys(family):
    config, processor = FAMILIES[family]
    torch.manual_seed(0)
    theirs = transformers.AutoModelForImageClassification.from_config(config()).eval()
    theirs.save_pretrained("folder")
    if processor:
        processor().save_pretrained("folder")
    inputs = transformers.AutoImageProcessor.from_pretrained("folder")(PICTURE, return_tensors="pt")["pixel_values"]
    ours, our_inputs = prepared_by_us()
    seen = []
    ours.backbone.register_forward_pre_hook(lambda _, __, named: seen.append(named["pixel_values"]), with_kwargs=True)
    features, expected = head_input(ours, our_inputs), head_input(theirs, inputs)
    assert (seen[0] - inputs).abs().max() <= 0.02 * (inputs.max() - inputs.min())
    assert features.shape[1] >= 8 and (features - expected).abs().max() <= 0.02 * expected.abs().max()


@torch.no_grad()
def test_vit_mae_sees_every_patch_and_gives_the_same_features_each_time():
    theirs = transformers.ViTMAEModel(transformers.ViTMAEConfig(**TOWER)).eval()
    theirs.save_pretrained("folder")
    ours, inputs = prepared_by_us()
    theirs.config.mask_ratio = 0.0
    assert torch.equal(head_input(ours, inputs), head_input(ours, inputs))
    torch.testing.assert_close(head_input(ours, inputs), theirs(inputs).last_hidden_state.mean(dim=1))


def test_missing_weights_are_refused(cli, classifier):
    transformers.AutoModel.from_config(CONFIGS["vit"]()).save_pretrained("folder")
    weights = load_file("folder/model.safetensors")
    del weights[next(key for key in weights if "position_embeddings" in key)]
    save_file(weights, "folder/model.safetensors", {"format": "pt"})
    message = cli("train", classifier | {"Architecture": {"name": "hf:folder"}}, status=2).err
    assert "would start at random" in message and "position_embeddings" in message


@pytest.mark.parametrize("name", ["hf:nobody/nothing", "timm:test_resnet.r160_in1k"])
def test_a_hub_that_cannot_be_reached_is_not_waited_for(name, monkeypatch, tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        endpoint = f"http://127.0.0.1:{closed.getsockname()[1]}"
        monkeypatch.setattr(constants, "ENDPOINT", endpoint)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", endpoint + "/{repo_id}/{revision}/{filename}")
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
        monkeypatch.setattr(time, "sleep", lambda seconds: pytest.fail("it waits to try again"))
        with pytest.raises(UserError, match=r"cannot be loaded|could not be fetched"):
            build_model({"name": name, "pretrained": True}, 2)
    assert not constants.HF_HUB_OFFLINE
