import onnx
import onnxruntime
import pytest
import timm
import torch
import torchvision
from torch import nn
from torch.nn import functional as F

from ignite_cls.models.graph.blocks import blocks_of, describe_block, loaded_block
from ignite_cls.models.graph.fusion import fused
from ignite_cls.models.graph.reading import read_graph
from ignite_cls.models.onnx_writer import traced


class Formula(nn.Module):
    def __init__(self, formula):
        super().__init__()
        self.conv, self.formula = nn.Conv2d(3, 4, 2, padding="same"), formula

    def forward(self, images):
        return self.formula(self.conv(images))


MODELS = {
    "resnet": lambda: torchvision.models.resnet18(num_classes=5),
    "mobilenet": lambda: torchvision.models.mobilenet_v3_small(num_classes=5),
    "shufflenet": lambda: torchvision.models.shufflenet_v2_x0_5(num_classes=5),
    "vit": lambda: timm.create_model("vit_tiny_patch16_224", depth=1, img_size=32, num_classes=5),
    "padding": lambda: Formula(lambda x: F.pad(F.pad(x, (1, 2, 0, 1), "reflect"), (0, 3, 2, 0), value=0.5)),
    "pooling": lambda: Formula(lambda x: F.avg_pool2d(F.max_pool2d(x, 3, 2, ceil_mode=True), 3, 1, 1, False, False)),
    "slicing": lambda: Formula(lambda x: torch.cat([x[:, 1:, ::2, -5:], x[:, :1, 1::2, :5]], 1)[:, 0].unsqueeze(-1)),
    "activations": lambda: Formula(lambda x: F.elu(x) + F.leaky_relu(x) * F.softplus(x) - F.relu6(x) + F.gelu(x)),
    "reductions": lambda: Formula(lambda x: (x.amax(1) + x.sum(1) - x.abs().mean(1).sqrt()).log_softmax(-1)),
}


@pytest.mark.parametrize("opset", [14, 17])
@pytest.mark.parametrize("name", MODELS)
def test_a_graph_gives_what_onnx_runtime_gives(name, opset):
    torch.manual_seed(0)
    content = traced(MODELS[name]().eval(), torch.zeros(2, 3, 32, 32), {"x": {0: "n"}, "y": {}}, opset_version=opset)
    blocks = blocks_of(fused(read_graph(onnx.load_from_string(content))))
    model, images = (
        nn.Sequential(*(loaded_block(*describe_block(block)) for block in blocks)),
        torch.randn(3, 3, 32, 32),
    )
    (expected,) = onnxruntime.InferenceSession(content).run(None, {"x": images.numpy()})
    outputs = model(images)
    torch.testing.assert_close(outputs, torch.from_numpy(expected), atol=1e-4, rtol=1e-4)
    outputs.square().sum().backward()
    assert all(parameter.grad is not None for parameter in model.parameters())
