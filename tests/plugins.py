"""A user's own components, named by import path in the tests."""

import copy
import os
import signal
import time

import numpy as np
import torch
from ignite.engine import Events
from PIL import ImageOps
from torch import nn

from ignite_cls.handlers import add_loss_term, before_update, log_value, publish_average, veto_update
from ignite_cls.handlers.core.collective import rank


class Net(nn.Module):
    """No batch norm, an unused layer, and a .view that channels_last breaks."""

    def __init__(self, num_classes, activation="ReLU"):
        super().__init__()
        self.conv, self.activation = nn.Conv2d(3, 4, 3, 2), getattr(nn, activation)()
        self.unused, self.head = nn.Linear(1, 1), nn.Linear(4 * 7 * 7, num_classes)

    def forward(self, images):
        return self.head(self.activation(self.conv(images)).view(images.shape[0], -1))


class CountingNet(Net):
    calls = 0

    def forward(self, images):
        self.calls += 1
        return super().forward(images) + self.calls  # tracing freezes the number


class SlowNet(Net):
    def forward(self, images):
        time.sleep(0.25 * self.training)
        return super().forward(images)


class SlowTransform:
    def __call__(self, image):
        time.sleep(0.03)
        return image


class Squares:
    classes = ("dark", "light")

    def __init__(self, count):
        self.count = count

    def __len__(self):
        return self.count

    def __getitem__(self, index):
        return np.full((16, 16, 3), 200 * (index % 2) + index, np.uint8), index % 2


class Invert:
    def __call__(self, image):
        return ImageOps.invert(image)


class TwoPartLoss(nn.Module):
    def forward(self, logits, targets):
        return {"loss": nn.functional.cross_entropy(logits, targets), "spread": logits.std()}


class OnlyClass:
    def __init__(self, label):
        self.label = label

    def weights(self, labels):
        return [float(label == self.label) for label in labels]


class GivenWeights:
    def __init__(self, values):
        self.values = values

    def weights(self, labels):
        return self.values


class VetoAll:
    stage = "guard"

    def __init__(self, optimizer):
        self.optimizer = optimizer

    def attach(self, engine):
        before_update(engine, self.optimizer, veto_update)


class FolderCheck:
    """Logs the share of each batch whose sample ids lead to files of their class, and publishes the first weights."""

    stage = "prepare"

    def __init__(self, model, labels, sample_name):
        self.start, self.labels, self.sample_name = copy.deepcopy(model), labels, sample_name

    def attach(self, engine):
        def term(forward):
            folders = [self.sample_name(sample).split("/")[-2] for sample in forward.sample_ids.tolist()]
            matches = [self.labels[target] == folder for target, folder in zip(forward.targets, folders, strict=True)]
            log_value(engine, "matching", np.mean(matches))
            return 0 * forward.outputs.sum()

        add_loss_term(engine, "nothing", term)
        publish_average(engine, "start", self.start)


class Mishap:
    """Does something at one step on one rank, unless the file 'mishap' says that it has happened."""

    def __init__(self, step, action, on_rank=0):
        self.step, self.action, self.on_rank = step, action, on_rank

    def attach(self, engine):
        engine.add_event_handler(Events.ITERATION_COMPLETED(once=self.step), self.act)

    def act(self, engine):
        if rank() != self.on_rank or os.path.exists("mishap"):
            return
        open("mishap", "w").close()
        if self.action == "terminate":
            engine.terminate()
        elif self.action == "raise":
            raise RuntimeError("planted failure")
        else:
            for name in self.action.split():
                signal.raise_signal(getattr(signal, name))


class Kills:
    """Kills its process at each step for which there is a file 'kill_STEP', and removes that."""

    def attach(self, engine):
        engine.add_event_handler(Events.ITERATION_COMPLETED, self.act)

    def act(self, engine):
        if rank() == 0 and os.path.exists(order := f"kill_{engine.state.iteration}"):
            os.remove(order)
            signal.raise_signal(signal.SIGKILL)


class Notes:
    """Declares nothing, like a handler that only reports to a tracking service."""

    def __init__(self, title="run"):
        self.title = title

    def attach(self, engine):
        engine.add_event_handler(Events.COMPLETED, lambda engine: print("noted", self.title))


class RenamableNotes(Notes):
    changeable_options = ("title",)


class LateSignal:
    def __init__(self, evaluator):
        self.evaluator = evaluator

    def attach(self, engine):
        self.evaluator.add_event_handler(Events.STARTED, lambda engine: signal.raise_signal(signal.SIGUSR1))


def not_a_number(num_classes):
    model = Net(num_classes)
    model.head.bias.data.fill_(torch.nan)
    return model
