"""int8 files, and how predict batches its work."""

import re
import shutil
from pathlib import Path

import onnx
import pytest

from ignite_cls import Predictor
from ignite_cls.export import quantising


def test_an_int8_file_scores_as_was_printed(cli, recogniser_run, words):
    assert "takes 150 labelled images" in cli("export", recogniser_run, "--out", "small.onnx", "--int8", status=2).err
    said = cli("export", recogniser_run, "--out", "small.onnx", "--int8", "--max-loss", 0.15).out
    before, after = map(float, re.search(r"acc goes from (\S+) to (\S+)\. Size: .* Latency", said).groups())
    result = cli("eval", "small.onnx", words / "val.txt", "--json")
    assert before == pytest.approx(cli("eval", recogniser_run, "--json").json["acc"], abs=1e-4)
    assert after == pytest.approx(result.json["acc"], abs=1e-4)
    assert any(each.data_type == onnx.TensorProto.INT8 for each in onnx.load("small.onnx").graph.initializer)


def test_too_large_a_loss_is_refused(cli, classifier_run, monkeypatch):
    quantised = quantising._quantised
    monkeypatch.setattr(quantising, "_quantised", lambda file, images: quantised(file, [each * 1e4 for each in images]))
    refusal = cli("export", classifier_run, "--out", "small.onnx", "--int8", "--max-loss", 0.15, status=2).err
    assert "more than --max-loss" in refusal and not list(Path().glob("*.onnx*"))


def test_int8_names_the_images_that_it_cannot_read(cli, classifier_run, pictures):
    (shutil.copytree(pictures / "val", Path("val")) / "a/0.png").write_text("broken")
    said = cli("export", classifier_run, "--out", "small.onnx", "--int8", "--data", "val", "--max-loss", 1).text
    assert "On 20 images" in said and "a/0.png" in said


def test_crops_of_one_width_share_batches_and_keep_their_order(cli, tuning, words):
    cli("train", tuning)
    predictor, sizes = Predictor("run", batch_size=8), []
    paths = sorted((words / "train").iterdir())
    predictor.module.register_forward_pre_hook(lambda _, inputs: sizes.append(len(inputs[0])))
    streamed, few = list(predictor.predict(iter(paths))), len(sizes)
    together = predictor(paths)
    assert [(each.path, each.prediction) for each in together] == [(each.path, each.prediction) for each in streamed]
    assert max(sizes) == 8 and len(sizes) - few < 0.85 * few
