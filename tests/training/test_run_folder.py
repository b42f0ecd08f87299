import logging
import shutil
import signal
from pathlib import Path

import pytest
import torch

from ignite_cls import train
from tests.support.configs import merged, with_mishap, write_config
from tests.support.forked import Launch
from tests.support.twins import differences


def test_fresh_moves_only_the_runs_files(cli, paused):
    Path("run/notes.txt").write_text("mine")
    cli("train", paused, "--fresh")
    assert torch.load("run.old1/latest.pth")["global_step"] == 8 and Path("run/notes.txt").exists()


@pytest.mark.parametrize("name", ["config.yml", "best.pth", "latest.pth"])
def test_another_programs_folder_is_refused(cli, classifier, name):
    Path("run").mkdir()
    Path("run", name).write_text("theirs")
    assert "--fresh" in cli("train", classifier, status=2).err and Path("run", name).read_text() == "theirs"


def remove(*patterns):
    for pattern in patterns:
        for file in Path("run").glob(pattern):
            file.unlink()


@pytest.mark.parametrize("state", ["stopped", "finished", "finished quietly", "written by 0.1.0"])
def test_results_without_a_checkpoint_are_never_started_again_unasked(cli, paused, caplog, state):
    if state.startswith("finished"):
        caplog.set_level(logging.ERROR if "quietly" in state else logging.INFO, "ignite_cls")
        train(paused)
    remove("latest*", "epoch_*", *([".ignite_cls*", "train.log"] if state == "written by 0.1.0" else []))
    best = Path("run/best.pth").read_bytes()
    assert "--fresh" in cli("train", paused, status=2).err and Path("run/best.pth").read_bytes() == best
    cli("train", paused, "--fresh")
    assert Path("run.old1/best.pth").read_bytes() == best


def test_a_finished_run_that_kept_no_checkpoints_keeps_its_summary(cli, classifier):
    cli("train", classifier, "-o", "Handlers.checkpoint=null")
    assert "summary.json" in cli("train", classifier, "-o", "Handlers.checkpoint=null", status=2).err


def test_a_run_that_died_before_its_first_checkpoint_begins_again_and_loses_nothing(cli, classifier):
    config = with_mishap(merged(classifier, Global={"eval_batch_step": 2}), 3, "raise")
    with pytest.raises(RuntimeError, match="planted"):
        cli("train", config)
    cli("train", config)
    cli("train", config, "-o", "Global.output_dir=twin")
    assert differences(Path("run"), Path("twin")) == [] and torch.load("run.old1/best.pth")["global_step"] == 2


def test_in_the_users_own_folder_only_what_a_run_wrote_is_moved(cli, classifier, classifier_run, monkeypatch):
    Path("project/sample_images").mkdir(parents=True)
    monkeypatch.chdir("project")
    config = merged(classifier, Global={"output_dir": "."}, Handlers={"ema": {}, "slow": {"name": "ModelEMA"}})
    write_config(config, "config.yml")
    for name in ("best_from_colleague.pth", "latest_good.pth", "epoch_best.pth", "ema_final.pth", "iter_old.pth"):
        shutil.copy(classifier_run / "latest.pth", name)
    for name in ("config.1.yml", "sample_images/cat.png", "events.out.tfevents.1.theirs"):
        Path(name).write_text("mine")
    mine = {file: file.read_bytes() for file in Path().rglob("*") if file.is_file()}
    cli("train", "config.yml")
    written = {file.name for file in Path().glob("[!.]*") if file.is_file() and file not in mine}
    assert {"run_config.yml", "best_slow.pth", "slow_epoch_1.pth"} <= written
    cli("train", "config.yml", "--fresh")
    assert {file: file.read_bytes() for file in mine} == mine
    assert {file.name for file in Path("../project.old1").iterdir()} == written
    assert "Resuming" in cli("train", "config.yml", "-o", "Global.epoch_num=3").out
    cli("report", ".")


def test_fresh_moves_another_trainers_run_but_no_lone_file(cli, classifier):
    Path("run").mkdir()
    Path("run/best.pth").write_text("theirs")
    assert "Rename" in cli("train", classifier, "--fresh", status=2).err
    for name in ("config.yml", "train.log"):
        Path("run", name).write_text("theirs")
    cli("train", classifier, "--fresh")
    assert [file.read_text() for file in Path("run.old1").iterdir()] == ["theirs"] * 3


@pytest.mark.parametrize("name", ["train.log", "metrics.jsonl", ".ignite_cls.lock"])
def test_a_run_folder_cannot_lead_a_write_elsewhere(cli, paused, name):
    Path("precious").write_text("mine" * 1000)
    Path("run", name).unlink()
    Path("run", name).symlink_to("../precious")
    cli("train", paused, status=2)
    assert Path("precious").read_text() == "mine" * 1000


def test_a_checkpoint_cannot_name_files_to_delete(cli, paused):
    Path("precious").write_text("mine")
    stored = torch.load("run/latest.pth")
    stored["handlers"]["checkpoint"]["numbered"]["epoch"] = ["../precious"]
    torch.save(stored, "run/latest.pth")
    cli("train", paused, "-o", "Handlers.checkpoint.keep_last=1")
    assert Path("precious").exists()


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
