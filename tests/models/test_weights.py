import logging
import random
import re
from pathlib import Path

import pytest
import torch
from safetensors.torch import save_file

from ignite_cls import Predictor, UserError
from ignite_cls.models import build_model
from tests.support.configs import merged, words_config
from tests.support.openocr_configs import stock_config
from tests.support.runs import records, weights
from tests.support.toy_jobs import write_class_folders, write_words


@pytest.mark.parametrize("form", ["bare", "wrapped", "prefixed", "safetensors"])
def test_pretrained_weights_in_any_form(form, caplog):
    architecture = {"name": "small_cnn", "widths": [8, 16]}
    weights = build_model(architecture, 5).state_dict()
    prefixed = {f"module.{key}": value for key, value in weights.items()}
    path = "w.safetensors" if form == "safetensors" else "w.pth"
    (save_file if form == "safetensors" else torch.save)(
        {"wrapped": {"state_dict": weights}, "prefixed": prefixed}.get(form, weights), path
    )
    caplog.set_level(logging.INFO)
    assert torch.equal(
        build_model(architecture | {"pretrained": path}, 3).features[0].weight, weights["features.0.weight"]
    )
    assert re.search(r"Loaded 98.\d% .* starting fresh: head", caplog.text)
    with pytest.raises(UserError, match="another architecture"):
        build_model({"name": "torchvision:squeezenet1_1", "pretrained": path}, 3)


@pytest.mark.parametrize("foreign", [False, True])
def test_a_shuffled_and_grown_dictionary_changes_no_prediction(cli, recogniser_run, recogniser, words, foreign):
    characters = list("abcdef123XY")
    random.Random(0).shuffle(characters)
    Path("new.txt").write_text("\n".join(characters))
    source = recogniser_run / "best.pth"
    settings = {"character_dict_path": "new.txt", "pretrained_model": str(source), "eval_at_start": True}
    if foreign:
        torch.save(torch.load(source)["state_dict"], "bare.pth")
        settings |= {"pretrained_model": "bare.pth", "pretrained_dict_path": str(words / "dict.txt")}
    config = merged(recogniser, Global=settings, Optimizer={"lr": 0}, Handlers={"freeze": {"parts": "encoder"}})
    log = cli("train", config).out
    assert "9 kept, 2 added, 0 removed" in log and "may forget" not in log
    before, after = (
        [answer.prediction for answer in Predictor(model)(words / "val")] for model in (source, "run/latest.pth")
    )
    assert before == after and records()[0]["step"] == 0 and records()[0]["cer"] == torch.load(source)["metrics"]["cer"]


def test_an_autoregressive_decoder_carries_its_embedding_over_too(cli, packed):
    config = merged(
        stock_config("svtr_base_nrtr", *packed), Global={"character_dict_path": "old.txt", "max_lost_share": 1}
    )
    old, new = "aeiotsn", "nstXoiea"
    for name, characters in (("old.txt", old), ("new.txt", new)):
        Path(name).write_text("\n".join(characters))
    cli("train", config)
    cli(
        "train",
        config,
        "-o",
        "Global={character_dict_path: new.txt, pretrained_model: run/latest.pth, output_dir: new}",
        "Optimizer.lr=0",
    )
    before, after = (weights(folder)["decoder.embedding.embedding.weight"] for folder in ("run", "new"))
    assert torch.equal(after[[0, *(1 + new.index(character) for character in old), -2, -1]], before)


def test_classes_carry_over_by_name(cli, classifier_run, classifier):
    data = write_class_folders(Path("new"), {"A": 2, "c": 2})
    overrides = (
        f"Global.pretrained_model={classifier_run}/best.pth",
        f"Train.dataset.data_dir={data}",
        "Optimizer.lr=0",
        "Eval=null",
    )
    continued = ("-o", *overrides, f"Global.checkpoints={classifier_run}/latest.pth")
    assert "labels differ" in cli("train", classifier, *continued, status=2).err
    assert "1 kept, 1 added, 2 removed" in cli("train", classifier, "-o", *overrides).out
    assert torch.equal(
        weights("run")["head.weight"][1], torch.load(classifier_run / "best.pth")["state_dict"]["head.weight"][2]
    )


def test_narrow_new_data_is_warned_of(cli, recogniser_run):
    config = merged(
        words_config(write_words(Path("w.txt"), ["12", "21"])),
        Global={"pretrained_model": f"{recogniser_run}/best.pth"},
    )
    assert "covers only 2 of the old dictionary's 9" in cli("check", config).out
