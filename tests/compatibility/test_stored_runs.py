import shutil

import pytest
import torch

from tests.support.paths import ROOT


def test_a_newer_format_is_refused(cli, paused):
    torch.save(torch.load("run/latest.pth") | {"format_version": 99}, "run/latest.pth")
    assert "Upgrade" in cli("train", paused, status=2).err and "Upgrade" in cli("eval", "run/latest.pth", status=2).err


@pytest.mark.parametrize("stored", sorted((ROOT / "tests/stored_runs").glob("v*")), ids=lambda path: path.name)
def test_runs_stored_by_every_format_version_still_open(cli, stored):
    shutil.copytree(stored, "run")
    # The exported graph is frozen, so it tells whether today's code still makes the same of the weights.
    ours, frozen = (cli("eval", model, "--json").json["loss"] for model in ("run/best.pth", "run/model.onnx"))
    assert ours == pytest.approx(frozen, rel=1e-4)
    assert "Resuming from step" in cli("train", "run/config.yml", "-o", "Global.epoch_num=2").out
    cli("report", "run")
