import os
import re
from pathlib import Path

import pytest

from tests.support.configs import merged
from tests.support.paths import ROOT
from tests.support.runs import records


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
