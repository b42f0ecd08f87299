import random

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from ignite.engine import Engine, Events
from torch.utils.data import DataLoader, DistributedSampler, WeightedRandomSampler

from ignite_cls.handlers import ModelCheckpoint, ResumableLoader


class Noisy:
    def __init__(self, count):
        self.count, self.read = count, []

    def __len__(self):
        return self.count

    def __getitem__(self, index):
        self.read.append(index)
        return torch.tensor([index, random.random(), np.random.rand(), torch.rand(())], dtype=torch.float64)


def steps_of(loader, done=0, epochs=3):
    """Each step's batch, and a draw such as dropout's."""
    seen = []
    trainer = Engine(lambda engine, batch: seen.append((batch.tolist(), float(torch.rand(())))))
    loader.attach(trainer)
    trainer.load_state_dict({"iteration": done, "epoch_length": len(loader), "max_epochs": epochs})
    trainer.run(loader)
    return seen


def indices(steps):
    return [int(row[0]) for batch, _ in steps for row in batch]


@given(st.integers(1, 20), st.integers(1, 6), st.booleans(), st.floats(0, 0.99))
def test_a_resume_gives_the_remaining_steps_and_reads_nothing_else(count, batch_size, shuffle, share):
    whole = steps_of(ResumableLoader(Noisy(count), batch_size, shuffle, seed=3))
    assert sorted(indices(whole)) == sorted([*range(count)] * 3)
    done, dataset = int(share * len(whole)), Noisy(count)
    assert steps_of(ResumableLoader(dataset, batch_size, shuffle, seed=3), done) == whole[done:]
    assert dataset.read == indices(whole[done:])


@pytest.mark.parametrize("options", [{"num_workers": 2}, {"num_workers": 1, "persistent_workers": True}])
def test_workers_change_nothing(options):
    whole = steps_of(ResumableLoader(Noisy(10), 3, shuffle=True))
    assert steps_of(ResumableLoader(Noisy(10), 3, shuffle=True, **options), done=5) == whole[5:]
    assert indices(whole[:4]) != indices(whole[4:8])
    assert len({row[1] for batch, _ in whole for row in batch}) == 30


def test_a_sampler_is_drawn_anew_for_each_epoch():
    def loader():
        return ResumableLoader(Noisy(10), 4, sampler=WeightedRandomSampler([0] * 5 + [1] * 5, 12), drop_last=True)

    whole = steps_of(loader())
    assert min(indices(whole)) >= 5 and indices(whole[:3]) != indices(whole[3:6])
    assert steps_of(loader(), done=4) == whole[4:]


def test_an_evaluator_may_borrow_it_in_mid_epoch():
    loader, seen = ResumableLoader(range(6), 2), []
    trainer = Engine(lambda engine, batch: seen.extend(batch.tolist()))
    loader.attach(trainer)
    trainer.add_event_handler(Events.ITERATION_COMPLETED(once=1), lambda: seen.append(len(list(loader))))
    trainer.run(loader)
    assert seen == [0, 1, 3, 2, 3, 4, 5]


@pytest.mark.parametrize(
    "options", [{"sampler": DistributedSampler(range(4), 2, 0)}, {"generator": torch.Generator()}, {"workers": 1}]
)
def test_what_it_cannot_honour_is_refused(options):
    with pytest.raises((ValueError, TypeError)):
        ResumableLoader(range(4), **options)


@pytest.mark.parametrize("kind", [DataLoader, ResumableLoader])
def test_without_it_a_resume_in_mid_epoch_warns(kind, caplog):
    for stops in (True, False):
        trainer, loader = Engine(lambda engine, batch: None), kind(range(10))
        saver = ModelCheckpoint("run", torch.nn.Linear(1, 1), metric=None)
        for handler in (loader, saver)[kind is DataLoader :]:
            handler.attach(trainer)
        if stops:
            trainer.add_event_handler(Events.ITERATION_COMPLETED(once=4), lambda engine: engine.terminate())
        assert saver.resume(trainer, max_epochs=1)
        trainer.run(loader, max_epochs=1)
    assert caplog.text.count("after batch 4 of 10") == (kind is DataLoader)
