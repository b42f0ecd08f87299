import signal
from pathlib import Path

import pytest
import torch

from tests.support.configs import merged, write_config
from tests.support.forked import Launch


def test_fresh_moves_only_the_runs_files(cli, paused):
    Path("run/notes.txt").write_text("mine")
    cli("train", paused, "--fresh")
    assert torch.load("run.old1/latest.pth")["global_step"] == 8 and Path("run/notes.txt").exists()


@pytest.mark.parametrize("name", ["config.yml", "best.pth", "latest.pth"])
def test_another_programs_folder_is_refused(cli, classifier, name):
    Path("run").mkdir()
    Path("run", name).write_text("theirs")
    assert "--fresh" in cli("train", classifier, status=2).err and Path("run", name).read_text() == "theirs"


def test_a_finished_run_without_latest_is_not_overwritten(cli, classifier):
    cli("train", classifier)
    for file in Path("run").glob("latest*"):
        file.unlink()
    assert "--fresh" in cli("train", classifier, status=2).err


def test_two_runs_cannot_share_a_folder_and_a_group_signal_spares_the_workers(cli, classifier):
    config = merged(classifier, Global={"epoch_num": 10**6, "save_epoch_step": None})
    launch = Launch(["train", write_config(config, "long.yml"), "-o", "Train.loader.num_workers=1"], Path("log"))
    try:
        assert launch.wait_until(lambda: "ETA" in launch.output)
        assert f"process {launch.pid}" in cli("train", config, "--fresh", status=2).err
        launch.signal_group(signal.SIGTERM)
        assert launch.wait() == 143 and "Saved at step" in launch.output and "Traceback" not in launch.output
    finally:
        launch.signal_group(signal.SIGKILL)
