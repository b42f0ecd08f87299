import copy

import numpy as np
import pytest
import torch
from torch import nn

from ignite_cls.optim import muon
from ignite_cls.optim.muon import ConvMuon, orthogonalised
from tests.support.tiny_trainer import batch_of, our_trainer


def test_muon_orthogonalises_kernels_and_is_adamw_for_the_rest():
    torch.manual_seed(0)
    singular_values = torch.linalg.svdvals(orthogonalised(torch.randn(16, 40) * torch.logspace(0, 1, 16)[:, None], 5))
    assert singular_values.min() > 0.6 and singular_values.max() < 1.3
    models = [nn.Linear(3, 2)]
    models.append(copy.deepcopy(models[0]))
    for model, kind in zip(models, (ConvMuon, torch.optim.AdamW), strict=True):
        our_trainer(model, kind(model.parameters(), lr=0.1, weight_decay=0.1)).run(
            [batch_of(step) for step in range(3)]
        )
    torch.testing.assert_close(models[0].weight, models[1].weight)


def kernel_after(kernel, gradients, lr, weight_decay, momentum, steps):
    """Muon from its definition: Nesterov momentum, then a polynomial of the update's singular values."""
    average = np.zeros_like(kernel)
    for gradient in gradients:
        average = momentum * average + (1 - momentum) * gradient
        matrix = (momentum * average + (1 - momentum) * gradient).reshape(len(kernel), -1)
        left, values, right = np.linalg.svd(matrix / (np.linalg.norm(matrix) + 1e-7), full_matrices=False)
        for _ in range(steps):
            values = 3.4445 * values - 4.775 * values**3 + 2.0315 * values**5
        update = (left * values @ right).reshape(kernel.shape)
        kernel = (1 - lr * weight_decay) * kernel - 0.2 * lr * max(matrix.shape) ** 0.5 * update
    return kernel


@pytest.mark.parametrize("shape", [(4, 3, 3, 3), (16, 2, 1, 3)], ids=["wide", "tall"])
@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_the_kernel_update_matches_numpy(monkeypatch, shape, layout):
    monkeypatch.setattr(muon, "has_fast_bfloat16", lambda device: False)
    start, *gradients = np.random.default_rng(0).normal(size=(4, *shape))
    kernel = nn.Parameter(torch.tensor(start).float().contiguous(memory_format=layout))
    optimizer = ConvMuon([kernel], lr=0.05, weight_decay=0.1, momentum=0.8, ns_steps=4)
    for gradient in gradients:
        kernel.grad = torch.tensor(gradient).float().contiguous(memory_format=layout)
        optimizer.step()
    np.testing.assert_allclose(kernel.detach(), kernel_after(start, gradients, 0.05, 0.1, 0.8, 4), atol=1e-5)
