import base64
import csv
import os
import re
import shutil
from pathlib import Path

import pytest
from scipy.stats import binomtest

from benchmarks.toy_jobs import write_class_folders
from ignite_cls import train
from ignite_cls.reporting.intervals import wilson

from .conftest import ROOT, folder_config, merged, records


def test_wilson_interval_matches_scipy():
    assert wilson(17 / 21, 21) == pytest.approx(tuple(binomtest(17, 21).proportion_ci(method="wilson")))


def test_labels_stay_text_and_the_page_needs_nothing_else(cli):
    data = write_class_folders(Path("data"), {"<b>": 6, "=1+1": 6, "$x^$": 6})
    train(folder_config(data, data))
    cli("report", "run")
    cli("report", "run")
    page = Path("run/report.html").read_text()
    assert "<b>" not in page and "&lt;b&gt;" in page and "<script" not in page
    sources = re.findall(r'(?:src|href)="([^"]*)"', page)
    assert all(source.startswith("data:image/") for source in sources)
    drawings = [base64.b64decode(source.partition(",")[2]).decode() for source in sources if "svg" in source[:20]]
    assert any("$x^$" in drawing and "&lt;b&gt;" in drawing for drawing in drawings)
    assert all(
        title in page for title in ("Confusion matrix", "ROC", "Precision-recall", "Calibration", "Where the time went")
    )
    scores = cli("eval", "run", "--csv", "all.csv", "--json").json
    rows = list(csv.DictReader(Path("all.csv").read_text().splitlines()))
    assert {row["label"] for row in rows} == {"<b>", "'=1+1", "$x^$"}
    assert sum(int(row["correct"]) for row in rows) / 18 == scores["acc"]
    Path("mine.html").write_text("mine")
    assert "exists" in cli("report", "run", "--out", "mine.html", status=2).err
    shutil.rmtree("data")
    assert "could not be scored" in cli("report", "run").err


def test_two_runs_show_their_settings_and_what_was_fixed(cli, recogniser, recogniser_run):
    worse = train(merged(recogniser, Optimizer={"lr": 0}))["best"]["acc"]
    better = max(record["acc"] for record in records(recogniser_run) if record["split"] == "eval")
    cli("report", "run", recogniser_run, "--out", "both.html")
    page = Path("both.html").read_text()
    fixed, broke = map(int, re.search(r"(\d+) were fixed and (\d+) broke", page).groups())
    assert fixed - broke == round(21 * (better - worse)) > 0
    assert (
        all(text in page for text in ("Optimizer.lr", "Character confusions", "Accuracy by length"))
        and "Global.seed" not in page
    )


def test_a_thousand_classes_stay_readable(cli, classifier):
    Path("classes.txt").write_text("\n".join(["a", "b", "c", *(f"class_{number}" for number in range(997))]))
    train(merged(classifier, Global={"class_list_path": "classes.txt"}))
    cli("report", "run")
    assert "the 20 most confused of 1,000 classes" in Path("run/report.html").read_text()
    assert Path("run/report.html").stat().st_size < 1_000_000


@pytest.mark.parametrize(
    "change, failure",
    [
        ("Global.seed=48", None),
        ("Global.channels_last=false", None),
        ("Global={use_amp: true, amp_dtype: bfloat16}", None),
        ("Optimizer.weight_decay=4e-4", "update from equal gradients"),
        ("LRScheduler.name=LinearLR", "learning rates"),
        ("Global.seed=1", "steps with other batches"),
    ],
)
def test_compare(cli, classifier, change, failure):
    config = merged(
        classifier, Architecture={"dropout": 0.2}, Optimizer={"name": "SGD", "momentum": 0.9, "weight_decay": 5e-4}
    )
    result = cli("compare", config, "--with", change, "--json").json
    failures = [check["name"] for check in result["checks"] if not check["passes"]]
    assert (result["verdict"], failures[:1]) == (("differ", [failure]) if failure else ("agree", []))
    assert len(records("run/compare_1/a")) == len(records("run/compare_1/b")) > 12 and Path(result["page"]).exists()


def test_compare_names_the_first_wrong_layer(cli, classifier):
    output = cli(
        "compare",
        classifier | {"Architecture": {"name": "tests.plugins.Net"}},
        "--with",
        "Architecture.activation=GELU",
    ).out
    assert re.search("first step's outputs.*first at activation", output) and output.endswith("the arms differ.\n")


ONEFLOW_PYTHON = Path(os.environ.get("ONEFLOW_PYTHON", ROOT / ".venv-oneflow/bin/python"))


def test_the_oneflow_arm_says_what_it_needs(cli, classifier):
    assert "Optimizer.name=SGD" in cli("compare", classifier, "--with", "oneflow", "--python", "python", status=2).err


@pytest.mark.skipif(not ONEFLOW_PYTHON.exists(), reason="needs OneFlow: run 'make oneflow-env', or set ONEFLOW_PYTHON")
def test_oneflow_agrees(cli, classifier):
    config = classifier | {
        "Architecture": {"name": "torchvision:resnet18", "input_size": 32},
        "Optimizer": {"name": "SGD", "momentum": 0.9},
    }
    result = cli("compare", config, "--with", "oneflow", "--python", ONEFLOW_PYTHON, "--steps", 3, "--json").json
    assert result["verdict"] == "agree" and result["scores"][1].keys() >= {"acc", "precision", "recall", "auroc"}
