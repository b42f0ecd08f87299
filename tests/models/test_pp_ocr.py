import re
import shutil
from pathlib import Path

import onnxruntime
import pytest
import torch
import transformers
import yaml
from PIL import Image
from torch import nn

from ignite_cls import Predictor
from ignite_cls.models import build_model
from tests.support.configs import merged
from tests.support.pp_ocr import CHARACTERS, TinyPPOCR, real_pp_ocr, write_onnx, write_tiny_pp_ocr
from tests.support.runs import weights
from tests.support.toy_jobs import random_words, write_words

STILL = {"Optimizer": {"lr": 0}}


@pytest.mark.parametrize(("version", "outputs"), [("v6", 18710), ("v4", 6625)])
def test_a_published_file_gives_the_same_in_torch_and_reads_as_it_is(cli, version, outputs):
    file, images = real_pp_ocr(version), torch.rand(2, 3, 48, 200) * 2 - 1
    (expected,) = onnxruntime.InferenceSession(file).run(None, {"x": images.numpy()})
    model = build_model({"pretrained": str(file)}, outputs).eval()
    torch.testing.assert_close(model(images), torch.from_numpy(expected), atol=1e-3, rtol=0)
    labels = write_words(Path("words.txt"), ["Hello", "world", "2048"])
    assert cli("eval", file, labels, "--json").json["strict_acc"] == 1
    assert cli("predict", file, "words/0.png", "--json").lines[0]["prediction"] == "Hello"


def test_the_head_begins_with_the_scripts_in_use_and_the_model_file_stands_alone(cli, tuning, tiny_pp_ocr):
    tuning["Architecture"]["pretrained"] = shutil.copy(tiny_pp_ocr, "start.onnx")
    tuning["Train"]["dataset"]["label_file_list"] = [str(write_words(Path("new.txt"), ["ab", "c 1", "dß"]))]
    cli("train", merged(tuning, **STILL))
    Path("start.onnx").unlink()
    assert Predictor("run/best.pth").labels == list("abcdefxyzÉ123!ß ，中文")
    published = build_model({"pretrained": str(tiny_pp_ocr)}, len(CHARACTERS) + 2).decoder.fc.weight
    assert torch.equal(weights("run")["decoder.fc.weight"][[0, 10, 16]], published[[0, 10, -1]])  # blank, É, space
    assert "gave the same" in cli("export", "run", "--out", "tuned.onnx").out
    assert "Resuming" in cli("train", merged(tuning, **STILL), "-o", "Global.epoch_num=2").out


def test_a_tuned_model_can_be_tuned_again(cli, tuning):
    cli("train", tuning)
    again = merged(tuning, Architecture={"pretrained": "run/best.pth"}, Global={"output_dir": "again"}, **STILL)
    cli("train", again)
    assert all(torch.equal(value, weights("run")[key]) for key, value in weights("again").items())


def test_a_file_without_a_dictionary_takes_the_one_beside_it(cli, words):
    file = write_tiny_pp_ocr("bare.onnx", with_dictionary=False)
    assert "bare.txt" in cli("predict", file, words / "val", status=2).err
    Path("bare.txt").write_text("a\nb\n")
    assert "has 2 characters" in cli("predict", file, words / "val", status=2).err
    Path("bare.txt").write_text("\r\n".join(CHARACTERS), encoding="utf-8-sig")
    assert Predictor(file).labels == [*CHARACTERS, " "]


def test_a_folder_as_its_makers_publish_it(cli, words):
    Path("rec").mkdir()
    write_tiny_pp_ocr("rec/inference.onnx", with_dictionary=False)
    settings = {"PostProcess": {"name": "CTCLabelDecode", "character_dict": list(CHARACTERS)}}
    Path("rec/inference.yml").write_text(re.sub(r"'(\d)'", r"\1", yaml.safe_dump(settings, allow_unicode=True)))
    assert Predictor("rec").labels == [*CHARACTERS, " "]
    assert "rec/inference.onnx" in cli("init", words / "train.txt", "--pretrained", "rec").out


