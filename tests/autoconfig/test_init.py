import re
from pathlib import Path

import pytest

from ignite_cls.config.loading import load_config

TEXT_FORMATS = ["mmocr_toy/imgs.lmdb", "mmocr_toy/old_label.txt", "mmocr_toy/old_label.jsonl", "mmocr_toy/labels.json"]
TEXT_FORMATS += ["paddleocr_ic15/rec_gt_train.txt", "paddleocr_ic15/rec_gt_test.txt", "paddleocr_ic15/train/gt.txt"]


@pytest.mark.parametrize("name", TEXT_FORMATS)
def test_init_then_train_on_every_text_format(cli, real_data, name):
    cli("init", real_data("text_formats") / name, "--out", "c.yml")
    log = cli("train", "c.yml", "-o", "Global.epoch_num=1").out
    counts = re.findall(r"(\d+) samples read, \1 usable", log)
    assert sum(map(int, counts[:2])) == (10 if "mmocr" in name else 60)


def test_init_names_what_it_cannot_use(cli, real_data):
    assert "no images" in cli("init", real_data("text_formats") / "mmocr_toy/label.lmdb", status=2).err


def test_init_finds_iiit5ks_label_files_and_keeps_its_test_set_apart(cli, real_data):
    cli("init", real_data("iiit5k"))
    config = load_config("iiit5k.yml")
    assert config["Eval"]["split"] == 0.1 and config["Test"]["dataset"]["label_file_list"][0].endswith("test.txt")
    assert "exists" in cli("init", real_data("iiit5k"), status=2).err


@pytest.mark.parametrize("layout", ["classes", "splits", "label file"])
def test_init_then_train_on_classes(cli, pictures, layout):
    data = {"classes": pictures / "train", "splits": pictures}.get(layout, Path("labels.csv"))
    Path("labels.csv").write_text(
        "image,class\n" + "".join(f"{f},{f.parent.name}\n" for f in pictures.glob("train/*/*"))
    )
    assert "classification, 48 samples, 3 classes" in cli("init", data, "--out", "c.yml").out
    assert f"num_samples {21 if layout == 'splits' else 6}" in cli("train", "c.yml", "-o", "Global.epoch_num=1").out
    assert Path("output/c/best.pth").exists()  # named after the config, since many label files share a name
    assert not list(Path("output/c").glob("epoch_*"))
