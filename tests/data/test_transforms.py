from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from torchvision.transforms.v2 import functional as tv

from ignite_cls.config.loading import load_config
from ignite_cls.data.pipeline import Pixels
from ignite_cls.data.transforms import batched, parseq, photo
from ignite_cls.data.transforms.scene import PenAug
from ignite_cls.experiment.build import build_experiment
from ignite_cls.handlers.core.randomness import mix, seed_host
from ignite_cls.images.text_resize import LineResize, RatioResize
from tests.support.configs import merged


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
    pipelines = build_experiment(load_config(config)).pipelines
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


@given(st.integers(20, 200), st.floats(1, 60), st.floats(1, 2))
def test_line_resize_keeps_the_aspect_ratio(height, ratio, stretch):
    width = round(height * ratio)
    rows, columns = LineResize(stretch=stretch).output_size(width, height)
    assert rows == 32 and 0.88 < columns / (32 * stretch * width / height) < 1.13


@given(st.integers(1, 80), st.integers(1, 400), st.sampled_from([(), (3,)]), st.integers(0, 1000))
def test_pen_aug_keeps_the_size_and_the_ground(height, width, channels, seed):
    seed_host(seed)
    blank = np.full((height, width, *channels), 200, np.uint8)
    assert np.array_equal(PenAug()(blank), blank)