def test_an_arabic_model_is_read_from_right_to_left():
    letters = [chr(code) for code in range(0x628, 0x63B)] + ["ف", "ق", "1", "2"]
    on_the_page = torch.tensor([letters.index(each) + 1 for each in "12قفب"])
    model = TinyPPOCR(len(letters) + 2)
    model.forward = lambda images: torch.eye(len(letters) + 2)[on_the_page] + 0 * images.mean((1, 2, 3))[:, None, None]
    assert Predictor(write_onnx("arabic.onnx", model, letters))(Image.new("RGB", (90, 48))).prediction == "بفق12"


def test_init_names_the_published_model_for_a_script_that_the_start_lacks(cli, tiny_pp_ocr):
    labels = write_words(Path("russian.txt"), random_words(30, alphabet="абвгдеж"))
    said = cli("init", labels, "--pretrained", tiny_pp_ocr).out
    assert "7 Cyrillic letters" in said and "cyrillic_PP-OCRv5_mobile_rec" in said


class Cosine(nn.Module):
    def forward(self, x):
        return x.cos()


def test_an_unknown_operator_is_named(cli, tuning):
    model = TinyPPOCR(len(CHARACTERS) + 2)
    model.backbone.append(Cosine())
    tuning["Architecture"]["pretrained"] = str(write_onnx("odd.onnx", model, CHARACTERS))
    assert "operator Cos" in cli("train", tuning, status=2).err


def test_another_architecture_beside_the_file_is_refused(cli, recogniser, tiny_pp_ocr):
    config = merged(recogniser, Architecture={"pretrained": str(tiny_pp_ocr)})
    assert "bring their own network" in cli("train", config, status=2).err


def test_profile_takes_a_published_file(cli, tiny_pp_ocr):
    model = build_model({"pretrained": str(tiny_pp_ocr)}, len(CHARACTERS) + 2)
    assert cli("profile", tiny_pp_ocr, "--json").json["parameters"] == sum(p.numel() for p in model.parameters())


def test_a_folder_saved_by_transformers(cli, tuning):
    torch.manual_seed(0)
    blocks = [[[3, 8, 8, 1, True]], [[3, 8, 8, 1, False]], [[3, 8, 16, [2, 1], False]], [[3, 16, 16, [2, 1], False]]]
    backbone = {"model_type": "pp_lcnet_v4", "stem_channels": [3, 8, 8], "block_configs": blocks}
    config = transformers.PPOCRV6SmallRecConfig(
        backbone_config=backbone, hidden_size=16, depth=1, head_out_channels=len(CHARACTERS) + 2
    )
    theirs = transformers.PPOCRV6SmallRecForTextRecognition(config).eval()
    for parameter in theirs.parameters():
        nn.init.normal_(parameter, std=0.4)
    theirs.save_pretrained("folder")
    transformers.PPOCRV6SmallRecImageProcessor(character_list=["blank", *CHARACTERS, " "]).save_pretrained("folder")

    images, ours = torch.rand(3, 3, 48, 152), build_model({"pretrained": "hf:folder"}, len(CHARACTERS) + 2).eval()
    torch.testing.assert_close(ours(images), theirs(images).last_hidden_state, atol=1e-5, rtol=1e-3)
    cli("train", tuning | {"Architecture": {"name": "hf:folder"}})
    shutil.rmtree("folder")
    assert Predictor("run").labels == list("abcdefxyzÉ123! ，中文")


def test_architecture_pretrained_takes_one_of_our_recognisers(cli, recogniser, recogniser_run, words):
    start = {"pretrained": str(recogniser_run / "latest.pth")}
    config = merged(recogniser, Architecture=start, Global={"character_dict_path": str(words / "dict.txt")}, **STILL)
    assert "Loaded 100.0%" in cli("train", config).out
