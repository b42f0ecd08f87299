import math

import numpy as np
import pytest
import torch
from ignite.engine import Engine
from torch import nn

from ignite_cls import handlers
from ignite_cls.handlers.core.run_state import run_state


@pytest.mark.parametrize("decay, warmup", [(None, True), (0.9, True), (0.9, False)])
@pytest.mark.parametrize("gate, window", [(False, None), (True, None), (True, 3)])
@pytest.mark.parametrize("start", [0, 7])
def test_ema_matches_numpy(decay, warmup, gate, window, start):
    rng = np.random.default_rng(0)
    losses, values = rng.random(40), rng.normal(size=(40, 2))
    losses[[7, 15]], losses[20] = np.nan, np.inf
    model = nn.BatchNorm1d(1).double()

    def step(engine, index):
        model.weight.data[0], model.running_mean[0] = values[index]
        model.num_batches_tracked.fill_(index)
        return {"loss": losses[index]}

    engine = Engine(step)
    ema = handlers.ModelEMA(model, decay, warmup=warmup, loss_gate=gate, gate_window=window, start_step=start)
    ema.attach(engine)
    engine.run(range(40))

    finite = [k for k in range(start, 40) if np.isfinite(losses[k])]
    joined = [
        k for n, k in enumerate(finite) if not gate or losses[k] <= losses[finite[: n + 1][-(window or 99) :]].mean()
    ]
    average = values[joined].mean(axis=0) if decay is None else values[joined[0]]
    for n, k in enumerate(joined[1:] if decay else (), 1):
        kept = min(decay, (1 + n) / (10 + n)) if warmup else decay
        average = kept * average + (1 - kept) * values[k]
    np.testing.assert_allclose([ema.module.weight.item(), ema.module.running_mean.item()], average, atol=1e-12)
    assert (ema.module.num_batches_tracked, ema.share) == (joined[-1], len(joined) / (40 - start))


def test_ema_keeps_masks_half_precision_and_constant_losses():
    model = nn.Linear(1, 1).bfloat16()
    model.register_buffer("mask", torch.tensor([0, -math.inf]))
    ema = handlers.ModelEMA(model, loss_gate=True)
    for _ in range(50):
        ema.update(0.1)
    assert (ema.module.weight.dtype, ema.module.mask.tolist(), ema.share) == (torch.float32, [0, -math.inf], 1)


def test_two_averages_on_one_engine_keep_their_own_names():
    model, engine = nn.Linear(1, 1), Engine(lambda engine, loss: loss)
    averages = [handlers.ModelEMA(model), handlers.ModelEMA(model, 0.5), handlers.ModelEMA(model, save_as="mean")]
    for average in averages:
        average.attach(engine)
    engine.run([1.0])
    assert run_state(engine).averages == dict(zip(("ema", "ema2", "mean"), (a.module for a in averages), strict=True))
    with pytest.raises(ValueError, match="already saved as 'mean'"):
        handlers.ModelEMA(model, save_as="mean").attach(engine)


@pytest.mark.parametrize("name", ["model", "best", "../x", "", "best_ema"])
def test_a_name_that_would_clash_or_leave_the_folder_is_refused(name):
    with pytest.raises(ValueError, match="cannot be called"):
        handlers.ModelEMA(nn.Linear(1, 1), save_as=name)
