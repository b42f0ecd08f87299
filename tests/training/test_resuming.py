import json
import os
import shutil
import signal
from pathlib import Path

import pytest
import torch

from ignite_cls import train
from ignite_cls.data.batches import BatchMaker
from tests.support.configs import merged, with_mishap, write_config
from tests.support.forked import Launch
from tests.support.kills import JOBS, torture
from tests.support.runs import limit_file_size, records
from tests.support.twins import differences


@pytest.mark.parametrize("job", JOBS)
@pytest.mark.parametrize("step, action", [(7, "SIGTERM"), (5, "SIGUSR1"), (21, "SIGINT"), (11, "raise")])
def test_an_interrupted_run_ends_as_its_twin(cli, job, step, action):
    config = with_mishap(JOBS[job](Path("data"), epochs=2), step, action)
    if action == "raise":
        with pytest.raises(RuntimeError, match="planted"):
            cli("train", config, "-o", "Global.output_dir=run")
    else:
        cli("train", config, "-o", "Global.output_dir=run", status=128 + getattr(signal, action))
        assert torch.load("run/latest.pth")["global_step"] == step + 1  # the step of the next update
    assert "Resuming" in cli("train", config, "-o", "Global.output_dir=run", "Train.loader.num_workers=2").out
    cli("train", config, "-o", "Global.output_dir=twin")
    assert differences(Path("run"), Path("twin")) == []


@pytest.mark.parametrize("job, ranks, kills", [("classification", 3, 3), ("recognition", 3, 3), ("recognition", 1, 3)])
def test_sigkill_at_random_moments(tmp_path, job, ranks, kills):
    delivered, faults, _ = torture(tmp_path, job, ranks, kills, seed=0)
    assert (delivered.total(), faults) == (kills, [])


def test_the_twin_check_sees_a_changed_seed(classifier):
    for seed in (1, 2):
        train(merged(classifier, Global={"seed": seed, "output_dir": str(seed)}))
    assert any("state_dict" in key for key in differences(Path("1"), Path("2")))


def test_a_resume_loads_no_skipped_batch(cli, paused, monkeypatch):
    loaded, original = [], BatchMaker.for_training
    monkeypatch.setattr(BatchMaker, "for_training", lambda self, request: loaded.append(1) or original(self, request))
    cli("train", paused)
    assert len(loaded) == 4


@pytest.mark.parametrize("damage", ["truncate", "flip"])
def test_a_damaged_latest_falls_back(cli, paused, damage):
    content = bytearray(Path("run/latest.pth").read_bytes())
    at = content.index(torch.load("run/latest.pth")["state_dict"]["head.bias"].numpy().tobytes())
    content[at] ^= 1
    Path("run/latest.pth").write_bytes(content[:1000] if damage == "truncate" else content)
    Path("run/.latest.pth.1.partial.tmp").touch()
    assert "Falling back to run/latest.previous.pth, from step 6" in cli("train", paused).out
    assert torch.load("run/latest.previous.pth")["global_step"] == 6  # the damaged file has not replaced it
    cli("train", paused, "-o", "Global.output_dir=twin")
    assert differences(Path("run"), Path("twin")) == []


def test_a_resume_falls_back_to_the_newest_whole_file_of_any_name(cli, classifier):
    config = with_mishap(merged(classifier, Global={"save_iter_step": 2, "use_ema": True}), 11, "SIGTERM")
    cli("train", config, status=143)
    Path("run/latest.pth").unlink()
    for name in ("latest.previous.pth", "iter_6_10.pth"):
        Path("run", name).write_bytes(Path("run", name).read_bytes()[:-999])
    assert "Falling back to run/iter_6_8.pth, from step 8" in cli("train", config).out
    cli("train", config, "-o", "Global.output_dir=twin")
    assert differences(Path("run"), Path("twin")) == []


@pytest.fixture
def best_ahead(cli, classifier):
    """The config of a run that died with best.pth from step 10, and latest.pth from step 6."""
    config = merged(classifier, Global={"eval_batch_step": 2}, Metric={"main_indicator": "loss"})
    with pytest.raises(RuntimeError, match="planted"):
        cli("train", with_mishap(config, 11, "raise"))
    assert [torch.load(f"run/{name}.pth")["global_step"] for name in ("best", "latest")] == [10, 6]
    return with_mishap(config, 11, "raise")


def best_of_summary():
    return json.loads(Path("run/summary.json").read_text())["best"]


