import json
import re
from pathlib import Path

import pytest
import torch

from ignite_cls import train
from tests.support.configs import merged
from tests.support.runs import records, without_timings
from tests.support.toy_jobs import write_class_folders


def test_the_main_job_runs_and_its_last_line_works(cli):
    small = ["Global.epoch_num=1", "Train.dataset.num_samples=640", "Eval.dataset.num_samples=40"]
    log = cli("train", "configs/openrec.yml", "-o", *small, "Global.cal_metric_during_train=true").out
    for expected in (
        "shipped recipe",
        "640 samples read, 640 usable",
        "trainable",
        "samples/s",
        "data wait",
        "ETA",
        "ema_share",
    ):
        assert expected in log
    assert "truth -> prediction" in log and re.search("norm_edit_dis.*ETA", log)
    folder = Path("output/openrec")
    files = {"config.yml", "train.log", "metrics.jsonl", "summary.json", "net_info.json"}
    assert files | {"latest.pth", "best.pth", "best_ema.pth", "epoch_1.pth", "ema_epoch_1.pth"} <= {
        f.name for f in folder.iterdir()
    }
    summary = json.loads((folder / "summary.json").read_text())
    assert (summary["global_step"], summary["epoch"], summary["ema"]["num_samples"]) == (20, 1, 40)
    assert len(cli(*log.splitlines()[-1].split()[-3:], "--json").lines) == 5
    assert without_timings(cli("eval", folder / "best_ema.pth", "--json").json) == without_timings(summary["ema"])
    assert "already finished" in cli("train", folder / "config.yml").out


def test_the_main_recipe_takes_real_crops(cli, real_data):
    folder = real_data("iiit5k")
    datasets = [
        f"{split}.dataset={{name: SimpleDataSet, data_dir: {folder}, label_file_list: [{folder / file}]}}"
        for split, file in (("Train", "train.txt"), ("Eval", "test.txt"))
    ]
    cli(
        "train",
        "openrec",
        "-o",
        *datasets,
        "Global.character_dict_path=EN_symbol_dict.txt",
        "Global.epoch_num=1",
        "Global.use_ema=false",
    )
    assert json.loads(Path("output/openrec/summary.json").read_text())["with_copies"]["num_samples"] == 3000


def test_digits_learns():
    assert train("digits", overrides=["Global.epoch_num=2"])["last"]["acc"] > 0.9


def test_a_handler_that_watches_another_metric_keeps_its_direction(classifier):
    config = merged(
        classifier, Metric={"main_indicator": "auroc", "mode": "max"}, Handlers={"checkpoint": {"metric": "loss"}}
    )
    assert train(config)["best"]["loss"] == min(record["loss"] for record in records() if record["split"] == "eval")


def test_a_diverged_run_fails(cli, classifier):
    config = classifier | {"Architecture": {"name": "tests.plugins.not_a_number"}}
    assert "not finite" in cli("train", config, status=1).err


@pytest.mark.parametrize("amp_dtype", ["bfloat16", "float16"])
def test_mixed_precision(classifier, amp_dtype):
    train(merged(classifier, Global={"use_amp": True, "amp_dtype": amp_dtype, "grad_clip_val": 1}))
    assert ("grad_scaler" in torch.load("run/latest.pth")["handlers"]) == (amp_dtype == "float16")
    losses = [record["loss"] for record in records() if record["split"] == "train"]
    assert losses[-1] < losses[0]


def test_named_sets_a_test_set_and_scores_before_the_first_step(classifier, pictures):
    other = {
        "name": "ImageFolder",
        "data_dir": str(write_class_folders(Path("other"), dict.fromkeys("abc", 2), seed=5)),
    }
    config = merged(classifier, Global={"eval_at_start": True}, Eval={"sets": {"old": other}}, Test={"dataset": other})
    summary = train(config)
    assert [(r["step"], r["split"]) for r in records()[:2]] == [(0, "eval/eval"), (0, "eval/old")]
    assert summary["sets"]["eval"] == summary["last"] and summary["test"]["num_samples"] == 6
    assert train(config) == summary
    assert train(config, overrides=[f"Test.dataset.data_dir={pictures}/val"])["test"]["num_samples"] == 21
