import copy
import doctest
import importlib
import inspect
import io
import math
import pkgutil
from pathlib import Path

import numpy as np
import pytest
import torch
from ignite.engine import Engine, Events
from torch import nn

from ignite_cls import handlers
from ignite_cls.engines import create_trainer
from ignite_cls.handlers import schedules
from ignite_cls.handlers.run_state import run_state
from ignite_cls.muon import ConvMuon, orthogonalised

MODULES = [importlib.import_module(f"ignite_cls.handlers.{m.name}") for m in pkgutil.iter_modules(handlers.__path__)]
HANDLERS = sorted(
    {
        kind
        for module in MODULES
        for _, kind in inspect.getmembers(module, inspect.isclass)
        if kind.__module__ == module.__name__ and hasattr(kind, "stage") and not kind.__subclasses__()
    },
    key=lambda kind: kind.__name__,
)
CPU = torch.device("cpu")


@pytest.mark.parametrize("module", [*MODULES, importlib.import_module("ignite_cls.models")], ids=lambda m: m.__name__)
def test_docstring_examples(module):
    assert doctest.testmod(module).failed == 0


@pytest.mark.parametrize("kind", HANDLERS)
def test_every_handler_is_public_and_has_an_example(kind):
    assert kind.__name__ in handlers.__all__ and ".attach(" in kind.__doc__


def small_model():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4), nn.Linear(4, 2))


def batch_of(step):
    generator = torch.Generator().manual_seed(step)
    return torch.randn(6, 3, generator=generator), torch.randint(2, (6,), generator=generator)


def our_trainer(model, optimizer, criterion=nn.functional.cross_entropy, **options):
    return create_trainer(model, optimizer, criterion, lambda batch: batch, lambda m, x, y: m(x), CPU, 0, **options)


def comparable(state):
    if isinstance(state, dict):
        return {key: comparable(value) for key, value in state.items() if key not in ("seconds", "sizes")}
    return state.tolist() if isinstance(state, torch.Tensor) else state


@pytest.mark.parametrize("kind", [kind for kind in HANDLERS if hasattr(kind, "state_dict")])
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


@pytest.mark.parametrize("amp", [None, torch.float16])
def test_accumulation_and_clipping_match_plain_torch(amp):
    torch.manual_seed(0)
    model = nn.Linear(3, 2)
    plain = copy.deepcopy(model)
    optimizer, plain_optimizer = (torch.optim.SGD(m.parameters(), lr=1) for m in (model, plain))
    scaler = torch.amp.GradScaler("cpu", init_scale=256) if amp else None
    trainer = our_trainer(
        model,
        optimizer,
        lambda out, y: {"loss": nn.functional.cross_entropy(out.float(), y)},
        accumulation_steps=2,
        amp_dtype=amp,
        scaler=scaler,
    )
    handlers.GradientClip(optimizer, 0.3).attach(trainer)
    trainer.run([batch_of(step) for step in range(5)])
    for steps in ((0, 1), (2, 3), (4,)):
        inputs, targets = map(torch.cat, zip(*map(batch_of, steps), strict=True))
        plain_optimizer.zero_grad()
        nn.functional.cross_entropy(plain(inputs), targets).backward()
        nn.utils.clip_grad_norm_(plain.parameters(), 0.3)
        plain_optimizer.step()
    torch.testing.assert_close(model.weight, plain.weight, atol=2e-3 if amp else 1e-6, rtol=0)


@pytest.mark.parametrize("accumulation", [1, 2])
def test_the_guard_leaves_no_trace_of_a_bad_batch(accumulation):
    def trained(batches):
        model = small_model()
        optimizer = torch.optim.AdamW(model.parameters(), fused=True)
        trainer, ema = our_trainer(model, optimizer, accumulation_steps=accumulation), handlers.ModelEMA(model)
        for handler in (handlers.NonFiniteGuard(optimizer, model), handlers.GradientClip(optimizer, 1), ema):
            handler.attach(trainer)
        trainer.run([batch for batch in batches for _ in range(accumulation)])
        return [t.tolist() for m in (model, ema.module) for t in m.state_dict().values() if t.is_floating_point()]

    bad = (torch.full((6, 3), math.nan), torch.zeros(6).long())
    assert trained([batch_of(0), bad, batch_of(1)]) == trained([batch_of(0), batch_of(1)])


