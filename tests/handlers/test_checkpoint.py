import math
from pathlib import Path

import numpy as np
import pytest
import torch
from ignite.engine import Engine
from torch import nn

from ignite_cls import handlers
from ignite_cls.handlers.core.run_state import run_state
from tests.support.tiny_trainer import small_model


@pytest.mark.parametrize(
    "metric, scores, best_epoch",
    [
        ("acc", [math.nan, 0.5, math.nan, 0.4], 2),
        ("acc", [0.5, np.float32(0.5), 0.1], 2),
        ("loss", [3, 1, math.nan, 2], 2),
    ],
)
def test_the_best_checkpoint(metric, scores, best_epoch):
    engine = Engine(lambda engine, batch: engine.state.metrics.update({metric: scores[engine.state.epoch - 1]}))
    handlers.ModelCheckpoint(".", small_model(), metric=metric).attach(engine)
    engine.run([0], max_epochs=len(scores))
    assert torch.load("best.pth")["epoch"] == run_state(engine).best["model"]["best_epoch"] == best_epoch


def test_checkpoints_are_snapshots_and_pruning_spares_other_files():
    model = nn.Linear(1, 1)
    Path("epoch_99.pth").write_text("not ours")
    engine = Engine(lambda engine, batch: model.bias.data.fill_(engine.state.iteration))
    handlers.ModelCheckpoint(".", model, every_steps=1, keep_last=9).attach(engine)
    engine.run(range(12))
    assert {
        torch.load(f)["global_step"]: torch.load(f)["state_dict"]["bias"].item() for f in Path().glob("iter_*")
    } == {k: k for k in range(4, 13)}
    assert Path("epoch_99.pth").exists()


def test_latest_is_saved_by_the_clock():
    engine = Engine(lambda engine, batch: None)
    handlers.ModelCheckpoint(".", nn.Linear(1, 1), every_minutes=1e-9).attach(engine)
    engine.run(range(7))
    assert torch.load("latest.previous.pth")["global_step"] == 6


def test_a_state_that_would_not_load_is_refused_at_the_first_save():
    class Careless:
        def state_dict(self):
            return {"score": np.float64(1)}

    engine = Engine(lambda engine, batch: None)
    handlers.ModelCheckpoint(".", nn.Linear(1, 1), to_save={"mine": Careless()}).attach(engine)
    with pytest.raises(handlers.DataError, match="'mine' holds a float64"):
        engine.run([0])
