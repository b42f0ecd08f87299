"""Choosing devices and cores, on machines that are only pretended."""

from unittest.mock import MagicMock

import pytest
import torch

from ignite_cls.handlers.core import stopping
from ignite_cls.runtime import device, launch
from tests.support.configs import merged, with_mishap, write_config
from tests.support.forked import Launch
from tests.support.runs import weights


@pytest.mark.parametrize(
    "variables, allowed, expected",
    [
        ({}, 32, 8),
        ({"SLURM_NTASKS": "8", "SLURM_CPUS_ON_NODE": "32"}, 8, 8),
        ({"SLURM_NTASKS": "8", "SLURM_CPUS_ON_NODE": "32"}, 32, 8),
        ({"SLURM_NTASKS": "8", "SLURM_CPUS_PER_TASK": "8"}, 8, 8),
        ({"SLURM_NTASKS": "2", "SLURM_CPUS_PER_TASK": "32"}, 32, 8),  # torchrun within each task
    ],
)
def test_a_rank_counts_the_cores_that_it_really_has(monkeypatch, variables, allowed, expected):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(device, "world_size", lambda: 8)
    monkeypatch.setattr(device.idist, "get_nproc_per_node", lambda: 4)
    monkeypatch.setattr(device, "usable_cores", lambda: allowed)
    assert device.cores_per_rank() == expected


@pytest.mark.parametrize("uses_gpus, chosen", [(True, [0]), (False, [])])
def test_a_rank_selects_only_a_gpu_that_it_sees_and_wants(monkeypatch, uses_gpus, chosen):
    selected = []
    monkeypatch.setattr(torch.cuda, "set_device", selected.append)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    with launch._choosing_gpus(uses_gpus):
        torch.cuda.set_device(3)
    assert selected == chosen


def test_apples_gpu_is_chosen_and_called_untried(monkeypatch, caplog):
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    with caplog.at_level("INFO", "ignite_cls"):
        assert [device.choose_device(setting).type for setting in ("auto", "mps", "cpu")] == ["mps", "mps", "cpu"]
    assert "untried" in caplog.text


def test_a_full_gpu_is_not_blamed_on_the_image_size(cli, classifier, monkeypatch):
    monkeypatch.setattr(device.Runtime, "place", MagicMock(side_effect=torch.OutOfMemoryError("CUDA out of memory.")))
    error = cli("train", classifier, status=1).err
    assert "out of memory" in error and "input_size" not in error


def test_evaluation_does_without_tf32(cli, classifier_run, monkeypatch):
    seen, convolve = set(), torch.nn.Conv2d.forward
    monkeypatch.setattr(
        torch.nn.Conv2d,
        "forward",
        lambda layer, x: seen.add((len(x), torch.backends.cudnn.conv.fp32_precision)) or convolve(layer, x),
    )
    monkeypatch.setattr(torch.backends.cudnn.rnn, "fp32_precision", "ieee")  # after which torch refuses the old flag
    cli("eval", classifier_run)
    assert (4, "ieee") in seen and (4, "tf32") not in seen and torch.backends.cudnn.conv.fp32_precision == "tf32"


def _as_on_gpus():
    stopping.hosts_run_ahead = lambda: True


def test_on_gpus_a_stop_is_agreed_an_update_later_and_resumes_exactly(classifier, tmp_path):
    config = with_mishap(merged(classifier, Global={"epoch_num": 3}), 4, "SIGTERM", on_rank=1)
    config["Train"]["loader"]["batch_size_per_card"] = 4
    for folder, status, said in (("run", 143, "Saved at step 5"), ("run", 0, "Resuming"), ("twin", 0, "")):
        arguments = ["train", write_config(config), "--nproc", 2, "-o", f"Global.output_dir={folder}"]
        launched = Launch(arguments, tmp_path / "log", _as_on_gpus)
        assert launched.wait() == status and said in launched.output, launched.output
    torch.testing.assert_close(weights("run"), weights("twin"), rtol=0, atol=0)
