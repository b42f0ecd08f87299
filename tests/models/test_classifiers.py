import copy
import sys

import pytest
import torch
from PIL import Image
from torch import nn

from ignite_cls import Predictor, UserError
from ignite_cls.models import build_model
from ignite_cls.models.one_pixel_convolution import swap_in_if_it_helps


@pytest.mark.parametrize("size, stride", [((1, 1), 1), ((2, 2), 2), ((1, 2), 2), ((2, 2), 1)])
def test_the_one_pixel_shortcut_is_a_convolution(size, stride):
    layers, images = [nn.Conv2d(3, 4, 3, stride, 1).double()], torch.randn(5, 3, *size).double()
    layers.append(copy.deepcopy(layers[0]))
    swap_in_if_it_helps(layers[1], (images,))
    assert (type(layers[1]) is nn.Conv2d) == (size == (2, 2) and stride == 1)
    for layer in layers:
        layer(images).square().sum().backward()
    torch.testing.assert_close(*((layer(images), layer.weight.grad) for layer in layers))


def test_small_cnn_with_mirror_averages_the_logits_of_both_flips():
    architecture = {"name": "small_cnn", "widths": [4, 8], "depth": [1, 2], "padding": [0, 1, 0]}
    plain, mirrored = (build_model(architecture | {"mirror": flag}, 5) for flag in (False, True))
    mirrored.load_state_dict(plain.state_dict())
    images = torch.randn(3, 3, 16, 16)
    assert plain.features(images).shape == mirrored.features(images).shape == (3, 8, 2, 2)
    assert torch.equal(plain(images), mirrored(images))
    torch.testing.assert_close(mirrored.eval()(images), (plain.eval()(images) + plain(images.flip(3))) / 2)
    with pytest.raises(UserError, match="one for each convolution: 3, not 2"):
        build_model(architecture | {"padding": [0, 1]}, 5)


def test_missing_timm_gives_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "timm", None)
    with pytest.raises(UserError, match="pip install timm"):
        build_model({"name": "timm:resnet18"}, 2)


def test_imagenet_preprocessing_and_logits_are_timms(real_data):
    timm = pytest.importorskip("timm")
    folder = real_data("imagenet_samples")
    reference = timm.create_model("resnet18.a1_in1k").eval()
    torch.save(reference.state_dict(), "weights.pth")
    transform = timm.data.create_transform(**timm.data.resolve_data_config({}, model=reference, use_test_size=True))
    overrides = [f"Global.class_list_path={folder}/synsets.txt", "Architecture.pretrained=weights.pth"]
    predictor = Predictor("imagenet_eval", overrides=overrides)
    for file in sorted(folder.glob("val/*/*"))[:3]:
        confidence, index = reference(transform(Image.open(file).convert("RGB"))[None]).softmax(1).max(1)
        answer = predictor(file)
        assert (answer.prediction, answer.confidence) == (
            predictor.labels[index],
            pytest.approx(confidence.item(), rel=1e-5),
        )
