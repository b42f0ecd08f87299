import sys

import pytest
import torch

from ignite_cls import train
from ignite_cls.config.shorthand import BUILT_IN
from tests.support.configs import merged, with_mishap
from tests.support.paths import ROOT


@pytest.mark.parametrize(
    "change, status",
    [
        ("notes={name: tests.plugins.Notes}", 0),
        ("mishap=null", 0),
        ("progress=null", 0),
        ("guard={patience: 3}", 0),
        ("skipped={budget: 3}", 0),
        ("early_stopping={patience: 9}", 0),
        ("checkpoint={keep_last: 1}", 0),
        ("evaluation={every_steps: 2}", 0),
        ("checkpoint={metric: loss}", 2),
        ("mixup={}", 2),
        ("schedule=null", 2),
        ("veto={name: tests.plugins.VetoAll}", 2),
        ("mishap={step: 9}", 2),
    ],
)
def test_a_handler_says_what_may_change_on_a_resume(cli, paused, change, status):
    result = cli("train", paused, "-o", f"Handlers.{change}", status=status)
    assert ("Resuming from step 8" if status == 0 else "cannot change like this") in result.text


def test_an_own_handlers_options_change_only_if_it_says_so(cli, classifier):
    notes = {"fixed": {"name": "tests.plugins.Notes"}, "free": {"name": "tests.plugins.RenamableNotes"}}
    config = with_mishap(merged(classifier, Handlers=notes), 8, "SIGTERM")
    cli("train", config, status=143)
    assert "Handlers.fixed.title" in cli("train", config, "-o", "Handlers.fixed.title=new", status=2).err
    assert "noted new" in cli("train", config, "-o", "Handlers.free.title=new").out


def test_removing_an_own_handler_does_not_import_it(cli, paused, monkeypatch):
    monkeypatch.setitem(sys.modules, "tests.plugins", None)
    assert "Resuming" in cli("train", paused, "-o", "Handlers.mishap=null").out


def test_only_a_change_to_what_stopped_a_run_reopens_it(cli, classifier):
    config = merged(classifier, Global={"epoch_num": 4}, Handlers={"early_stopping": {"patience": 1, "min_delta": 5}})
    cli("train", config)
    assert "already finished" in cli("train", config, "-o", "Handlers.time_limit.seconds=99").out
    assert "Resuming from step 12 of 24" in cli("train", config, "-o", "Handlers.early_stopping=null").out


def test_one_module_knows_the_handlers_by_name():
    spellings = [spelling for name in BUILT_IN for spelling in (f"Handlers.{name}", f'"Handlers"]["{name}"')]
    spellings += ["early_stopping", "time_limit", '"mixup"', '"freeze"', "progress=None", '"cross_fitting"']
    files = list((ROOT / "ignite_cls").rglob("*.py"))
    knowing = {file.name for file in files if any(word in file.read_text() for word in spellings)}
    assert knowing == {"shorthand.py", "recipe.py"}  # which writes configs, as a user does


@pytest.mark.parametrize(
    "change", ["Optimizer.lr=0.5", "Global.eval_batch_step=2", "Handlers.early_stopping.patience=1"]
)
def test_a_finished_run_refuses_a_change_that_asks_for_other_results(cli, classifier, change):
    cli("train", classifier)
    result = cli("train", classifier, "-o", change, status=2)
    assert "already finished" in result.err and change.partition("=")[0] in result.err and "applied" not in result.text
    assert "applied" not in cli("train", classifier, "-o", "Train.loader.num_workers=1").out


def test_a_test_set_that_is_changed_back_is_scored_again(classifier, pictures):
    config = merged(classifier, Test={"dataset": classifier["Eval"]["dataset"]})
    others = ([], [f"Test.dataset.data_dir={pictures}/train"], [])
    assert [train(config, overrides=other)["test"]["num_samples"] for other in others] == [21, 48, 21]


def test_a_continued_checkpoint_gets_the_configs_optimizer_settings(cli, paused):
    overrides = ["Global={output_dir: other, checkpoints: run/latest.pth}", "Optimizer={lr: 0.125, weight_decay: 0.5}"]
    cli("train", paused, "-o", *overrides, "Handlers.schedule=null")
    (group,) = torch.load("other/latest.pth")["optimizer"]["param_groups"]
    assert (group["lr"], group["weight_decay"]) == (0.125, 0.5)
