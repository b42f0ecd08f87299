import copy

import torch
from torch import nn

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
