import numpy as np
import pytest
import torch

from ignite_cls.autoconfig.stacks import Design
from ignite_cls.optim.ridge import Labels
from ignite_cls.selection.trials import Trial, logits_of_the_choice


def test_the_best_of_many_guesses_is_estimated_as_a_guess():
    generator, labels = torch.Generator().manual_seed(0), Labels(torch.eye(2)[np.arange(60) % 2], np.arange(60))
    flattered, estimated = [], []
    for _ in range(40):
        guesses = torch.randn(100, 60, 2, generator=generator)
        trials = [Trial.scored(Design((None,)), each, labels) for each in guesses]
        flattered.append(min(trials, key=lambda trial: trial.rank).score)
        estimated.append(labels.score(logits_of_the_choice(trials, labels)))
    assert np.mean(flattered) > 0.6
    assert np.mean(estimated) == pytest.approx(0.5, abs=0.06)
