"""Our engine around a model of a few weights."""

import torch
from torch import nn

from ignite_cls.engines import create_trainer

CPU = torch.device("cpu")


def small_model():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4), nn.Linear(4, 2))


def batch_of(step):
    generator = torch.Generator().manual_seed(step)
    return torch.randn(6, 3, generator=generator), torch.randint(2, (6,), generator=generator)


def our_trainer(model, optimizer, criterion=nn.functional.cross_entropy, **options):
    return create_trainer(model, optimizer, criterion, lambda batch: batch, lambda m, x, y: m(x), CPU, 0, **options)
