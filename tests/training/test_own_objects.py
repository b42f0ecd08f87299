"""train() with handler objects, an optimizer and a dict of overrides."""

from functools import partial
from pathlib import Path

import pytest
import torch
from ignite.engine import Events
from torch import nn

from ignite_cls import Predictor, UserError, handlers, train
from tests.support.runs import records


class StepCounter:
    def __init__(self):
        self.count = 0

    def attach(self, engine):
        engine.add_event_handler(Events.ITERATION_COMPLETED, self.add)

    def add(self, engine):
        self.count += 1

    def state_dict(self):
        return {"count": self.count}

    def load_state_dict(self, state):
        self.count = state["count"]


def test_objects_are_used_and_their_state_resumes(classifier, pictures):
    for epochs in (1, 2):
        model = nn.Sequential(nn.AdaptiveAvgPool2d(2), nn.Flatten(), nn.Linear(12, 3))
        optimizer, counter = torch.optim.SGD(model.parameters(), lr=0.5, momentum=0.9), StepCounter()
        halving = handlers.LRSchedule(optimizer, torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.5), "epoch")
        overrides = {"Global.epoch_num": epochs, "Global": {"output_dir": Path("mine")}}
        summary = train(classifier, overrides=overrides, model=model, optimizer=optimizer, handlers=[counter, halving])
    assert counter.count == summary["global_step"] == 12 and optimizer.param_groups[0]["lr"] == 0.125
    assert len(optimizer.state) == 2 and len(Predictor("mine")(pictures / "val")) == 21


def test_an_optimizer_for_the_configs_model_is_given_as_a_function(classifier):
    train(classifier, optimizer=partial(torch.optim.RMSprop, lr=1e-4))
    assert "square_avg" in torch.load("run/latest.pth")["optimizer"]["state"][0] and records()[0]["lr"] <= 1e-4
    with pytest.raises(UserError, match="parameters of model="):
        train(classifier, optimizer=torch.optim.SGD(nn.Linear(1, 1).parameters()))
    with pytest.raises(UserError, match="must be an object"):
        train(classifier, handlers=[StepCounter])
