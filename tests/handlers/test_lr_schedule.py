import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from ignite.engine import Engine, Events
from torch import nn

from ignite_cls import handlers
from ignite_cls.handlers import schedules
from tests.support.configs import merged, with_mishap
from tests.support.runs import records, weights


def test_per_epoch_cosine_matches_torch():
    optimizer, plain = (torch.optim.SGD(nn.Linear(1, 1).parameters(), lr=0.1) for _ in range(2))
    reference, seen = torch.optim.lr_scheduler.CosineAnnealingLR(plain, 5, eta_min=0.01), []
    engine = Engine(lambda engine, batch: seen.append((optimizer.param_groups[0]["lr"], reference.get_last_lr()[0])))
    engine.add_event_handler(Events.EPOCH_COMPLETED, lambda engine: (plain.step(), reference.step()))
    handlers.LRSchedule(optimizer, schedules.CosineAnnealingLR(min_lr=0.01), interval="epoch").attach(engine)
    engine.run(range(3), max_epochs=5)
    np.testing.assert_allclose(*zip(*seen, strict=True))


@given(st.lists(st.integers(0, 4), min_size=1, max_size=20), st.integers(0, 3), st.sampled_from(["acc", "loss"]))
def test_the_plateau_schedule_matches_torch(scores, patience, metric):
    optimizer, plain = (torch.optim.SGD(nn.Linear(1, 1).parameters(), lr=0.1) for _ in range(2))
    options = {"factor": 0.5, "patience": patience, "min_lr": 0.01}
    reference = torch.optim.lr_scheduler.ReduceLROnPlateau(plain, "max" if metric == "acc" else "min", **options)

    def step(engine, batch):
        assert optimizer.param_groups[0]["lr"] == pytest.approx(plain.param_groups[0]["lr"])
        engine.state.metrics[metric] = scores[engine.state.epoch - 1]
        reference.step(engine.state.metrics[metric])

    engine = Engine(step)
    handlers.LRSchedule(optimizer, schedules.ReduceLROnPlateau(metric=metric, **options)).attach(engine)
    engine.run([0], max_epochs=len(scores))


def test_a_plateau_run_resumes_exactly(cli, classifier):
    plateau = {"name": "ReduceLROnPlateau", "patience": 1, "factor": 0.5, "min_delta": 9}
    config = merged(classifier, Global={"epoch_num": 6}, LRScheduler=plateau)
    cli("train", config, "-o", "Global.output_dir=whole")
    cli("train", with_mishap(config, 26, "SIGTERM"), status=143)
    cli("train", with_mishap(config, 26, "SIGTERM"))
    assert [each["lr"] for each in records() if "lr" in each] == [0.01] * 3 + [0.005] * 2 + [0.0025]
    torch.testing.assert_close(weights("run"), weights("whole"), rtol=0, atol=0)


def test_a_restart_runs_the_schedule_again_at_a_lower_rate():
    groups = [
        {"params": nn.Linear(1, 1).parameters()},
        {"params": nn.Linear(1, 1).parameters(), "lr": 0.5, "rate_share": 0.5},
    ]
    optimizer, seen = torch.optim.SGD(groups, lr=1.0), []
    engine = Engine(lambda engine, batch: seen.append([group["lr"] for group in optimizer.param_groups]))
    schedule = schedules.CosineAnnealingLR(min_lr=0.2)
    handlers.LRSchedule(optimizer, schedule, restart_epoch=1, restart_scale=0.1).attach(engine)
    engine.run(range(2), max_epochs=2)
    np.testing.assert_allclose(seen, [[1, 0.5], [0.6, 0.3], [0.1, 0.05], [0.06, 0.03]])
