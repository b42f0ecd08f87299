"""Any value of any key either trains to finite weights or is refused with status 2. None gives a traceback."""

import inspect
import shutil
from dataclasses import fields
from pathlib import Path

import pytest
import torch
from hypothesis import HealthCheck, Phase, example, given, settings
from hypothesis import strategies as st
from torchvision.transforms import v2

from ignite_cls import handlers
from ignite_cls.commands import main
from ignite_cls.config import schema
from ignite_cls.config.shorthand import BUILT_IN
from ignite_cls.data.samplers import RatioSampler
from ignite_cls.data.sources.label_files import simple_dataset
from ignite_cls.data.sources.rendered import SyntheticText
from ignite_cls.data.transforms.catalogue import OWN_OPERATIONS
from ignite_cls.handlers.schedules import SCHEDULES
from ignite_cls.inference.preprocessing import Normalize
from ignite_cls.models.recognition.ctc import CTCDecoder
from ignite_cls.models.recognition.small import SmallTextEncoder
from ignite_cls.models.small_cnn import SmallCNN
from ignite_cls.optim.muon import ConvMuon
from ignite_cls.tasks.classification.scores import ScoreOptions
from tests.support.configs import write_config
from tests.support.toy_jobs import write_class_folders, write_words

ODD_VALUES = ["-1", "0", "0.5", "7", "1e30", ".inf", "nan", "null", "true", "abc", '""', "~no_such_user/x", '"a\\0b"']
ODD_VALUES += ["[]", "[0]", "[-1, 2]", "[9, 1]", "[1, 2, 3]", "[nan, 1]", "[a]", "[[1]]", "{a: 1}"]
NEEDED = {"step_size": 1, "milestones": [1], "size": 8, "patience": 2, "seconds": 99, "max_norm": 1, "parts": "head"}
NEEDED |= {"degrees": 5, "padding": 1, "kernel_size": 3}
# Where -1 is a name, a seed, or has a meaning of its own.
MAY_BE_NEGATIVE = ("seed", "_dir", "encoding", "_path", "delimiter", "fill", "maximize", "padding", "_channels")
MAY_BE_NEGATIVE += ("tag_separator", "antialias")  # which Pillow always does


def options_of(factory):
    return [name for name, p in inspect.signature(factory).parameters.items() if p.kind is not p.VAR_KEYWORD]


def component(job, template, factory, name=None):
    """A case for each option. The template has %s where the options go."""
    parameters = inspect.signature(factory).parameters
    needed = {key: v for key, v in NEEDED.items() if key in parameters and parameters[key].default is inspect._empty}
    for option in options_of(factory):
        others = ({"name": name} if name else {}) | {key: value for key, value in needed.items() if key != option}
        yield job, option, template % "".join([*(f"{k}: {v}, " for k, v in others.items()), f"{option}: VALUE"])


def cases():
    for path, keys in (("Global", schema.Global), ("Train.loader", schema.Loader), ("Eval", schema.Eval)):
        yield from (("classes", key.name, f"{path}.{key.name}=VALUE") for key in fields(keys) if key.name != "compile")
    plain = ["input_size", "pretrained", "name"], ["label_smoothing", "class_weights"], ["data_dir", "transforms"]
    for path, keys in zip(("Architecture", "Loss", "Train.dataset"), plain, strict=True):
        yield from (("classes", key, f"{path}.{key}=VALUE") for key in keys)
    yield from (("classes", key, f"Train.dataset.{key}=VALUE") for key in ("samples_per_epoch", "cache_size"))
    yield from (("text", key, f"Global.{key}=VALUE") for key in (*schema.LABEL_KEYS, "right_to_left", "encoding"))
    for template, factory in (("Architecture", SmallCNN), ("Metric", ScoreOptions), ("Metric", schema.Metric)):
        yield from component("classes", template + "={%s}", factory)
    for factory in (torch.optim.AdamW, torch.optim.SGD, ConvMuon):
        yield from component("classes", "Optimizer={%s}", factory, factory.__name__)
    for factory in SCHEDULES:
        yield from component("classes", "LRScheduler={%s}", factory, factory.__name__)
    for key, name in BUILT_IN.items():
        if name in handlers.__all__:  # the others have no options
            yield from component("classes", f"Handlers.{key}={{%s}}", getattr(handlers, name))
    theirs = (v2.Resize, v2.RandomCrop, v2.CenterCrop, v2.Pad, v2.GaussianBlur, v2.RandomRotation, Normalize)
    for name, factory in (OWN_OPERATIONS | {factory.__name__: factory for factory in theirs}).items():
        job = "text" if "Resize" in name and "Crop" not in name and name != "Resize" else "classes"
        yield from component(job, f"Train.dataset.transforms=[{{{name}: {{%s}}}}]", factory)
    yield from component("text", "Architecture.Encoder={%s}", SmallTextEncoder)
    yield from component("text", "Architecture.Decoder={%s}", CTCDecoder)
    yield from component("text", "Train.sampler={%s}", RatioSampler, "RatioSampler")
    yield from component("text", "Train.dataset={%s}", simple_dataset)
    yield from component("rendered", "Train.dataset={%s}", SyntheticText)


