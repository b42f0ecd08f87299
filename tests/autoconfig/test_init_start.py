"""How init chooses the first weights, the input size and the length."""

import re
from pathlib import Path

import pytest
import timm
import torch
import transformers
from PIL import Image, ImageOps

from ignite_cls import Predictor
from ignite_cls.autoconfig import classifier, recogniser
from ignite_cls.autoconfig import config as starter_config
from ignite_cls.autoconfig.probe import Probe
from ignite_cls.config.loading import load_config
from ignite_cls.models.features import head_input
from tests.support.toy_jobs import random_words, write_class_folders, write_colours, write_words


@pytest.fixture
def dinov2():
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "image_size": 224, "patch_size": 14}
    transformers.Dinov2Model(transformers.Dinov2Config(**sizes)).save_pretrained("dino")
    return f"hf:{Path('dino').absolute()}"


@pytest.fixture
def photos():
    return write_class_folders(Path("photos"), {"a": 10, "b": 10}, size=100)


def on_a_machine_that_takes(monkeypatch, seconds):
    monkeypatch.setattr(Probe, "inference_seconds", lambda *_: seconds)
    monkeypatch.setattr(Probe, "training_seconds", lambda *_: seconds / 10)


@pytest.mark.parametrize(
    "seconds, side, unfreezes", [(0.001, 224, True), (1, 224, False), (2, 168, False), (30, 126, False)]
)
def test_the_size_and_the_unfreezing_follow_the_machine(cli, monkeypatch, dinov2, photos, seconds, side, unfreezes):
    monkeypatch.setattr(classifier, "PHOTO_MODELS", [dinov2])
    on_a_machine_that_takes(monkeypatch, seconds)
    assert re.search(r"Expected time: about \d+ (seconds|minutes)", cli("init", photos).out)
    config = load_config("photos.yml")
    assert config["Architecture"]["name"] == dinov2 and config["Architecture"]["input_size"] == [side, side]
    assert ("until_epoch" in config["Handlers"]["freeze"]) == unfreezes
    assert "Features: " in cli("train", "photos.yml").out
    assert Predictor("output/photos").labels == ["a", "b"]


def test_a_gpu_gets_mixed_precision_and_trains_the_whole_model(cli, monkeypatch, dinov2, photos):
    monkeypatch.setattr(classifier, "PHOTO_MODELS", [dinov2])
    monkeypatch.setattr(Probe, "has_gpu", True)
    monkeypatch.setattr(starter_config, "choose_device", lambda _: torch.device("cuda"))
    on_a_machine_that_takes(monkeypatch, 1)
    cli("init", photos)
    config = load_config("photos.yml")
    assert config["Global"]["use_amp"] and "until_epoch" in config["Handlers"]["freeze"]


@pytest.mark.parametrize("name", ["convnext_atto", "swin_tiny_patch4_window7_224", "resnet10t"])
def test_the_heads_rate_goes_by_what_the_last_layer_takes(name):
    model, images = timm.create_model(name, num_classes=2).eval(), torch.randn(1, 3, 224, 224)
    expected = model.forward_head(model.forward_features(images), pre_logits=True)
    torch.testing.assert_close(head_input(model, images), expected)


def test_the_next_model_is_taken_and_the_user_is_told(cli, monkeypatch, dinov2, photos):
    monkeypatch.setattr(classifier, "PHOTO_MODELS", ["hf:./absent", dinov2])
    assert "A better one cannot be had" in cli("init", photos).out
    assert load_config("photos.yml")["Architecture"]["name"] == dinov2


def test_with_no_pretrained_model_init_says_how_to_name_one(cli, monkeypatch, photos, words):
    monkeypatch.setattr(classifier, "PHOTO_MODELS", ["hf:./absent"])
    monkeypatch.setattr(recogniser, "TEXT_MODELS", ["hf:./absent_pp_ocr"])
    for data, way_out in ((photos, "--pretrained FOLDER"), (words / "train.txt", "--pretrained FILE")):
        result = cli("init", data)
        assert "NO PRETRAINED MODEL" in result.err and way_out in result.err and "from nothing" in result.out
        assert "NO PRETRAINED" not in cli("init", data, "--pretrained", "none", "--force").err


@pytest.mark.parametrize("size, mode, is_tuned", [(32, "RGB", True), (32, "L", False), (16, "RGB", False)])
def test_thumbnails_start_pretrained_only_if_they_are_like_photos(cli, monkeypatch, dinov2, size, mode, is_tuned):
    monkeypatch.setattr(classifier, "PHOTO_MODELS", [dinov2])
    for file in write_class_folders(Path("small"), {"a": 5, "b": 5}, size=size).glob("*/*"):
        Image.open(file).convert(mode).save(file)
    cli("init", "small")
    assert load_config("small.yml")["Architecture"]["name"] == (dinov2 if is_tuned else "small_cnn")