@pytest.mark.parametrize("change", ["Optimizer.lr=50", "Handlers.time_limit.seconds=1e-6", "Global.epoch_num=1"])
def test_a_best_file_from_after_the_checkpoint_is_kept_and_reported(cli, best_ahead, change):
    before = Path("run/best.pth").read_bytes()
    cli("train", best_ahead, "-o", change)
    assert Path("run/best.pth").read_bytes() == before and best_of_summary() == torch.load("run/best.pth")["metrics"]


def test_and_does_not_disturb_an_exact_resume(cli, best_ahead):
    cli("train", best_ahead)
    cli("train", best_ahead, "-o", "Global.output_dir=twin")
    assert differences(Path("run"), Path("twin")) == []


def test_a_best_file_that_has_gone_is_chosen_anew(cli, paused):
    Path("run/best.pth").unlink()
    assert "chosen anew" in cli("train", paused, "-o", "Optimizer.lr=50").out
    assert best_of_summary() == torch.load("run/best.pth")["metrics"]


def test_the_summary_never_names_a_best_file_that_was_not_written(classifier):
    launch = Launch(["train", write_config(classifier)], Path("log"), limit_file_size)
    assert launch.wait() == 1 and not Path("run/best.pth").exists() and not Path("run/summary.json").exists()


def test_a_failed_write_is_loud_and_costs_nothing(cli, paused):
    before = Path("run/latest.pth").read_bytes()
    launch = Launch(["train", write_config(paused)], Path("log"), limit_file_size)
    assert launch.wait() == 1 and "could not be written" in launch.output and "Traceback" not in launch.output
    assert Path("run/latest.pth").read_bytes() == before
    assert "Resuming from step 8" in cli("train", paused).out


def test_changed_settings_are_applied_or_refused(cli, paused):
    error = cli("train", paused, "-o", "Global.seed=1", "Train.loader.batch_size_per_card=4", status=2).err
    assert "Global.seed: 48 -> 1" in error and "batch_size_per_card: 8 -> 4" in error and "--fresh" in error
    cli("train", paused)
    before = Path("run/latest.pth").read_bytes()
    assert "already finished" in cli("train", paused).out and Path("run/latest.pth").read_bytes() == before
    log = cli("train", paused, "-o", "Global.epoch_num=3", "Optimizer.lr=5").out
    assert "Optimizer.lr: 0.01 -> 5" in log and records()[-1]["step"] == 18 and records()[-2]["lr"] > 0.02
    assert "epoch_num: 2" in Path("run/config.1.yml").read_text()


def test_changed_data_is_noticed_and_moved_data_is_not(cli, paused):
    os.rename("data/a/0.png", "data/b/new.png")
    assert "data of Train has changed" in cli("train", paused, status=2).err
    os.rename("data/b/new.png", "data/a/0.png")
    shutil.copy("data/a/1.png", "data/a/0.png")
    os.rename("data", "moved")
    assert "no longer bit-identical" in cli("train", paused, "-o", "Train.dataset.data_dir=moved").out


def test_a_file_that_is_emptied_in_mid_run_does_not_block_the_resume(cli, paused):
    Path("data/a/0.png").write_bytes(b"")
    assert "Resuming from step 8 of 12" in cli("train", paused).out


def test_a_signal_in_the_final_evaluation_leaves_a_finished_run(classifier):
    config = merged(
        classifier, Global={"eval_epoch_step": None}, Handlers={"late": {"name": "tests.plugins.LateSignal"}}
    )
    assert train(config)["finished"]


def test_a_time_limit_pauses_and_early_stopping_finishes(cli, classifier):
    summary = train(merged(classifier, Handlers={"time_limit": {"seconds": 1e-6}}))
    assert (summary["global_step"], summary["finished"], summary["last"]["num_samples"]) == (1, False, 21)
    assert train(classifier)["global_step"] == 12
    config = merged(classifier, Global={"epoch_num": 9}, Handlers={"early_stopping": {"patience": 2, "min_delta": 5}})
    assert train(config, fresh=True)["epoch"] == 3 and "already finished" in cli("train", config).out


def test_a_second_ctrl_c_exits_at_once(classifier):
    launch = Launch(["train", write_config(with_mishap(classifier, 2, "SIGINT SIGINT"))], Path("log"))
    assert launch.wait() == 130 and not Path("run/latest.pth").exists()


def test_our_own_checkpoint_continues_in_another_folder(cli, paused):
    cli("train", paused, "-o", "Global.output_dir=other", "Global.checkpoints=run/latest.pth")
    cli("train", paused)
    ours, theirs = (torch.load(f"{folder}/latest.pth")["state_dict"] for folder in ("run", "other"))
    assert all(torch.equal(ours[key], theirs[key]) for key in ours)
