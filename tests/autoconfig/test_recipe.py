from dataclasses import replace
from pathlib import Path

from ignite_cls import train
from ignite_cls.autoconfig.config_text import config_text
from ignite_cls.autoconfig.recipe import Freezing, Optimizer, Recipe
from ignite_cls.config.yaml_text import parse_yaml
from tests.support.configs import merged
from tests.support.runs import records

RECIPE = Recipe("", 0, {"name": "small_cnn", "widths": [4]}, Optimizer("AdamW", 0.01, 0.05), 2, 0.2, [{"Resize": {}}])


def test_its_text_reads_back_whatever_the_comments_hold():
    sections = replace(RECIPE, freezing=Freezing("head", 1, 0.1), settings={"output_dir": "no: #1"}).sections()
    text = config_text("Title", sections, {"Train.dataset": "a\nGlobal: {seed: 1}"})
    assert parse_yaml(text, str) == sections and "# the whole picture" in text


def test_a_varied_recipe_trains_without_any_text(classifier):
    sections = replace(RECIPE, epochs=3, batch_size=24).sections()
    sections["Train"]["dataset"] |= classifier["Train"]["dataset"]
    assert train(merged(sections, Global={"output_dir": "run"}))["global_step"] == 6
    assert records() and not list(Path().glob("*.yml"))


def test_an_empty_part_of_the_architecture_stays():
    architecture = {"Decoder": {"name": "CTCDecoder", "svtr_encoder": {}}, "Transform": None}
    assert replace(RECIPE, architecture=architecture).sections()["Architecture"] == architecture