CASES = list(cases())


def make_jobs(root):
    common = {"Global": {"epoch_num": 1, "output_dir": "run", "use_tensorboard": False}, "Eval": {"split": 0.3}}
    folder = {"name": "ImageFolder", "data_dir": str(write_class_folders(root / "classes", dict.fromkeys("ab", 3), 8))}
    words = {"name": "SimpleDataSet", "label_file_list": str(write_words(root / "words.txt", ["ab", "c1", "d", "e"]))}
    recogniser = {"Encoder": {"name": "SmallTextEncoder", "widths": [2, 2, 2], "out_channels": 4}}
    jobs = {
        "classes": ({"name": "small_cnn", "widths": [2]}, folder),
        "text": (recogniser, words),
        "rendered": (recogniser, {"name": "SyntheticText", "num_samples": 5}),
    }
    return {
        name: write_config(
            common | {"Architecture": model, "Train": {"dataset": dataset, "loader": {"batch_size_per_card": 2}}},
            root / f"{name}.yml",
        )
        for name, (model, dataset) in jobs.items()
    }


@pytest.fixture(scope="module")
def jobs(tmp_path_factory):
    return make_jobs(tmp_path_factory.mktemp("odd"))


def check(config, key, override, value):
    for earlier in Path().iterdir():
        shutil.rmtree(earlier) if earlier.is_dir() else earlier.unlink()
    status = main(["train", str(config), "-o", override.replace("VALUE", value)])
    assert status in (0, 2)
    if status == 0:
        for file in Path().rglob("latest.pth"):
            assert all(tensor.isfinite().all() for tensor in torch.load(file)["state_dict"].values())
        assert value != "-1" or key.endswith(MAY_BE_NEGATIVE)


@pytest.mark.parametrize("job, key, override", CASES, ids=[override for _, _, override in CASES])
@settings(max_examples=2, phases=[Phase.explicit, Phase.generate], suppress_health_check=list(HealthCheck))
@example(value="nan")
@example(value="-1")
@given(value=st.sampled_from(ODD_VALUES))
def test_an_odd_value_trains_soundly_or_is_refused(jobs, job, key, override, value):
    check(jobs[job], key, override, value)


@pytest.mark.parametrize(
    "transform, message",
    [
        ("RandomCrop: {size: 99}", "RandomCrop: it fails on an image of 8 x 8"),
        ("FiveCrop: {size: 4}", "several images"),
        ("Resize: {size: [9000, 9000]}", "above the limit"),
    ],
)
@pytest.mark.parametrize("workers", [0, 1])
def test_a_transform_that_does_not_fit_the_images_is_named(cli, jobs, transform, message, workers):
    overrides = f"Train.dataset.transforms=[{{{transform}}}]", f"Train.loader.num_workers={workers}"
    assert message in cli("train", jobs["classes"], "-o", *overrides, status=2).err
