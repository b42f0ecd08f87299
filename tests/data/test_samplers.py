from collections import Counter

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from ignite_cls.config.loading import load_config
from ignite_cls.data.reweighing import FirstOrderRules, OrderRules
from ignite_cls.data.samplers import BalancedSampler, PlainSampler, Population, WeightedSampler
from ignite_cls.experiment.build import build_experiment
from ignite_cls.handlers.loading.order import Quota, TrainingOrder
from tests.support.configs import merged, with_mishap


def epochs(sampler, quotas, count, classes=None, aspects=None):
    """The samples of each of so many epochs."""
    order = TrainingOrder(sampler.buckets(Population(quotas, 10**6, 1, lambda: classes, aspects)), seed=0)
    return [
        np.concatenate([quota.draw(rng) for bucket in order.buckets for quota in bucket.quotas])
        for rng in map(np.random.RandomState, range(count))
    ]


def everything(size, count=None):
    return [Quota(np.arange(size), count or size)]


@given(st.lists(st.integers(0, 4), min_size=1, max_size=60))
def test_the_balanced_sampler_shows_classes_equally(classes):
    classes = np.array(classes)
    (epoch,) = epochs(BalancedSampler(), everything(len(classes)), 1, classes)
    counts = Counter(classes[epoch])
    assert counts.keys() == set(classes) and counts.total() == len(classes)
    assert max(counts.values()) - min(counts.values()) <= 1


def test_it_reaches_every_class_when_an_epoch_is_too_short_for_all():
    assert set(np.concatenate(epochs(BalancedSampler(), everything(50, 20), 40, np.arange(50)))) == set(range(50))


def test_it_keeps_the_weights_of_a_mix(classifier, pictures):
    sources = {
        name: {"name": "ImageFolder", "data_dir": str(pictures / name), "weight": weight}
        for name, weight in (("train", 1), ("val", 3))
    }
    dataset = {"name": "MixedDataSet", "sources": sources, "samples_per_epoch": 120}
    config = merged(classifier, Train={"dataset": dataset, "sampler": {"name": "BalancedSampler"}})
    feed = build_experiment(load_config(config)).training
    ids = np.concatenate([request.ids for request in feed.order.requests(0, feed.steps_per_epoch)])
    seen = Counter(tuple(feed.maker.samples.name(sample).split("/")[-3:-1]) for sample in ids)
    assert seen == {(folder, name): count for folder, count in (("train", 10), ("val", 30)) for name in "abc"}


@given(st.lists(st.sampled_from([0, 0.01, 0.3, 1, 2.5]), min_size=1, max_size=40).filter(any))
def test_each_epoch_takes_a_sample_as_often_as_its_weight_says_give_or_take_one(weights):
    expected = np.array(weights) * len(weights) / sum(weights)
    (epoch,) = epochs(WeightedSampler(weights, len(weights)), everything(len(weights)), 1)
    assert len(epoch) == len(weights) and np.abs(np.bincount(epoch, minlength=len(weights)) - expected).max() < 1 + 1e-9


@pytest.mark.parametrize("aspects", [None, np.arange(1000) % 3], ids=["plain", "in buckets"])
def test_over_many_epochs_the_fractions_even_out(aspects):
    weights = np.random.default_rng(0).uniform(0.1, 2, 1000)
    seen = np.bincount(np.concatenate(epochs(WeightedSampler(weights, 1000), everything(1000), 400, None, aspects)))
    assert seen.min() > 0 and np.abs(seen / 400 - weights / weights.mean()).max() < 0.12


def test_a_rare_aspect_ratio_is_not_rounded_away():
    aspects = np.array([1] * 99 + [7])
    assert 99 in epochs(PlainSampler(), everything(100, 10), 1, None, aspects)[0]


@pytest.mark.parametrize("values, message", [([1], "48 finite"), ([-1] * 48, "0 or more"), ([0] * 48, "weight of 0")])
def test_unusable_weights_are_refused(cli, classifier, values, message):
    sampler = {"name": "tests.plugins.GivenWeights", "values": values}
    assert message in cli("train", merged(classifier, Train={"sampler": sampler}), status=2).err


def test_a_run_keeps_the_rules_that_it_began_with(cli, classifier, monkeypatch):
    sampler = {"name": "tests.plugins.GivenWeights", "values": np.linspace(0.1, 2, 48).tolist()}
    config = with_mishap(merged(classifier, Train={"sampler": sampler}), 3, "SIGTERM")
    with monkeypatch.context() as patch:
        patch.setattr(OrderRules, "version", FirstOrderRules.version)
        cli("train", config, status=143)
        cli("train", config, "-o", "Global.output_dir=twin")
    stored = torch.load("run/latest.pth")
    del stored["run"]["order_version"]  # as release 0.1.0 wrote it
    torch.save(stored, "run/latest.pth")
    for folder in ("run", "new"):
        cli("train", config, "-o", f"Global.output_dir={folder}")
    run, twin, new = (torch.load(f"{name}/latest.pth")["state_dict"]["head.bias"] for name in ("run", "twin", "new"))
    assert torch.equal(run, twin) and not torch.equal(run, new)
