import os
import re
import shutil
import signal
from pathlib import Path

import pytest
import torch
from PIL import Image

from tests.support.configs import merged, write_config
from tests.support.forked import Launch
from tests.support.runs import records, run, weights
from tests.support.twins import differences

FROZEN = {"freeze": {"all_but": "head"}}


def cached(config, views=2, **settings):
    return merged(config, Global={"feature_views": views, **settings}, Handlers=FROZEN)


def with_transforms(config, *transforms):
    return merged(config, Train={"dataset": config["Train"]["dataset"] | {"transforms": list(transforms)}})


def computed(result):
    return int(re.search(r"Features: (\d+) of", result.out)[1])


@pytest.mark.parametrize("job", ["classifier", "recogniser", "tuning"])
def test_cached_and_uncached_training_agree(cli, request, job):
    config = merged(request.getfixturevalue(job), Optimizer={"name": "SGD"}, Handlers=FROZEN)
    cli("train", merged(config, Global={"output_dir": "plain"}))
    assert computed(cli("train", cached(config, views=1))) > 0
    torch.testing.assert_close(weights("run"), weights("plain"), atol=1e-5, rtol=1e-4)
    assert records("run")[-1]["loss"] == pytest.approx(records("plain")[-1]["loss"], rel=1e-4)
    assert not list(Path("run").glob("*features*"))


def test_the_cache_notices_changed_images_weights_and_transforms(cli, classifier):
    classifier["Train"]["dataset"]["data_dir"] = shutil.copytree(classifier["Train"]["dataset"]["data_dir"], "data")
    config = cached(classifier, views=1, feature_cache_dir="cache")
    assert [computed(cli("train", config, "--fresh")) for _ in range(2)] == [48, 0]
    stamp = os.stat("data/a/0.png")
    Image.new("RGB", (16, 16), "red").save("data/a/0.png")
    os.utime("data/a/0.png", ns=(stamp.st_atime_ns, stamp.st_mtime_ns))
    assert 0 < computed(cli("train", config, "--fresh")) < 48
    assert computed(cli("train", merged(config, Global={"seed": 1}), "--fresh")) == 48
    assert computed(cli("train", with_transforms(config, {"RandomInvert": {"p": 1}}), "--fresh")) == 48


@pytest.fixture
def two_phases(tuning):
    config = cached(with_transforms(tuning, "PenAug"), views=3, epoch_num=2, eval_at_start=True, save_iter_step=[0, 3])
    handlers = {"freeze": {"all_but": "head", "until_epoch": 1}, "schedule": {"restart_epoch": 1, "restart_scale": 0.1}}
    return merged(config, Handlers=handlers | {"kills": {"name": "tests.plugins.Kills"}})


@pytest.mark.parametrize("ranks", [1, 2])
def test_a_run_killed_while_caching_and_around_the_unfreezing_ends_bit_identical(two_phases, ranks):
    run("train", two_phases, "--nproc", ranks, "-o", "Global.output_dir=twin")
    launch = Launch(["train", write_config(two_phases), "--nproc", ranks], Path("log"))
    assert launch.wait_until(lambda: list(Path("run").glob("*features/*.npy")), pause=0.0005)
    launch.signal_group(signal.SIGKILL)
    assert launch.wait() == -signal.SIGKILL and "Features:" not in launch.output
    thaw = records("twin")[-1]["step"] // 2
    for step in (thaw - 1, thaw, thaw + 1):
        Path(f"kill_{step}").touch()
        assert Launch(["train", "config.yml", "--nproc", ranks], Path("log")).wait() != 0
        assert not Path(f"kill_{step}").exists()
    run("train", two_phases, "--nproc", ranks)
    assert differences(Path("run"), Path("twin")) == []
    first = torch.load("twin/epoch_1.pth")["state_dict"]
    assert not torch.equal(first["encoder.0.conv1.weight"], weights("twin")["encoder.0.conv1.weight"])


def test_two_ranks_train_as_one_does(cli, classifier):
    config = merged(
        cached(with_transforms(classifier, {"ColorJitter": {"brightness": 0.5}})), Optimizer={"name": "SGD"}
    )
    cli("train", config, "-o", "Global.output_dir=one")
    run("train", config, "--nproc", 2, "-o", "Train.loader.batch_size_per_card=4")
    torch.testing.assert_close(weights("run"), weights("one"), atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize(
    ("handlers", "message"),
    [
        ({"freeze": None}, "nothing is frozen"),
        ({"freeze": {"parts": "features.0"}}, "is still trained"),
        ({"mixup": {"alpha": 1}}, "mixup needs the images"),
    ],
)
def test_what_cannot_use_features_is_refused(cli, classifier, handlers, message):
    assert message in cli("train", merged(cached(classifier), Handlers=handlers), status=2).err
