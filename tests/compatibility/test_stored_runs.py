"""Files that earlier commits wrote, with the answers that those commits gave. They are never written again."""

import json
import shutil
from pathlib import Path

import pytest
import torch

from ignite_cls import Predictor, handlers
from ignite_cls.formats.versions import VERSIONS
from ignite_cls.handlers.run_summary import SUMMARY_VERSION
from ignite_cls.handlers.storage.checkpoint_file import FORMAT_VERSION
from tests.support.configs import merged, with_transforms
from tests.support.paths import ROOT

STORED = ROOT / "tests/stored_runs"
RECORDS = [json.loads(file.read_text()) for file in sorted(STORED.glob("*/expected.json"))]
ANSWERS, RESUMED = ({name: each for record in RECORDS for name, each in record[key].items()} for key in RECORDS[0])


def copy_of(name):
    """With its data, where it lay when it was written."""
    shutil.copytree(STORED / "data", "data")
    folder = Path(*Path(name).parts[:2])
    return shutil.copytree(STORED / folder, folder)


@pytest.mark.parametrize("name", ANSWERS)
def test_a_stored_model_gives_its_answers_and_scores(cli, name):
    copy_of(name)
    expected, answers = ANSWERS[name], Predictor(name)(ANSWERS[name]["images"])
    tolerance = 0.05 if "int8" in name else 2e-4  # integer kernels round by processor
    assert [answer.prediction for answer in answers] == expected["predictions"]
    assert [answer.confidence for answer in answers] == pytest.approx(expected["confidences"], abs=tolerance)
    scores = cli("eval", name, expected["data"], "--json").json
    assert {key: scores[key] for key in expected["scores"]} == pytest.approx(expected["scores"], abs=5 * tolerance)


@pytest.mark.parametrize("name", RESUMED)
def test_an_unfinished_run_ends_as_it_would_have(cli, name):
    folder = copy_of(name)
    assert "Resuming from step 1 " in cli("train", folder / "config.yml", "-o", "Handlers.time_limit=null").out
    summary = json.loads((folder / "summary.json").read_text())
    assert {key: (summary["last"] | summary)[key] for key in RESUMED[name]} == pytest.approx(RESUMED[name], rel=2e-3)
    cli("report", folder)


@pytest.mark.parametrize("stored", sorted(STORED.glob("v1_*")), ids=lambda path: path.name)
def test_a_finished_run_scores_as_it_did_and_goes_on(cli, stored):
    shutil.copytree(stored, "run")
    expected = json.loads(Path("run/summary.json").read_text())["best"]["loss"]
    for model in ("run/best.pth", "run/model.onnx"):
        assert cli("eval", model, "--json").json["loss"] == pytest.approx(expected, rel=1e-4)
    assert "Resuming from step" in cli("train", "run/config.yml", "-o", "Global.epoch_num=2").out


@pytest.mark.parametrize("entry", ["network", "calibration", "pictures", "language_model"])
def test_a_newer_entry_is_refused(cli, classifier_run, entry):
    stored = torch.load(classifier_run / "best.pth")
    (stored["task"] if entry == "language_model" else stored)[entry] = {"version": VERSIONS[entry] + 1}
    torch.save(stored, "newer.pth")
    assert f"its {entry} has version" in cli("eval", "newer.pth", status=2).err


def test_a_newer_checkpoint_is_refused(cli, paused):
    torch.save(torch.load("run/latest.pth") | {"format_version": 99}, "run/latest.pth")
    assert "Upgrade" in cli("train", paused, status=2).err and "Upgrade" in cli("eval", "run/latest.pth", status=2).err


def test_the_handlers_write_the_versions_that_the_trainer_reads():
    assert (VERSIONS["checkpoint"], VERSIONS["summary"]) == (FORMAT_VERSION, SUMMARY_VERSION)


def test_a_config_may_name_a_component_by_its_former_path(cli, classifier):
    assert handlers.AUROC.__module__ != "ignite_cls.handlers.auroc"
    config = merged(classifier, Metric={"name": "ignite_cls.handlers.auroc.AUROC"})
    config["Train"]["dataset"]["transforms"] = ["ignite_cls.data.transforms.turning.TurnTallText"]
    assert "AUROC" in cli("train", config).out


def test_so_it_may_a_transform_whose_module_stayed(cli, classifier):
    framing = {"ignite_cls.data.transforms.photo.FitAndCrop": {"size": [16, 16], "scaled": [20, 20]}}
    assert "acc" in cli("train", with_transforms(classifier, framing)).out
