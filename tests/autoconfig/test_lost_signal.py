"""Defaults that would destroy what is to be learnt."""

from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

from ignite_cls.config.loading import load_config
from ignite_cls.experiment.build import build_experiment
from ignite_cls.experiment.loading import open_model
from ignite_cls.images.decoding import as_array
from ignite_cls.images.turning import TurnTallText
from tests.support.configs import folder_config, merged, with_mishap, words_config
from tests.support.published_sets import WORD, Builder


def codes(cli, config, *overrides):
    return {
        each["code"]
        for each in cli("check", config, "--json", *(("-o", *overrides) if overrides else ())).json["findings"]
    }


def operations(config):
    pipelines = build_experiment(load_config(config)).pipelines
    return [[name for name, _ in each.operations] for each in (pipelines.training, pipelines.evaluation)]


def class_folders(classes, size):
    data = Builder("data")
    for n in range(8 * len(classes)):
        data.image(f"{classes[n % len(classes)]}/{n}.png", None, size=size)
    return folder_config("data", "data") | {"Eval": {"split": 0.25}}


@pytest.mark.parametrize(
    "suffix, shape", [("tif", (16, 16)), ("png", (16, 16)), ("png", (16, 16, 3)), ("tif", (16, 16, 3))]
)
@pytest.mark.parametrize("white", [1023, 4095])
def test_a_sensors_range_is_found_stored_and_used(cli, suffix, shape, white):
    for n in range(16):
        values = np.random.default_rng(n).integers(0, white + 1, shape).astype(np.uint16)
        Path(f"data/{'ab'[n % 2]}").mkdir(parents=True, exist_ok=True)
        cv2.imwrite(file := f"data/{'ab'[n % 2]}/{n}.{suffix}", values)
    assert f"up to {white}" in cli("train", folder_config("data", "data")).out
    decoded = as_array(open_model("run").pipeline.decoder(Path(file).read_bytes()))
    expected = values[..., ::-1] if len(shape) == 3 else np.dstack([values] * 3)
    assert np.abs(decoded - expected * (255 / white)).max() < 0.51
    cli("init", "data")
    assert f"white_level: {white}" in Path("data.yml").read_text()
    assert "clipped_image" in codes(cli, "data.yml", "Train.dataset.transforms=[{Decode: {white_level: 500}}]")


def test_check_warns_of_blank_images(cli):
    config = class_folders("ab", (16, 16))
    assert "blank_image" not in codes(cli, config)
    Image.new("RGBA", (16, 16)).save("data/a/clear.png")
    assert "blank_image" in codes(cli, config)


@pytest.mark.parametrize(
    "classes, is_directed", [(["turn_left", "turn_right"], True), (["cat", "right whale", "ox"], False)]
)
def test_a_flip_is_left_out_or_reported_where_classes_have_a_direction(cli, classes, is_directed):
    config = class_folders(classes, (80, 80))
    config["Architecture"]["input_size"] = 32
    assert ("RandomHorizontalFlip" in operations(config)[0]) != is_directed
    assert ("flip" in codes(cli, config, "Train.dataset.transforms=[Resize, RandomHorizontalFlip]")) == is_directed
    cli("init", "data")
    assert ("RandomHorizontalFlip" in operations("data.yml")[0]) != is_directed


def test_init_keeps_the_whole_of_an_elongated_picture_and_a_crop_of_it_is_reported(cli):
    config = merged(class_folders("ab", (70, 300)), Architecture={"input_size": 32})
    assert not any("Crop" in name for names in operations(config) for name in names)
    assert "crop" in codes(cli, config, "Train.dataset.transforms=[RandomResizedCrop]")
    cli("init", "data")
    assert not any("Crop" in name for names in operations("data.yml") for name in names)
    assert load_config("data.yml")["Architecture"]["input_size"] == [128, 32] and not codes(cli, "data.yml")


def words(labels, size=WORD, encoding="utf-8"):
    data = Builder("data")
    for n in range(len(labels)):
        data.image(f"{n}.png", None, size=size)
    data.write("labels.txt", "".join(f"{n}.png\t{label}\n" for n, label in enumerate(labels)).encode(encoding))
    return words_config("data/labels.txt")


def test_tall_text_is_turned_or_reported(cli):
    assert "vertical_text" in codes(cli, words([f"word{n}" for n in range(20)], (32, 200)))
    assert "recognition" in cli("init", "data").out
    assert all("TurnTallText" in names for names in operations("data.yml")) and not codes(cli, "data.yml")
    cli("train", "data.yml", "-o", "Global.epoch_num=1")
    Image.open("data/0.png").rotate(90, expand=True).save("flat.png")
    tall, flat = cli("predict", "output/data", "data/0.png", "flat.png", "--json").lines
    assert (tall["prediction"], tall["confidence"]) == (flat["prediction"], pytest.approx(flat["confidence"]))


def test_turning_brings_the_top_to_the_left_and_spares_flat_text():
    column = np.arange(4, dtype=np.uint8)[:, None]
    assert TurnTallText()(column).tolist() == [[0, 1, 2, 3]] == TurnTallText()(column.T).tolist()
    assert TurnTallText(clockwise=True)(column).tolist() == [[3, 2, 1, 0]]


def test_labels_that_would_lose_their_capitals_stop_a_new_run_but_not_one_under_way(cli):
    Path("lower.txt").write_text("\n".join("abcdefghijklmnopqrstuvwxyz"))
    config = merged(words(["Hello", "World"] * 16), Global={"character_dict_path": "lower.txt", "epoch_num": 2})
    assert "other case" in cli("train", config, status=2).err
    config = with_mishap(config, 1, "SIGTERM")
    cli("train", config, "-o", "Global.max_lost_share=1", status=143)
    assert "Resuming" in cli("train", config).out


def test_the_dictionary_of_labels_in_another_encoding_reads_back(cli):
    words([f"größe{n}€" for n in range(10)], encoding="cp1252")
    cli("init", "data", "--encoding", "cp1252")
    assert set(build_experiment(load_config("data.yml")).task.labels) == set("größe€0123456789")
