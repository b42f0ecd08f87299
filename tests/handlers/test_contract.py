import copy
import doctest
import importlib
import inspect
import io
import math
import pkgutil

import pytest
import torch
from ignite.engine import Engine
from torch import nn

from ignite_cls import handlers
from ignite_cls.handlers import schedules
from ignite_cls.handlers.core.handler import Handler
from tests.support.tiny_trainer import batch_of, small_model

FOUND = pkgutil.walk_packages(handlers.__path__, "ignite_cls.handlers.")
MODULES = [importlib.import_module(found.name) for found in FOUND]


HANDLERS = sorted(
    {
        kind
        for module in MODULES
        for _, kind in inspect.getmembers(module, inspect.isclass)
        if kind.__module__ == module.__name__ and hasattr(kind, "stage") and not kind.__subclasses__()
    },
    key=lambda kind: kind.__name__,
)


@pytest.mark.parametrize("module", [*MODULES, importlib.import_module("ignite_cls.models")], ids=lambda m: m.__name__)
def test_docstring_examples(module):
    assert doctest.testmod(module).failed == 0


def test_the_search_finds_the_handlers_and_the_metrics():
    assert len(HANDLERS) >= 17 and inspect.getmodule(handlers.AUROC) in MODULES


@pytest.mark.parametrize("kind", HANDLERS)
def test_every_handler_is_public_and_has_an_example(kind):
    assert kind.__name__ in handlers.__all__ and ".attach(" in kind.__doc__


def comparable(state):
    if isinstance(state, dict):
        return {key: comparable(value) for key, value in state.items() if key not in ("seconds", "sizes")}
    return state.tolist() if isinstance(state, torch.Tensor) else state


@pytest.mark.parametrize(
    "kind",
    [kind for kind in HANDLERS if kind.state_dict is not Handler.state_dict and kind is not handlers.ResumableLoader],
)
def test_every_stateful_handler_saves_loads_and_continues(kind):
    def set_up(folder):
        model = small_model()
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)

        def step(engine, batch):
            inputs, targets = batch_of(engine.state.iteration)
            optimizer.zero_grad()
            is_bad = kind is handlers.NonFiniteGuard and engine.state.iteration == 2
            loss = nn.functional.cross_entropy(model(inputs), targets) * (math.nan if is_bad else 1)
            loss.backward()
            optimizer.step()
            engine.state.metrics["acc"] = 1 / engine.state.epoch
            return loss

        offered = {"model": model, "optimizer": optimizer, "output_dir": folder, "patience": 9, "every": 2}
        offered |= {"evaluate": lambda module: {"acc": 0.5}, "loss_gate": True, "gate_window": 5, "every_epochs": 1}
        offered["schedule"] = schedules.ReduceLROnPlateau(patience=0)
        handler = kind(**{name: offered[name] for name in inspect.signature(kind).parameters if name in offered})
        engine = Engine(step)
        handler.attach(engine)
        return engine, model, handler

    def batches(first):
        return [{"skipped": {f"{step}.jpg": "bad"} if step % 5 == 0 else {}} for step in range(first, 12)]

    engine, whole_model, whole = set_up("whole")
    untouched = comparable(copy.deepcopy(whole.state_dict()))
    engine.run(batches(0), max_epochs=4, epoch_length=3)

    engine, first_model, first = set_up("halves")
    engine.run(batches(0), max_epochs=2, epoch_length=3)
    file = io.BytesIO()
    torch.save(first.state_dict(), file)
    engine, model, second = set_up("halves")
    model.load_state_dict(first_model.state_dict())
    second.load_state_dict(torch.load(io.BytesIO(file.getvalue()), weights_only=True))
    assert comparable(second.state_dict()) == comparable(first.state_dict()) != untouched
    engine.load_state_dict({"iteration": 6, "epoch_length": 3, "max_epochs": 4})
    engine.run(batches(6))
    assert repr(comparable(second.state_dict())) == repr(comparable(whole.state_dict()))
    assert torch.equal(model[0].weight, whole_model[0].weight)
