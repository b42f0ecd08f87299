import json
import shutil
from pathlib import Path

import pytest
import torch
from torch import nn

from ignite_cls.models import build_model
from ignite_cls.tasks.classification.loss import CrossEntropyLoss, WithAuxiliaryHeads
from tests.support.toy_jobs import write_class_folders


def test_auxiliary_outputs_train():
    model = build_model({"name": "torchvision:googlenet"}, 3)
    losses = WithAuxiliaryHeads(nn.CrossEntropyLoss())(model(torch.randn(2, 3, 64, 64)), torch.tensor([0, 1]))
    losses["loss"].backward()
    assert losses["aux_loss"] > 0 and all(parameter.grad is not None for parameter in model.parameters())


def test_class_weights():
    counts = lambda: torch.tensor([30, 10, 0]).numpy()  # noqa: E731
    assert CrossEntropyLoss("abc", counts, class_weights="balanced").weight.tolist() == pytest.approx([2 / 3, 2, 0])
    assert CrossEntropyLoss("abc", counts, class_weights={"b": 3}).weight.tolist() == [1, 3, 1]


def test_one_class_map_serves_every_split(cli, classifier_run, pictures):
    shutil.copytree(pictures / "val/c", "some/c")
    scores = cli("eval", classifier_run / "best.pth", "some", "--json").json
    whole = cli("eval", classifier_run / "best.pth", "--json", "-o", "Metric.per_class=true").json
    assert (scores["acc"], scores["auroc"]) == (whole["per_class"]["c"]["recall"], None)
    shutil.copytree(pictures / "val/c", "some/zebra")
    assert "'zebra'" in cli("eval", classifier_run / "best.pth", "some", status=2).err


def test_lists_with_a_class_file_and_a_threshold_that_predict_uses(cli):
    write_class_folders(Path("my data"), {"fake": 12, "real": 30})
    files = sorted(Path("my data").glob("*/*"))
    Path("list.txt").write_text("".join(f"{file} {int(file.parent.name == 'fake')}\n" for file in files))
    Path("classes.txt").write_text("real 0\nfake 1\n")
    dataset = "{name: SimpleDataSet, label_file_list: [list.txt]}"
    overrides = [
        "Global.class_list_path=classes.txt",
        "Global.epoch_num=1",
        "Metric.positive_class=fake",
        "Architecture.widths=[8]",
        "Architecture.depth=2",
    ]
    cli("train", "deepfake", "-o", f"Train.dataset={dataset}", f"Eval.dataset={dataset}", *overrides)
    best = json.loads(Path("output/deepfake/summary.json").read_text())["best"]
    lines = cli("predict", "output/deepfake/best.pth", "my data", "--json").lines
    accuracy = sum(line["prediction"] in line["path"] for line in lines) / 42
    assert accuracy == best["acc"] == cli("eval", "output/deepfake/best.pth", "--json").json["acc"] != best["top1"]
