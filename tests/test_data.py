import gzip
import os
import pickle
import random
import struct
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from torchvision.transforms.v2 import functional as tv

from ignite_cls.build import build_experiment
from ignite_cls.config.loading import load_config
from ignite_cls.data.caches import DiskCache
from ignite_cls.data.images import as_array, decode
from ignite_cls.data.order import Bucket, Quota, TrainingOrder, balanced
from ignite_cls.data.pipeline import Pixels
from ignite_cls.data.sources import standard
from ignite_cls.data.sources.rendered import SyntheticText
from ignite_cls.data.transforms import batched, parseq, photo
from ignite_cls.data.transforms.text_resize import RatioResize
from ignite_cls.randomness import mix

from .conftest import merged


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


@given(st.lists(st.integers(0, 4), min_size=1, max_size=60))
def test_the_balanced_sampler_shows_classes_equally(classes):
    classes = np.array(classes)
    quotas = balanced([Quota(np.arange(len(classes)), len(classes))], classes)
    counts = Counter(classes[np.concatenate([quota.draw(np.random.RandomState(0)) for quota in quotas])])
    assert counts.total() == len(classes) and max(counts.values()) - min(counts.values()) <= 1


def epoch_names(config, epoch=0):
    experiment = build_experiment(load_config(config), trains=True)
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
        splits = build_experiment(load_config(config), trains=True).splits
        held_out.append({source.name(row) for source, row in splits.evaluation["eval"].samples})
        assert Counter(splits.evaluation["eval"].samples.labels()) == dict.fromkeys("abc", 4)
        assert not held_out[-1] & {source.name(row) for source, row in splits.training.samples}
    assert held_out[0] == held_out[1]


@pytest.mark.parametrize("mode", ["constant", "reflect", "edge", "symmetric"])
def test_batched_crops_and_flips_are_torchvisions_drawn_per_sample(mode):
    image = torch.randint(256, (3, 6, 5), dtype=torch.uint8, generator=torch.Generator().manual_seed(0))
    padded = tv.pad(image, [2], fill=7, padding_mode=mode)
    crops = [padded[:, y : y + 6, x : x + 5] for y in range(5) for x in range(5)]
    ids, images = np.arange(1500), image.permute(1, 2, 0).expand(1500, -1, -1, -1)
    images = batched.Crop((6, 5), 2, mode, 7)(images, batched.Draws(mix(ids, 1), ids, 0, 0))
    images = batched.Flip(2, 0.5)(images, batched.Draws(mix(ids, 1), ids, 0, 1)).permute(0, 3, 1, 2)
    assert {str(x.tolist()) for x in images} == {str(x.tolist()) for crop in crops for x in (crop, tv.hflip(crop))}


@pytest.mark.parametrize(
    "options", [{}, {"interpolation": "bicubic"}, {"interpolation": "nearest"}, {"interpolation": 3}]
)
def test_small_images_are_enlarged_for_training_as_for_evaluation(classifier, options):
    dataset = classifier["Train"]["dataset"] | {"transforms": [{"Resize": options}]}
    config = merged(classifier, Architecture={"input_size": 40}, Train={"dataset": dataset})
    pipelines = build_experiment(load_config(config), trains=True).pipelines
    file, ids, seen = next(Path(dataset["data_dir"]).glob("*/*")), np.arange(1), []
    for pipeline in (pipelines.training, pipelines.evaluation):
        pixels = Pixels.stack([pipeline.load(file.read_bytes())])
        inputs = pipeline.to_inputs(pixels, torch.device("cpu"), batched.Draws(ids, ids, 0, 0))
        seen.append(pipeline.to_pictures(inputs).astype(int))
    assert seen[0].shape == (1, 40, 40, 3) and np.abs(seen[0] - seen[1]).max() <= 2


def test_alternating_flips_show_both_versions_in_two_epochs():
    ids, images = np.arange(20), torch.arange(2).byte().view(1, 1, 2, 1).expand(20, -1, -1, -1)
    first, second = (batched.AlternatingFlip()(images, batched.Draws(ids, ids, epoch, 0)) for epoch in (0, 1))
    assert torch.equal(first, second.flip(2)) and not torch.equal(first, images)


def test_our_resized_crop_filters_as_pillow_does():
    image = Image.fromarray(np.random.default_rng(0).integers(256, size=(90, 90, 3), dtype=np.uint8))
    ours = photo.RandomResizedCrop(32, scale=(1, 1), ratio=(1, 1))(image)
    assert np.abs(ours - np.asarray(image.resize((32, 32), Image.Resampling.BILINEAR)).astype(int)).max() <= 1