@pytest.mark.parametrize("size, shifts", [(8, []), (32, [2]), (100, [])])
def test_small_images_from_nothing_are_shifted_in_proportion(cli, size, shifts):
    cli("init", write_class_folders(Path("small"), {"a": 5, "b": 5}, size=size), "--pretrained", "none")
    transforms = load_config("small.yml")["Train"]["dataset"]["transforms"]
    assert [each["RandomCrop"]["padding"] for each in transforms if "RandomCrop" in each] == shifts
    cli("train", "small.yml", "-o", "Global.epoch_num=1")
    predictor, image = Predictor("output/small"), next(Path("small/a").iterdir())
    assert len({predictor(image).confidence for _ in range(5)}) == 1


def test_a_folder_is_named_from_any_working_directory(cli, dinov2, photos):
    cli("init", photos, "--pretrained", "dino")
    assert load_config("photos.yml")["Architecture"]["name"] == dinov2


def test_a_pp_ocr_file_implies_text_and_is_scored_before_training(cli, tiny_pp_ocr):
    labels = write_words(Path("plates.txt"), ["abc", "fed"] * 20)
    assert "as --pretrained implies" in cli("init", labels, "--pretrained", tiny_pp_ocr).out
    assert not Path("plates_dict.txt").exists()
    assert "start: " in cli("train", "plates.yml", "-o", "Global.feature_views=1").out
    cli("init", labels, "--pretrained", "output/plates/best.pth", "--out", "again.yml")
    assert "head" in load_config("again.yml")["Handlers"]["freeze"]["all_but"]


def test_narrow_writing_is_stretched_until_its_labels_fit(cli, tiny_pp_ocr):
    labels = write_words(Path("lines.txt"), ["".join(random_words(8, seed)) for seed in range(20)])
    for file in Path("lines").iterdir():
        Image.open(file).resize((120, 40)).save(file)
    cli("init", labels, "--pretrained", tiny_pp_ocr)
    assert load_config("lines.yml")["Train"]["dataset"]["transforms"][-1]["LineResize"]["stretch"] > 2
    assert "18 samples read, 18 usable" in cli("check", "lines.yml").err


@pytest.mark.parametrize("border", [0, 30])
def test_only_wide_margins_are_trimmed(cli, tiny_pp_ocr, border):
    labels = write_words(Path("forms.txt"), ["bdgp", "hjkq"] * 10)
    for file in Path("forms").iterdir():
        image = Image.open(file)
        ImageOps.expand(image, border, image.getpixel((0, 0))).save(file)
    cli("init", labels, "--pretrained", tiny_pp_ocr)
    assert ("TrimMargins" in Path("forms.yml").read_text()) == bool(border)


def test_a_classifier_of_ours_goes_on_with_new_classes(cli, classifier_run):
    data = write_class_folders(Path("more"), {"a": 10, "z": 10})
    cli("init", data, "--pretrained", classifier_run / "best.pth")
    assert "starting fresh: nothing" in cli("train", "more.yml", "-o", "Global.epoch_num=1").out
    assert Predictor("output/more").labels == ["a", "z"]


def test_a_recogniser_of_ours_keeps_its_characters(cli, recogniser_run):
    cli(
        "init",
        write_words(Path("more.txt"), random_words(30, alphabet="axy")),
        "--pretrained",
        recogniser_run / "best.pth",
    )
    cli("train", "more.yml", "-o", "Global.epoch_num=1")
    assert Predictor("output/more").labels == list("abcdef123xy")


def test_init_copies_no_import_from_a_model_file(cli, classifier_run, pictures):
    stored = torch.load(classifier_run / "best.pth")
    stored["config"]["Architecture"] = {"name": "tests.support.plugins.Net"}
    torch.save(stored, "theirs.pth")
    assert "trust" in cli("init", pictures, "--pretrained", "theirs.pth", status=2).err


@pytest.mark.parametrize(
    "options, cause",
    [
        (["resnet18"], "timm:NAME"),
        (["absent.onnx"], "absent.onnx"),
        (["absent.pth"], "absent.pth"),
        (["timm:resnet1"], "no model 'resnet1'"),
        (["a.onnx", "--task", "classification"], "--task says otherwise"),
    ],
)
def test_a_start_that_cannot_be_had_is_an_error(cli, pictures, options, cause):
    assert cause in cli("init", pictures / "train", "--pretrained", *options, status=2).err
    assert not Path("train.yml").exists()


def test_a_cpu_gets_a_solved_head_on_two_starts_from_which_a_later_run_can_go_on(cli, monkeypatch, starts):
    monkeypatch.setattr(classifier, "STACKED_MODELS", starts)
    assert "a linear head on cnn" in cli("init", write_colours(Path("colours"), "abc", 12)).out
    cli("check", "colours.yml")
    cli("train", "colours.yml")
    images = sorted(write_colours(Path("new"), "abc", 3, seed=1).glob("*/*"))
    assert [answer.text for answer in Predictor("output/colours")(images)] == [image.parent.name for image in images]
    cli("init", "new", "--pretrained", "output/colours/best.pth")
    cli("train", "new.yml", "-o", "Global.epoch_num=1")
    assert Predictor("output/new")(images[0]).text == "a"
