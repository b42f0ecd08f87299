from collections import Counter
from pathlib import Path

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from ignite_cls.config.loading import load_config
from ignite_cls.experiment.build import build_experiment
from ignite_cls.handlers.loading.order import Bucket, Quota, TrainingOrder
from tests.support.configs import merged


def order_of(count, batch_size, **options):
    return TrainingOrder([Bucket([Quota(np.arange(count), count)], batch_size)], seed=3, **options)


@given(st.integers(1, 60), st.integers(1, 6), st.integers(1, 3), st.integers(0, 40))
def test_epochs_visit_everything_and_any_step_can_be_first(count, batch_size, ranks, start):
    order = order_of(count, batch_size * ranks)
    steps = order.steps_per_epoch
    whole = list(order.requests(0, 41 + steps))
    shards = [list(order.requests(0, steps, rank, ranks)) for rank in range(ranks)]
    assert {sample for shard in shards for request in shard for sample in request.ids} == set(range(count))
    assert all(len(request.ids) >= min(2, batch_size) for shard in shards for request in shard)
    for step in range(steps - 1):
        shared = sorted(pair for shard in shards for pair in zip(shard[step].ids, shard[step].seeds, strict=True))
        assert shared == sorted(zip(whole[step].ids, whole[step].seeds, strict=True))
    resumed = next(order.requests(start, start + 1))
    assert (resumed.ids.tolist(), resumed.seeds.tolist()) == (whole[start].ids.tolist(), whole[start].seeds.tolist())


def test_epochs_reshuffle_and_drop_last_drops():
    first, second = order_of(50, 40, last_batch="drop").requests(0, 2)
    assert len(set(first.ids)) == 40 and first.ids.tolist() != second.ids.tolist()


def epoch_names(config, epoch=0):
    experiment = build_experiment(load_config(config))
    feed, steps = experiment.training, experiment.training.steps_per_epoch
    requests = feed.order.requests(epoch * steps, (epoch + 1) * steps)
    return [feed.maker.samples.name(sample) for request in requests for sample in request.ids]


def test_ratio_list_draws_again_each_epoch(recogniser, words):
    dataset = {
        "name": "SimpleDataSet",
        "label_file_list": [str(words / "train.txt"), str(words / "val.txt")],
        "ratio_list": [0.25, 0.5],
    }
    first, second = (epoch_names(merged(recogniser, Train={"dataset": dataset}), epoch) for epoch in (0, 1))
    assert Counter(Path(name).parent.name for name in set(first)) == {"train": 40, "val": 10}  # 10.5 rounds to even
    assert set(first) != set(second)


def test_sources_mix_by_weight_and_only_real_ones_are_split(recogniser, words):
    sources = {
        "drawn": {"name": "SyntheticText", "num_samples": 500, "weight": 1},
        "real": {
            "name": "SimpleDataSet",
            "label_file_list": str(words / "val.txt"),
            "weight": 3,
            "augment": ["SceneAug"],
        },
    }
    config = merged(
        recogniser, Train={"dataset": {"name": "MixedDataSet", "sources": sources, "samples_per_epoch": 96}}
    )
    config["Eval"] = {"split": 0.2}
    names = epoch_names(config)
    assert Counter(name.startswith("Synthetic") for name in names) == {True: 24, False: 72}
    assert len({name for name in names if not name.startswith("Synthetic")}) == 17


def test_a_split_is_stratified_and_the_same_for_every_seed(classifier):
    held_out = []
    for seed in (1, 2):
        config = merged(classifier, Global={"seed": seed}) | {"Eval": {"split": 0.25}}
        splits = build_experiment(load_config(config)).splits
        held_out.append({source.name(row) for source, row in splits.evaluation["eval"].samples})
        assert Counter(splits.evaluation["eval"].samples.labels()) == dict.fromkeys("abc", 4)
        assert not held_out[-1] & {source.name(row) for source, row in splits.training.samples}
    assert held_out[0] == held_out[1]
