"""audit, and the key that leaves samples out."""

import csv
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from sklearn.linear_model import Ridge
from sklearn.model_selection import LeaveOneOut, cross_val_predict

from ignite_cls.audit import probe
from ignite_cls.audit.duplicates import copies, signature_of
from ignite_cls.audit.models import second_opinion
from ignite_cls.config.loading import load_config
from ignite_cls.experiment.splits import read_splits
from ignite_cls.support.findings import Findings
from ignite_cls.tasks.catalogue import task_for
from tests.support.configs import folder_config, words_config
from tests.support.toy_jobs import random_words, write_words


def scene(rng, tint=(0, 0, 0), side=64):
    """Smooth, like a photograph."""
    coarse = (rng.normal(110, 25, (6, 6, 3)) + tint).clip(0, 255).astype(np.uint8)
    return Image.fromarray(coarse).resize((side, side), Image.Resampling.BICUBIC)


def save_worse_copy(source, target):
    image = Image.open(source)
    image.resize((image.width // 2, image.height // 2)).save(target, quality=60)


def names(entries):
    return [Path(entry["path"]).stem for entry in entries]


@pytest.fixture
def flawed(tmp_path):
    """Three tints, with four images in the wrong folder, three copies and a blank page."""
    rng, tints = np.random.default_rng(0), dict(zip(("red", "green", "<b>"), 70 * np.eye(3), strict=True))
    for split, count in (("train", 30), ("val", 8)):
        for name, tint in tints.items():
            (tmp_path / split / name).mkdir(parents=True)
            for number in range(count):
                scene(rng, tint).save(tmp_path / split / name / f"{number}.png")
    for number in range(4):
        scene(rng, tints["red"]).save(tmp_path / f"train/green/wrong{number}.png")
    save_worse_copy("val/red/0.png", "train/red/leak.jpg")
    save_worse_copy("train/red/1.png", "train/red/twin.jpg")
    shutil.copy("train/green/2.png", "train/red/torn.png")
    Image.new("RGB", (64, 64)).save("train/red/blank.png")
    return folder_config(tmp_path / "train", tmp_path / "val")


def test_it_finds_each_planted_fault(cli, flawed):
    found = cli("audit", flawed, "--json").json
    suspects = [entry for entry in found["suspects"] if "blank" not in entry["path"]]
    assert sorted(names(suspects[:5])) == ["torn", "wrong0", "wrong1", "wrong2", "wrong3"]
    assert all((e["label"], e["suggestion"]) == ("green", "red") for e in suspects if "wrong" in e["path"])
    assert [entry["score"] for entry in suspects] == sorted((entry["score"] for entry in suspects), reverse=True)
    assert names(found["duplicates"]) == ["torn", "leak", "twin"]
    assert found["duplicates"][1]["other_split"] == "Eval"
    assert names(found["outliers"]) == ["blank"]
    page = Path(found["page"]).read_text(encoding="utf-8")
    assert "Under two labels: 1" in page and "<b>" not in page
    with open(found["csv"], newline="") as file:
        assert len(list(csv.DictReader(file))) == len(found["suspects"]) + 4


def test_its_list_leaves_the_faults_out(cli, flawed):
    found = cli("audit", flawed, "--json").json
    assert "exists" in cli("audit", flawed, status=2).err
    again = cli("audit", flawed, "--json", "--out", "again", "-o", f"Train.dataset.leave_out={found['leave_out']}").json
    assert again["num_samples"] == 3 * 38
    assert again["suspects"] == again["duplicates"] == again["outliers"] == []


@pytest.mark.parametrize(
    "content",
    [
        "red/0.png\nred/1.png\n",
        "\ufeffred\\0.png\r\n\r\n ./train/red/1.png \r\n",
        "Checked by hand\n\nwhy,path\nx,red/0.png\ny,red/1.png\n",
        'Path;why\n"train/red/0.png";x\nred/1.png;y',
    ],
)
def test_a_list_as_people_save_it(cli, flawed, content):
    Path("list.txt").write_bytes(content.encode())
    result = cli("check", flawed, "--json", "-o", "Train.dataset.leave_out=list.txt")
    assert result.json["samples"]["Train"] == 96 and "names no sample" not in result.text


def test_an_entry_that_names_no_sample_is_reported(cli, flawed):
    flawed["Train"]["dataset"]["leave_out"] = ["red/0.png", "red/gone.png"]
    result = cli("check", flawed, "--json")
    assert result.json["samples"]["Train"] == 97 and "red/gone.png names no sample" in result.err


def test_wrong_transcriptions(cli, words, recogniser_run, tmp_path):
    labels = write_words(tmp_path / "words.txt", random_words(60, seed=7))
    rows = [line.split("\t") for line in labels.read_text().splitlines()]
    truths = {str(tmp_path / rows[k][0]): rows[k][1] for k in (3, 30)}
    rows[3][1], rows[30][1] = rows[30][1], rows[3][1]
    labels.write_text("".join(f"{name}\t{text}\n" for name, text in rows))
    config = words_config(labels, words / "val.txt")
    found = cli("audit", config, "--pretrained", recogniser_run / "best.pth", "--json").json
    assert {entry["path"]: entry["suggestion"] for entry in found["suspects"][:2]} == truths
    assert "no label is judged" in cli("audit", config, "--force").err


def test_wrong_tags(cli, tmp_path):
    rng, lines = np.random.default_rng(0), []
    for number in range(120):
        flags = rng.random(3) < 0.5
        scene(rng, 60 * flags).save(f"{number}.png")
        flags[0] ^= number == 5
        lines.append(f"{number}.png\t{'|'.join(np.array(['r', 'g', 'b'])[flags])}\n")
    Path("tags.txt").write_text("".join(lines))
    dataset = {"name": "SimpleDataSet", "label_file_list": "tags.txt"}
    config = {"Global": {"task": "multi_label"}, "Architecture": {"name": "small_cnn"}, "Train": {"dataset": dataset}}
    assert names(cli("audit", config, "--json").json["suspects"]) == ["5"]


def test_no_sample_has_a_say_in_its_own_prediction():
    features = torch.nn.functional.normalize(torch.randn(30, 8, generator=torch.Generator().manual_seed(0)).double())
    targets = (features[:, :2] > 0).double()
    ((outputs, _),) = probe.held_out_predictions(features, targets.__getitem__, False)
    ridge = Ridge(3 * float(features.var(dim=0, correction=0).sum()))
    assert outputs.numpy() == pytest.approx(cross_val_predict(ridge, features, targets, cv=LeaveOneOut()), abs=1e-6)


def test_copies_are_found_among_thousands(tmp_path):
    rng = np.random.default_rng(1)
    images = [np.asarray(scene(rng, side=32)) for _ in range(3000)]
    for original in range(40):
        Image.fromarray(images[original]).save("original.png")
        save_worse_copy("original.png", "copy.jpg")
        images.append(np.asarray(Image.open("copy.jpg")))
    found = {pair[:2] for pair in copies(np.stack([*map(signature_of, images)]), images.__getitem__)}
    assert found == {(original, 3000 + original) for original in range(40)}


def test_lines_that_differ_in_a_character_are_no_copies(tmp_path):
    labels = write_words(tmp_path / "words.txt", ["abcdef123abc", "abcdef128abc", "abcdef123abc"])
    images = [np.asarray(Image.open(line.split("\t")[0])) for line in labels.read_text().splitlines()]
    assert [pair[:2] for pair in copies(np.stack([*map(signature_of, images)]), images.__getitem__)] == [(0, 2)]


@pytest.mark.parametrize(
    ("side", "count", "seen_at"), [(32, 10, 168), (32, 6000, 98), (100, 10, 224), (100, 6000, 126)]
)
def test_the_judge_sees_many_or_small_images_at_a_smaller_size(side, count, seen_at):
    transformers = pytest.importorskip("transformers")
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "patch_size": 14}
    transformers.Dinov2Model(transformers.Dinov2Config(**sizes)).save_pretrained("dino")
    scene(np.random.default_rng(0), side=side).save("scene.png")
    Path("labels.txt").write_text("scene.png\ta\nscene.png\tb\n" * (count // 2))
    dataset = {"name": "SimpleDataSet", "label_file_list": "labels.txt"}
    task = task_for(load_config({"Architecture": {"name": "small_cnn"}, "Train": {"dataset": dataset}}), Findings())
    judge = second_opinion(task, read_splits(task.config, task).training.samples, f"hf:{Path('dino').absolute()}")
    assert tuple(judge.preprocessor.input_shape[1:]) == (seen_at, seen_at)
