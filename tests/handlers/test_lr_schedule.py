import numpy as np
import torch
from ignite.engine import Engine, Events
from torch import nn

from ignite_cls import handlers
from ignite_cls.handlers import schedules


def test_per_epoch_cosine_matches_torch():
    optimizer, plain = (torch.optim.SGD(nn.Linear(1, 1).parameters(), lr=0.1) for _ in range(2))
    reference, seen = torch.optim.lr_scheduler.CosineAnnealingLR(plain, 5, eta_min=0.01), []
    engine = Engine(lambda engine, batch: seen.append((optimizer.param_groups[0]["lr"], reference.get_last_lr()[0])))
    engine.add_event_handler(Events.EPOCH_COMPLETED, lambda engine: (plain.step(), reference.step()))
    handlers.LRSchedule(optimizer, schedules.CosineAnnealingLR(min_lr=0.01), interval="epoch").attach(engine)
    engine.run(range(3), max_epochs=5)
    np.testing.assert_allclose(*zip(*seen, strict=True))
