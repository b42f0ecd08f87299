from types import SimpleNamespace

import pytest
import torch
from ignite.engine import Engine

from ignite_cls.handlers import LRSchedule
from ignite_cls.handlers.schedules import LinearLR
from ignite_cls.selection.job import Deadline


@pytest.mark.parametrize(("seconds", "steps"), [(50, 51), (500, 100)])
def test_the_rate_runs_out_with_the_time_or_with_the_steps(seconds, steps):
    clock, rates = SimpleNamespace(left=seconds), []
    optimizer = torch.optim.SGD([torch.zeros(1, requires_grad=True)], lr=1)

    def step(engine, batch):
        rates.append(optimizer.param_groups[0]["lr"])
        clock.left -= 1

    engine = Engine(step)
    LRSchedule(optimizer, LinearLR()).attach(engine)
    Deadline(clock, reserve=0).attach(engine)
    engine.run(range(100))
    assert len(rates) == steps and rates[-1] < 0.05
    assert rates[30] == pytest.approx(min(70, seconds - 30) / 100, abs=0.02)
