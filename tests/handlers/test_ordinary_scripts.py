"""The handlers on create_supervised_trainer, with a separate evaluator."""

import copy
import io
import itertools
import math
from pathlib import Path

import pytest
import torch
from ignite.engine import Engine, Events, create_supervised_evaluator, create_supervised_trainer
from ignite.handlers import Checkpoint, LinearCyclicalScheduler
from ignite.metrics import MeanSquaredError, RunningAverage
from torch import nn
from torch.optim import lr_scheduler

from ignite_cls import handlers
from ignite_cls.handlers import schedules
from ignite_cls.handlers.core.best_score import direction
from tests.handlers.test_contract import HANDLERS
from tests.support.runs import records

BATCHES = [(torch.full((2, 1), 0.1 * k), torch.full((2, 1), 0.3 * k)) for k in range(10)]


@pytest.fixture
def model():
    torch.manual_seed(0)
    return nn.Linear(1, 1)


@pytest.fixture
def optimizer(model):
    return torch.optim.SGD(model.parameters(), lr=0.1)


@pytest.fixture
def trainer(model, optimizer):
    return create_supervised_trainer(model, optimizer, nn.MSELoss())


def scripted(name, values):
    """An evaluator that gives these scores in turn, and then the last one."""
    scores = itertools.chain(values, itertools.repeat(values[-1]))
    return Engine(lambda engine, batch: engine.state.metrics.update({name: next(scores)}))


@pytest.mark.parametrize("evaluates_first", [True, False])
@pytest.mark.parametrize("event", [Events.EPOCH_COMPLETED, Events.ITERATION_COMPLETED(every=10)])
def test_scores_of_a_separate_evaluator_stop_and_select(trainer, model, evaluates_first, event, caplog):
    evaluator = scripted("mse", [3, 1, 2])
    steps = [
        lambda: trainer.add_event_handler(event, lambda: evaluator.run([0])),
        lambda: handlers.attach_all(
            trainer, handlers.ModelCheckpoint("run", model, metric="mse"), handlers.EarlyStopping(2, "mse")
        ),
    ]
    for step in steps[:: 1 if evaluates_first else -1]:
        step()
    assert trainer.run(BATCHES, max_epochs=9).epoch == 4
    assert torch.load("run/best.pth")["metrics"] == {"mse": 1, "best_epoch": 2, "best_step": 20}
    assert not [record for record in caplog.records if record.levelname == "WARNING"]


@pytest.mark.parametrize("is_named", [True, False])
def test_of_two_evaluators_one_is_named_or_the_guess_is_told(trainer, is_named, caplog):
    validation, training = scripted("acc", [0.5]), scripted("acc", [k / 10 for k in range(9)])
    trainer.add_event_handler(Events.EPOCH_COMPLETED, lambda: (validation.run([0]), training.run([0])))
    handlers.attach_all(trainer, handlers.EarlyStopping(1), evaluator=validation if is_named else None)
    assert trainer.run(BATCHES, max_epochs=5).epoch == (2 if is_named else 5)
    assert caplog.text.count("the last one counts") == (not is_named)


def test_scores_that_are_copied_over_count_once(trainer):
    evaluator = scripted("acc", [0.5])
    trainer.add_event_handler(Events.EPOCH_COMPLETED, lambda: trainer.state.metrics.update(evaluator.run([0]).metrics))
    handlers.EarlyStopping(3).attach(trainer)
    assert trainer.run(BATCHES, max_epochs=9).epoch == 4


@pytest.mark.parametrize("evaluates", [True, False])
def test_a_score_that_never_appears_is_told(trainer, model, optimizer, evaluates, caplog):
    evaluator = scripted("accuracy", [0.5])
    trainer.add_event_handler(Events.EPOCH_COMPLETED, lambda: evaluates and evaluator.run([0]))
    plateau = handlers.LRSchedule(optimizer, schedules.ReduceLROnPlateau())
    handlers.attach_all(trainer, plateau, handlers.EarlyStopping(1), handlers.ModelCheckpoint("run", model))
    trainer.run(BATCHES, max_epochs=3)
    assert caplog.text.count("watches 'acc'") == 3 and ("the scores are accuracy" in caplog.text) == evaluates


