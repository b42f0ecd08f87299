"""What leaves in a model file or a report."""

import json
import shutil
from pathlib import Path

import onnx
import torch

from ignite_cls import train
from tests.support.configs import folder_config, merged
from tests.support.toy_jobs import random_words, write_class_folders, write_words


def test_no_file_names_a_sample_or_the_home_folder(cli, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(home := tmp_path / "zbigniew"))
    data = write_class_folders(home / "ward7", {"a": 12, "b": 12})
    shutil.move(data / "a/0.png", data / "a/quaxley.png")
    (data / "b/moriarty.png").write_text("broken")
    config = folder_config(data, data) | {"Eval": {"split": 0.25}}
    config["Train"]["dataset"]["leave_out"] = ["a/quaxley.png"]
    train(merged(config, Global={"output_dir": str(home / "run")}))
    cli("export", home / "run", "--out", "m.onnx")
    cli("report", home / "run", "--out", "page.html")
    for file in (home / "run/best.pth", home / "run/latest.pth", Path("m.onnx"), Path("page.html")):
        assert [word for word in (b"zbigniew", b"quaxley", b"moriarty") if word in file.read_bytes()] == [], file
    assert b"ward7" not in Path("m.onnx").read_bytes()
    assert cli("eval", home / "run", "--json").json["num_samples"] == 6


def test_the_language_model_keeps_only_what_many_labels_share(cli, recogniser):
    texts = [*(f"{word}cafe" for word in random_words(40)), *["zbigniew"] * 12]
    recogniser["Train"]["dataset"]["label_file_list"] = [str(write_words(Path("ward.txt"), texts))]
    train(recogniser | {"PostProcess": {"language_model": 0.4}})
    cli("export", "run", "--out", "m.onnx")
    exported = json.loads({entry.key: entry.value for entry in onnx.load("m.onnx").metadata_props}["task"])
    for task in (exported, torch.load("run/best.pth")["task"]):
        runs = task["language_model"]["counts"]
        assert "cafe" in runs and not set("zgniw") & set("".join(runs))
