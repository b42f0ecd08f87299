from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont
from rapidocr import RapidOCR

from ignite_cls import Predictor, train
from ignite_cls.tasks.recognition import rapidocr
from tests.support.configs import merged, with_transforms
from tests.support.pp_ocr import real_pp_ocr


def exported(cli, model):
    cli("export", model, "--for", "rapidocr", "--out", "rec.onnx")
    return RapidOCR(params={"Rec.model_path": "rec.onnx"})


def test_rapidocr_reads_crops_as_our_grey_model_of_another_height_does(cli, recogniser_run, words):
    crops = [np.array(Image.open(file)) for file in sorted((words / "val").iterdir())]
    engine = exported(cli, recogniser_run)
    theirs = engine.recognize_txt([crop[..., ::-1].copy() for crop in crops]).txts
    ours = [each.prediction for each in Predictor(recogniser_run)(crops)]
    assert len(set(ours)) > 10
    assert np.mean([a == b for a, b in zip(ours, theirs, strict=True)]) > 0.8  # it scales each crop twice


def test_rapidocr_reads_a_page_with_a_tuned_pp_ocr(cli, recogniser):
    start = {"Architecture": {"pretrained": str(real_pp_ocr("v6"))}, "Handlers": {"freeze": {"all_but": "head"}}}
    config = merged(recogniser | start, Global={"epoch_num": 1, "output_dir": "tuned"}, Optimizer={"lr": 1e-5})
    config["Train"] = {"dataset": config["Eval"]["dataset"]}
    train(config)
    lines = ["Invoice number 4711", "Thank you for your order", "Total 38.50"]
    page = Image.new("RGB", (640, 260), "white")
    for number, line in enumerate(lines):
        ImageDraw.Draw(page).text((30, 30 + 70 * number), line, "black", ImageFont.load_default(32))
    assert list(exported(cli, "tuned")(np.array(page)).txts) == lines


@pytest.mark.parametrize(
    "resize",
    [
        {"RecTVResize": {"image_shape": [32, 128], "padding": True}},
        {"SVTRResize": {"image_shape": [32, 96], "padding": False}},
        {"RecDynamicResize": {"image_shape": [32, 128]}},
        {"LineResize": {"height": 32, "stretch": 1.5}},
        {"RatioResize": {}},
    ],
)
def test_each_resize_is_verified(cli, recogniser, resize):
    config = with_transforms(recogniser, {"Decode": {"img_mode": "BGR"}}, resize, {"Normalize": {"mean": [0.3]}})
    train(merged(config, Global={"epoch_num": 1}))
    assert "fed as RapidOCR does" in cli("export", "run", "--for", "rapidocr", "--out", "rec.onnx").out


def test_a_file_that_prepares_crops_wrongly_is_not_written(cli, monkeypatch, recogniser_run):
    monkeypatch.setitem(rapidocr._RESAMPLING, "bicubic", 'mode = "nearest"')
    monkeypatch.setitem(rapidocr._RESAMPLING, "bilinear", 'mode = "nearest"')
    assert "does not prepare" in cli("export", recogniser_run, "--for", "rapidocr", "--out", "rec.onnx", status=1).err
    assert not Path("rec.onnx").exists()


def test_a_classifier_is_refused(cli, classifier_run):
    assert "text recogniser" in cli("export", classifier_run, "--for", "rapidocr", "--out", "a.onnx", status=2).err
