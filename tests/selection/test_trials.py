from dataclasses import replace

import numpy as np
import pytest
import torch

from ignite_cls.autoconfig.stacks import Design
from ignite_cls.evaluation.features import Extracted
from ignite_cls.evaluation.intervals import with_interval
from ignite_cls.models.members import Member
from ignite_cls.optim.ridge import Labels, Ridge
from ignite_cls.selection.trials import Pass, Trial, Trials, logits_of_the_choice, whole
from ignite_cls.tasks.headlines import Ratio


def test_with_labels_at_random_the_best_of_many_heads_is_estimated_at_chance():
    """Their errors are not independent, as those of guesses are: each sample's label is in the others' logits."""
    generator, count, flattered, estimated = torch.Generator().manual_seed(0), 60, [], []
    for _ in range(16):
        trials = Trials(Labels(torch.eye(2)[np.arange(count) % 2], np.arange(count)))
        members = [Member(f"start{number}", (16, 16), (), (), grid=False) for number in range(20)]
        for member in members:
            blocks = [torch.randn(count, 30, generator=generator) for _ in whole(member).blocks]
            trials.passes[whole(member)] = Pass(Extracted(np.arange(count), blocks), 0, 0)
        trials.run((member,) for member in members)
        unnested = [replace(trial, help_from_fold=()) for trial in trials.done]
        flattered.append(trials.labels.score(logits_of_the_choice(unnested, trials.labels)))
        estimated.append(trials.labels.score(logits_of_the_choice(trials.done, trials.labels)))
    assert np.mean(flattered) > 0.54 > np.mean(estimated) > 0.46


@pytest.mark.parametrize("width", [5, 80])
def test_nested_outputs_are_those_of_the_subset_alone(width):
    features = torch.randn(40, width, generator=torch.Generator().manual_seed(0)) / width**0.5
    labels = Labels(torch.eye(3)[np.arange(40) % 3], np.arange(40) ** 2 // 120)
    is_kept = labels.groups % 4 != 1
    (nested,) = Ridge.of_products(labels, features @ features.T).nested(0.1, [is_kept])
    alone = Ridge.of_products(labels.keeping(is_kept), features[is_kept] @ features[is_kept].T).out_of_fold(0.1)
    torch.testing.assert_close(nested, alone, atol=2e-3, rtol=0)


def test_the_interval_of_out_of_fold_guesses_covers_chance():
    generator, labels, misses = (
        torch.Generator().manual_seed(0),
        Labels(torch.eye(2)[np.arange(80) % 2], np.arange(80)),
        [],
    )
    for _ in range(200):
        features = torch.randn(80, 200, generator=generator) / 200**0.5
        outputs = Ridge.of_products(labels, features @ features.T).out_of_fold(1.0)
        score = Ratio((outputs.argmax(dim=1) == labels.targets.argmax(dim=1)).numpy().astype(float), np.ones(80))
        intervals = [with_interval(score, labels.groups, is_out_of_fold) for is_out_of_fold in (False, True)]
        misses.append([not each["low"] <= 0.5 <= each["high"] for each in intervals])
    plain, widened = np.mean(misses, axis=0)
    assert widened <= 0.05 < plain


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