def test_handlers_on_the_evaluator_are_told_to_move(trainer, caplog):
    evaluator = scripted("acc", [0.5])
    trainer.add_event_handler(Events.EPOCH_COMPLETED, lambda: evaluator.run([0]))
    handlers.EarlyStopping(1).attach(evaluator)
    trainer.run(BATCHES, max_epochs=3)
    assert caplog.text.count("Attach them to the trainer") == 1


def test_the_direction_of_a_score(caplog):
    lower = ["mse", "val_RMSE", "valLoss", "eval/mae", "wer", "top1_error", "perplexity", "L1", "loss_val"]
    higher = ["acc", "val_accuracy", "mAP", "F1", "norm_edit_dis", "R2", "top5", "mIoU"]
    assert {direction(name, None) for name in lower} == {-1} and {direction(name, None) for name in higher} == {1}
    assert direction("wobble", "min") == -1 and not caplog.text
    assert direction("wobble", None) == 1 and "A higher 'wobble' is assumed" in caplog.text


def test_the_average_follows_the_optimizer_under_accumulation(model, optimizer):
    trainer = create_supervised_trainer(model, optimizer, nn.MSELoss(), gradient_accumulation_steps=5)
    ema, weights = handlers.ModelEMA(model, decay=None, optimizer=optimizer), []
    ema.attach(trainer)
    optimizer.register_step_post_hook(lambda *_: weights.append(model.weight.item()))
    trainer.run(BATCHES, max_epochs=2)
    assert ema.state_dict()["counts"][0] == len(weights) == 4
    assert ema.module.weight.item() == pytest.approx(sum(weights) / 4)


def test_a_guard_vetoes_only_its_own_optimizer():
    models = [nn.Linear(1, 1), nn.Linear(1, 1)]
    optimizers, before = [torch.optim.SGD(each.parameters(), lr=0.1) for each in models], copy.deepcopy(models)

    def step(engine, batch):
        for model, optimizer, factor in zip(models, optimizers, (batch, 1), strict=True):
            optimizer.zero_grad()
            (model(torch.ones(1)) * factor).backward()
            optimizer.step()
        return 1.0

    trainer, averages = Engine(step), [handlers.ModelEMA(each) for each in models]
    handlers.attach_all(trainer, *map(handlers.NonFiniteGuard, optimizers), *averages)
    trainer.run([math.nan, 1])
    moved = [(old.bias - new.bias).item() for old, new in zip(before, models, strict=True)]
    assert moved == pytest.approx([0.1, 0.2]) and [each.share for each in averages] == [0.5, 1]


def test_a_running_average_is_logged_with_the_training_and_may_be_watched(trainer, model):
    RunningAverage(output_transform=lambda loss: loss).attach(trainer, "running_loss")
    handlers.attach_all(
        trainer, handlers.MetricsFile("run"), handlers.ModelCheckpoint("run", model, metric="running_loss")
    )
    trainer.run(BATCHES, max_epochs=2)
    assert [(record["split"], "running_loss" in record) for record in records()] == [("train", True)] * 2
    assert Path("run/best.pth").exists()


def test_a_wrong_order_is_told_and_attach_all_mends_it(model, caplog):
    def made():
        return handlers.ModelCheckpoint("run", model), handlers.Evaluation(model, dict), handlers.ModelEMA(model)

    handlers.attach_all(Engine(print), *made())
    assert not caplog.text
    trainer = Engine(print)
    for handler in made():
        handler.attach(trainer)
    assert "ModelEMA is attached after ModelCheckpoint" in caplog.text


