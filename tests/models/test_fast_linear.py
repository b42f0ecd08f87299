import pytest
import torch
from torch import nn

from ignite_cls.models.fast_linear import FastLinear, use_fast_linear


@pytest.mark.parametrize("shape", [(4, 40, 6), (2, 5, 13, 6), (3, 6), (1, 2, 6)])
@pytest.mark.parametrize("bias", [True, False])
def test_outputs_and_gradients_are_those_of_torchs_layer(shape, bias):
    model, x = nn.Sequential(nn.Linear(6, 5, bias=bias)), torch.randn(shape, requires_grad=True)

    def results():
        output = model(x)
        return output, *torch.autograd.grad(output.square().sum(), [x, *model.parameters()])

    expected = results()
    use_fast_linear(model)
    assert type(model[0]) is FastLinear
    torch.testing.assert_close(results(), expected, atol=1e-4, rtol=1e-4)
