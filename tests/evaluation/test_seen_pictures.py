"""No score, threshold or check rests on a picture that the model has learnt from."""

import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from ignite_cls import train
from tests.support.configs import folder_config, merged
from tests.support.toy_jobs import scene, write_class_folders


def holding_out(**settings):
    return merged(folder_config("data", "data"), Global={"epoch_num": 1} | settings) | {"Eval": {"split": 0.25}}


@pytest.fixture
def run():
    write_class_folders(Path("data"), {"a": 20, "b": 20})
    return train(holding_out())


def scored(cli, model):
    cli("eval", model, "--csv", "rows.csv", "--force")
    return {Path(row["path"]).read_bytes() for row in csv.DictReader(Path("rows.csv").read_text().splitlines())}


def add_pictures(count):
    for file in write_class_folders(Path("more"), {"a": count, "b": count}, seed=9).glob("*/*"):
        file.rename(f"data/{file.parent.name}/00_{file.name}")


def test_the_split_outlasts_new_and_renamed_files(cli, run):
    before = scored(cli, "run")
    add_pictures(1)
    for file in list(Path("data/a").iterdir()):
        file.rename(file.with_name(f"{file.stem[::-1]}x.png"))
    assert scored(cli, "run") == before and len(before) == 10


def test_a_later_model_is_scored_on_nothing_that_its_start_learnt(cli, run):
    learnt = {file.read_bytes() for file in Path("data").glob("*/*")} - scored(cli, "run")
    add_pictures(8)
    train(holding_out(output_dir="later", pretrained_model="run/best.pth"))
    assert len(held_out := scored(cli, "later")) == 14 and not held_out & learnt


def test_eval_calibrate_and_int8_count_only_new_pictures(cli, run):
    cli("export", "run", "--out", "m.onnx")
    for model in ("run", "m.onnx"):
        scores = cli("eval", model, "data", "--json").json
        assert (scores["num_samples"], scores["estimate"]["acc"]["count"]) == (40, 10)
    assert cli("calibrate", "run", "data", "--out", "c.pth", "--json").json["num_samples"] == 10
    assert "there are 10." in cli("export", "run", "--int8", "--data", "data", "--out", "s.onnx", status=2).err
    held_out = scored(cli, "run")
    for file in list(Path("data").glob("*/*")):
        if file.read_bytes() in held_out:
            file.unlink()
    assert "learnt from all these" in cli("calibrate", "run", "data", "--out", "d.pth", status=2).err


def test_copies_in_the_users_own_evaluation_data_choose_nothing_and_both_scores_are_told(cli):
    rng = np.random.default_rng(0)
    for folder, count in (("train/a", 20), ("train/b", 20), ("val/a", 5), ("val/b", 5)):
        Path(folder).mkdir(parents=True)
        for number in range(count):
            scene(rng, side=32).save(f"{folder}/{number}.png")
    shutil.copy("train/a/0.png", "val/a/exact.png")
    for number in range(3):
        Image.open(f"train/b/{number}.png").save(f"val/b/near{number}.jpg", quality=70)
    said = cli("train", folder_config("train", "val")).text
    summary = json.loads(Path("run/summary.json").read_text())
    assert "4 of 14 pictures are not new" in said and "with_copies:" in said
    assert [summary[key]["num_samples"] for key in ("best", "with_copies")] == [10, 14]
    assert cli("eval", "run", "val", "--json").json["estimate"]["acc"]["count"] == 10


def test_a_run_says_what_it_grouped_and_lists_the_groups(cli):
    write_class_folders(Path("data"), {"a": 12, "b": 12})
    for file in list(Path("data").glob("*/*")):
        shutil.copy(file, file.with_name(f"{file.stem}b.png"))
    assert "48 samples make 24 groups" in cli("train", holding_out()).text
    rows = list(csv.DictReader(Path("run/run_groups.csv").read_text(encoding="utf-8-sig").splitlines()))
    assert len(rows) == 48 and len({(row["group"], row["split"]) for row in rows}) == 24


def test_the_interval_holds_on_tiles_that_were_photographed_several_times(real_data):
    tiles = real_data("tiles")
    config = merged(folder_config(tiles / "train", tiles / "test"), Architecture={"input_size": 16})
    figure = train(config | {"Eval": {"split": 0.2}}, overrides=["Global.epoch_num=1"])["estimate"]["acc"]
    assert figure["count"] > 4 * figure["groups"]