@pytest.mark.parametrize("mode", ["RGB", "L"])
def test_each_parseq_operation_changes_the_picture(mode):
    image = Image.fromarray(np.random.default_rng(0).integers(30, 220, size=(32, 100, 3), dtype=np.uint8)).convert(mode)
    unchanged = [k for k, operation in enumerate(parseq.OPERATIONS) if operation(image).tobytes() == image.tobytes()]
    assert len(parseq.OPERATIONS) == 16 and unchanged == ([7] if mode == "L" else [])  # grey has no saturation


def test_multi_size_padding_goes_left_on_pillow_and_right_on_arrays():
    narrow = np.zeros((40, 20, 3), np.uint8)
    assert (RatioResize()(narrow)[1], RatioResize(interpolation="bilinear")(narrow)[1]) == ((32, 64), (0, 32))


def test_the_disk_cache_notices_a_changed_file():
    cache, decodes = DiskCache("cache", "", cache_size=8), []

    def colour():
        return cache.get("a.png", lambda: decodes.append(1) or decode(Path("a.png").read_bytes()))

    Image.new("RGB", (32, 16), "red").save("a.png")
    assert colour().shape == colour().shape == (8, 16, 3) and len(decodes) == 1
    Image.new("RGB", (32, 16), "blue").save("a.png")
    os.utime("a.png", ns=(1, 1))
    assert colour()[0, 0].tolist() == [0, 0, 255]


def test_cifar_in_both_layouts_and_mnist():
    planes = np.random.default_rng(0).integers(256, size=(2, 3072), dtype=np.uint8)
    for folder in ("binary/cifar-10-batches-bin", "pickled", "digits/MNIST/raw"):
        Path(folder).mkdir(parents=True)
    np.column_stack([np.uint8([3, 9]), planes]).tofile("binary/cifar-10-batches-bin/data_batch_2.bin")
    np.column_stack([np.uint8([0, 0]), np.uint8([3, 99]), planes]).tofile("binary/test.bin")
    Path("pickled/data_batch_1").write_bytes(pickle.dumps({b"data": planes, b"labels": [3, 9]}, protocol=2))
    for source in (standard.cifar10("train", "binary"), standard.cifar10("train", "pickled")):
        assert (source.label(0), source.label(1), source.read(1)[0, 1].tolist()) == (
            "cat",
            "truck",
            planes[1, 1::1024].tolist(),
        )
    assert standard.cifar100("test", "binary").label(1) == "99"
    Path("digits/MNIST/raw/t10k-images-idx3-ubyte.gz").write_bytes(
        gzip.compress(struct.pack(">4I", 0x803, 1, 2, 2) + b"abcd")
    )
    Path("digits/MNIST/raw/t10k-labels-idx1-ubyte").write_bytes(struct.pack(">2I", 0x801, 1) + b"\7")
    assert (standard.mnist("test", "digits").read(0).tolist(), standard.mnist("test", "digits").label(0)) == (
        [[97, 98], [99, 100]],
        "7",
    )
    Path("pickled/data_batch_1").write_bytes(pickle.dumps(os.getcwd))
    with pytest.raises(ValueError, match="asks to run"):
        standard.cifar10("train", "pickled")


def rendered(split="train", alphabet="abc123", **options):
    return SyntheticText(
        split, list(alphabet), lambda text: set(text) <= set(alphabet), 25, **{"num_samples": 300} | options
    )


def labels_of(source):
    return {source.label(row) for row in range(len(source))}


def test_rendered_evaluation_strings_are_never_trained_on():
    assert not labels_of(rendered(num_samples=5000, max_length=4)) & labels_of(rendered("test", max_length=4))


def test_no_font_draws_a_glyph_that_it_lacks():
    Path("words.txt").write_text("abc\n中文\nxyz\n", encoding="utf-8")
    assert labels_of(rendered(alphabet="abc中文", words="words.txt", random_share=0)) == {"abc"}
    with pytest.raises(ValueError, match="no font has any character"):
        rendered(alphabet="中文")


@pytest.mark.parametrize("colour", [False, True])
def test_scenes_are_a_function_of_the_seed(colour):
    source, pictures = rendered(style="scene", colour=colour), []
    for _ in range(2):
        random.seed(0)
        pictures.append([as_array(source.read(row)) for row in range(len(source))])
    assert all(np.array_equal(a, b) and a.ndim == 2 + colour and a.std() > 0 for a, b in zip(*pictures, strict=True))