@pytest.mark.parametrize(
    "make",
    [
        lambda optimizer: lr_scheduler.LinearLR(optimizer, 0.1),
        lambda optimizer: lr_scheduler.OneCycleLR(optimizer, 0.1, total_steps=21),
        lambda optimizer: lr_scheduler.MultiStepLR(optimizer, [3, 12]),
    ],
)
def test_a_torch_scheduler_gives_the_rates_of_a_plain_loop_over_a_resume(model, make):
    plain, expected, seen = torch.optim.SGD(model.parameters(), lr=0.1), [], []
    scheduler = make(plain)
    for _ in range(20):
        expected.append(plain.param_groups[0]["lr"])
        plain.step()
        scheduler.step()
    for epochs in (1, 2):
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        optimizer.register_step_pre_hook(lambda own, *_: seen.append(own.param_groups[0]["lr"]))
        trainer, schedule = (
            create_supervised_trainer(model, optimizer, nn.MSELoss()),
            handlers.LRSchedule(optimizer, make(optimizer)),
        )
        saver = handlers.ModelCheckpoint("run", model, optimizer, to_save={"schedule": schedule}, metric=None)
        handlers.attach_all(trainer, schedule, saver)
        saver.resume(trainer, epochs)
        trainer.run(BATCHES, max_epochs=epochs)
    assert seen == expected


def test_what_a_handler_cannot_take_is_refused_at_construction(model, optimizer):
    evaluator = create_supervised_evaluator(model)
    for make in (
        lambda: handlers.LRSchedule(optimizer, lr_scheduler.ReduceLROnPlateau(optimizer)),
        lambda: handlers.LRSchedule(optimizer, LinearCyclicalScheduler(optimizer, "lr", 0, 1, 10)),
        lambda: handlers.Evaluation(model, evaluator),
        lambda: handlers.Evaluation(evaluator, BATCHES),
    ):
        with pytest.raises(ValueError):
            make()


def test_an_evaluator_scores_the_model_and_its_average(trainer, model):
    evaluator, ema, results = (
        create_supervised_evaluator(model, {"mse": MeanSquaredError()}),
        handlers.ModelEMA(model),
        {},
    )
    handlers.attach_all(trainer, handlers.Evaluation(model, evaluator, loader=BATCHES), ema)
    handlers.on_evaluation(trainer, lambda engine, result: results.update({result.model: result.scores["mse"]}))
    trainer.run(BATCHES)
    inputs, targets = map(torch.cat, zip(*BATCHES, strict=True))
    expected = {
        name: nn.functional.mse_loss(each(inputs), targets).item()
        for name, each in (("model", model), ("ema", ema.module))
    }
    assert results == pytest.approx(expected) and results["model"] != results["ema"]


@pytest.mark.parametrize("name, keys", [("label", None), ("kind", ("pixels", "kind"))])
def test_mixup_takes_a_dict(name, keys):
    trainer = Engine(lambda engine, batch: batch)
    handlers.Mixup(2, alpha=50, keys=keys).attach(trainer)
    batch = trainer.run([{"pixels": torch.arange(2.0).reshape(2, 1, 1, 1), name: torch.arange(2), "path": "a"}]).output
    assert batch["path"] == "a" and batch["pixels"].flatten().tolist() == pytest.approx(batch[name][:, 1].tolist())
    assert 0 < batch[name][0, 0] < 1


@pytest.mark.parametrize("kind", HANDLERS)
def test_every_handler_goes_into_ignites_checkpoint(kind, model, optimizer, trainer):
    arguments = {
        **{"model": model, "optimizer": optimizer, "output_dir": "run", "patience": 9, "evaluate": dict, "seconds": 9},
        **{"schedule": schedules.ConstLR(), "num_classes": 2, "max_norm": 1, "dataset": BATCHES, "parts": ["bias"]},
        "score_batch": dict,
    }
    names = kind.__init__.__code__.co_varnames[: kind.__init__.__code__.co_argcount]
    objects, file = (
        {"trainer": trainer, "handler": kind(**{k: v for k, v in arguments.items() if k in names})},
        io.BytesIO(),
    )
    trainer.add_event_handler(Events.COMPLETED, Checkpoint(objects, lambda content, *_: torch.save(content, file)))
    trainer.run(BATCHES)
    stored = torch.load(io.BytesIO(file.getvalue()))
    Checkpoint.load_objects(objects, stored)
    assert stored["handler"].keys() == objects["handler"].state_dict().keys()