def test_the_guard_raises_when_it_persists():
    model = small_model()
    optimizer = torch.optim.SGD(model.parameters())
    trainer = our_trainer(model, optimizer, lambda out, y: out.sum() + math.inf)
    handlers.NonFiniteGuard(optimizer, patience=3).attach(trainer)
    with pytest.raises(handlers.TrainingError, match="3 updates in a row"):
        trainer.run([batch_of(0)] * 9)


def test_a_stop_waits_for_the_update():
    model = small_model()
    trainer = our_trainer(model, torch.optim.SGD(model.parameters()), accumulation_steps=4)
    trainer.add_event_handler(Events.ITERATION_COMPLETED(once=5), lambda engine: engine.terminate())
    assert trainer.run([batch_of(0)] * 20).iteration == 8


def test_frozen_parts_keep_weights_and_statistics_until_their_step():
    model = small_model()
    trainer, seen = our_trainer(model, torch.optim.AdamW(model.parameters())), []
    handlers.Freeze(model, ["0", "1"], until_step=2).attach(trainer)
    start = copy.deepcopy(model.state_dict())
    keys = ("0.weight", "1.running_mean", "2.weight")
    trainer.add_event_handler(
        Events.ITERATION_COMPLETED,
        lambda engine: seen.append([torch.equal(start[k], model.state_dict()[k]) for k in keys]),
    )
    trainer.run([batch_of(0)] * 3)
    assert seen == [[True, True, False]] * 2 + [[False] * 3]
    with pytest.raises(ValueError, match="names no trainable part"):
        handlers.Freeze(model, ["encoder"])


@pytest.mark.parametrize("options", [{"alpha": 1.0}, {"alpha": 0, "cutmix_alpha": 1.0}])
def test_mixed_targets_match_the_mixed_pixels(options):
    engine = Engine(lambda engine, batch: torch.testing.assert_close(batch[0].mean(dim=(2, 3)), batch[1]) or batch[1])
    handlers.Mixup(3, **options).attach(engine)
    torch.manual_seed(0)
    assert engine.run([(torch.eye(3)[..., None, None].expand(3, 3, 8, 8), torch.arange(3))] * 10).output.max() < 1


def test_per_epoch_cosine_matches_torch():
    optimizer, plain = (torch.optim.SGD(nn.Linear(1, 1).parameters(), lr=0.1) for _ in range(2))
    reference, seen = torch.optim.lr_scheduler.CosineAnnealingLR(plain, 5, eta_min=0.01), []
    engine = Engine(lambda engine, batch: seen.append((optimizer.param_groups[0]["lr"], reference.get_last_lr()[0])))
    engine.add_event_handler(Events.EPOCH_COMPLETED, lambda engine: (plain.step(), reference.step()))
    handlers.LRSchedule(optimizer, schedules.CosineAnnealingLR(min_lr=0.01), interval="epoch").attach(engine)
    engine.run(range(3), max_epochs=5)
    np.testing.assert_allclose(*zip(*seen, strict=True))


@pytest.mark.parametrize(
    "options, steps",
    [
        ({"every_steps": [15, 4], "every_epochs": None}, [19, 23, 25]),
        ({"every_steps": 10, "every_epochs": [2, 2]}, [10, 20, 25]),
        ({"every_epochs": [150, 10], "at_start": True}, [0, 25]),
    ],
)
def test_evaluation_triggers(options, steps):
    engine, seen = Engine(lambda engine, batch: None), []
    handlers.Evaluation(small_model(), lambda module: seen.append(engine.state.iteration) or {}, **options).attach(
        engine
    )
    engine.run(range(5), max_epochs=5)
    assert seen == steps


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
