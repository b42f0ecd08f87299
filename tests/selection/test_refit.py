"""A recogniser's second run, on all the data."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
import torch
import yaml

from ignite_cls import Predictor, fit
from ignite_cls.autoconfig.config import Planner
from ignite_cls.selection import refit
from tests.support.runs import weights
from tests.support.toy_jobs import random_words, write_words


def plan_with(monkeypatch, **changes):
    usual = Planner.usual_recipe
    monkeypatch.setattr(Planner, "usual_recipe", lambda *both: replace(usual(*both), **changes))


@pytest.fixture
def options(monkeypatch, tiny_pp_ocr):
    """Of a fit whose plan does not depend on the machine's speed."""
    plan_with(monkeypatch, metric={"main_indicator": "loss"}, epochs=4, feature_views=2)
    write_words(Path("data/train.txt"), random_words(40))
    return {"data": "data/train.txt", "pretrained": str(tiny_pp_ocr), "time": "10m"}


def test_the_model_learns_from_everything_and_the_estimate_from_nothing_that_it_learnt(cli, options):
    summary = fit(out="out", **options)
    first = json.loads(Path("out/held_out/summary.json").read_text())
    assert summary["estimate"] == first["estimate"] and summary["estimate"]["cer"]["count"] == 4
    stored = torch.load("out/best.pth")
    assert stored["run"]["data"]["Train"]["samples"] == 40 and stored["optimizer"] is None
    assert "Eval" not in yaml.safe_load(Path("out/config.yml").read_text()) and "rendered_acc" in summary["fit"]
    assert cli("eval", "out", "data/train.txt", "--json").json["estimate"] == {}
    assert fit(out="out", **options) == summary

    shutil.copytree("out", "moved")
    cli("train", "moved/config.yml")
    torch.testing.assert_close(weights("moved/retrained"), stored["state_dict"])


@pytest.mark.parametrize(("mode", "learnt"), [("min", 40), ("max", 36)])
def test_a_test_split_is_scored_by_the_last_model_which_is_the_start_if_training_did_not_help(
    cli, monkeypatch, options, mode, learnt
):
    plan_with(monkeypatch, metric={"main_indicator": "loss", "mode": mode})
    write_words(Path("data/test.txt"), random_words(50)[40:])
    summary = fit(out="out", **options)
    assert torch.load("out/best.pth")["run"]["data"]["Train"]["samples"] == learnt
    assert summary["estimated_on"] == "test"
    assert summary["test"]["loss"] == pytest.approx(cli("eval", "out", "data/test.txt", "--json").json["loss"], 1e-3)


def test_a_stop_between_the_runs_leaves_a_model_and_the_first_run_is_not_repeated(monkeypatch, options):
    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(refit, "_run_second", interrupt)
        with pytest.raises(KeyboardInterrupt):
            fit(out="out", **options)
    assert Predictor("out")("data/train/0.png").error is None
    trained = Path("out/held_out/latest.pth").stat().st_mtime_ns
    fit(out="out", **options)
    assert Path("out/held_out/latest.pth").stat().st_mtime_ns == trained
    assert torch.load("out/best.pth")["run"]["data"]["Train"]["samples"] == 40
