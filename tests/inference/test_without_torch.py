"""An export answers the same in a process that cannot import torch."""

import json
import shutil
import subprocess

import numpy as np
import pytest
import torch

from ignite_cls import Predictor
from ignite_cls.data.pipeline import Pipeline, Pixels
from ignite_cls.inference.preprocessing import Preprocessor
from tests.support.configs import with_transforms
from tests.support.paths import PYTHON, ROOT

STORED = ROOT / "tests/stored_runs"
WITHOUT_TORCH = """
import importlib, json, pkgutil, sys

absent = ("torch", "torchvision", "ignite", "scipy", "sklearn", "cv2")
sys.modules.update(dict.fromkeys(absent))  # importing one now fails
for name in ("formats", "images", "files", "inference"):
    package = importlib.import_module(f"ignite_cls.{name}")
    for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
        importlib.import_module(module.name)

from ignite_cls import Predictor
from ignite_cls.commands import main

jobs = json.loads(sys.argv[1])
answers = [Predictor(file, **options)(images) for file, images, options in jobs]
print(json.dumps([[(each.prediction, each.confidence) for each in own] for own in answers]))
sys.exit(main(["predict", *jobs[0][:2], "--csv"]))
"""


def test_every_task_predicts_as_its_pth_file_does(cli, classifier, pictures):
    framing = [{"Resize": {"size": 20, "interpolation": "bicubic"}}, {"Pad": {"padding": 1}}, "CenterCrop"]
    cli("train", with_transforms(classifier, *framing))
    cli("export", "run", "--out", "run/model.onnx")
    shutil.copytree(STORED, "stored")
    plates, words = "stored/data/plates/val", "stored/data/words"
    jobs = [
        ("run", str(pictures / "val"), {"flip": True}),
        *((f"stored/34d5087/{name}", plates, {}) for name in ("detector", "multi_label", "transformers")),
        *((f"stored/34d5087/{name}", words, {}) for name in ("recogniser", "language_model", "pp_ocr")),
        ("stored/34d5087/recogniser", words, {"pattern": "[a-f]+", "rotations": True}),
    ]
    exports = json.dumps([(f"{folder}/model.onnx", images, options) for folder, images, options in jobs])
    done = subprocess.run([PYTHON, "-c", WITHOUT_TORCH, exports], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    found, header, *rows = done.stdout.splitlines()
    assert header.startswith("path,prediction") and len(rows) == 21
    for (folder, images, options), answers in zip(jobs, json.loads(found), strict=True):
        expected = Predictor(f"{folder}/best.pth", **options)(images)
        assert answers == [[each.prediction, pytest.approx(each.confidence, abs=1e-4)] for each in expected], folder


def test_an_export_with_a_transform_of_torchvisions_still_predicts(cli, classifier, pictures):
    cli("train", with_transforms(classifier, {"RandomInvert": {"p": 1.0}}))
    cli("export", "run", "--out", "model.onnx")
    ours, exported = ([x.confidence for x in Predictor(file)(pictures / "val")] for file in ("run", "model.onnx"))
    assert exported == pytest.approx(ours, abs=1e-4)


def test_both_back_ends_get_the_same_input():
    normalize = {"Normalize": {"mean": [0.4, 0.5, 0.6], "std": [0.2, 0.3, 0.25]}}
    description = {"channels": 3, "transforms": [{"Decode": {"img_mode": "BGR"}}, {"RecTVResize": {}}, normalize]}
    image = np.random.default_rng(0).integers(0, 256, (20, 50, 3), np.uint8)
    plain, pipeline = (kind.from_description(description, "a file", False) for kind in (Preprocessor, Pipeline))
    expected = pipeline.to_inputs(Pixels.stack([pipeline.load(image)]), torch.device("cpu"))
    assert plain.to_array([plain.load(image)]) == pytest.approx(expected.numpy(), abs=1e-6)
    assert not expected[..., -1].any()
