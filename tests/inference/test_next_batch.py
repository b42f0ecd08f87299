"""predict's --heatmaps, --sort-into and --label-next."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from ignite_cls import Prediction, Predictor, train
from ignite_cls.data.sources.files import ImageFolder
from ignite_cls.inference.label_next import most_worth_labelling
from ignite_cls.inference.sorting import Sorter, folder_for
from tests.support.configs import folder_config, merged, with_transforms
from tests.support.toy_jobs import write_marks


def test_the_peak_is_on_the_mark_in_the_original_picture(cli):
    write_marks(Path("train"), 60, (48, 32), 5)
    config = with_transforms(folder_config(Path("train"), Path("train")), {"Resize": {"size": [32, 32]}})
    train(merged(config, Global={"epoch_num": 12}, Architecture={"input_size": 32}))
    cli("export", "run", "--out", "model.onnx")
    boxes = write_marks(Path("new"), 5, (144, 96), 15, seed=1)
    for model in ("run", "model.onnx"):
        records = cli("predict", model, "new", "--heatmaps", f"maps/{model}", "--json").lines
        hits = [(np.subtract(x["peak"], boxes[x["path"]]) // 15 == 0).all() for x in records]
        assert sum(hits) >= 9 and len({x["heatmap"] for x in records}) == 10
    drawn, original = (np.asarray(Image.open(records[0][key]), int) for key in ("heatmap", "path"))
    assert 0 < (np.abs(drawn - original).max(axis=2) > 30).mean() < 0.2


def test_the_report_shows_where_it_looked(cli, classifier_run, pictures):
    shutil.copytree(pictures / "val", "wrong")
    shutil.move(next(Path("wrong/a").iterdir()), "wrong/b/moved.png")
    cli("report", classifier_run, "--data", "wrong", "--out", "page.html")
    assert "beside each of the first" in Path("page.html").read_text()


def test_sorting_copies_and_overwrites_nothing_and_init_reads_the_result(cli, classifier_run, pictures):
    answers = Predictor(classifier_run)(pictures / "val")
    limit, name = np.median([x.confidence for x in answers]), Path(answers[0].path).name
    for folder in ("a", "b", "c", "_unsure"):
        Path("sorted", folder).mkdir(parents=True)
        Path("sorted", folder, name).write_text("mine")
    for _ in range(2):
        options = "--sort-into", "sorted", "--min-confidence", limit, "--json"
        records = cli("predict", classifier_run, pictures / "val", *options).lines
    assert len([*Path("sorted").glob("*/*")]) == 4 + 21 and {
        x.read_text() for x in Path("sorted").glob(f"*/{name}")
    } == {"mine"}
    for record in records:
        assert Path(record["copy"]).read_bytes() == Path(record["path"]).read_bytes()
        assert Path(record["copy"]).parent.name == (record["prediction"] or "_unsure")
    assert "less _unsure" in cli("init", "sorted", "--max-lost-share", "0.5").out
    assert "lies in sorted" in cli("predict", classifier_run, "sorted", "--sort-into", "sorted/again", status=2).err


def test_sorted_classes_keep_their_names_and_corrections_stay():
    for number, level in enumerate((0, 200)):
        Image.new("L", (8, 8), level).save(f"{number}.png")
    answers = [Prediction("cats/dogs: N?", 1.0, "0.png"), Prediction("birds", 1.0, "1.png")]
    first, second = map(Sorter(Path("sorted"), 0.5).copy, answers)
    moved = second.rename(first.with_name(second.name))
    assert [*map(Sorter(Path("sorted"), 0.5).copy, answers)] == [first, moved]
    source = ImageFolder("sorted")
    assert [*map(source.label, range(len(source)))] == ["cats/dogs: N?"] * 2


@given(st.text(".\\/a~:\0 ", max_size=6))
def test_a_class_name_never_leads_out_of_the_folder(name):
    folder = folder_for(Prediction(name, 1.0), 0.5)
    assert Path("/top", folder).resolve().parent == Path("/top") and "\\" not in folder


def test_the_picks_are_unsure_and_unlike_each_other():
    rng, kinds = np.random.default_rng(0), np.repeat(np.arange(5), [9, 2, 2, 2, 40])
    features = np.eye(5)[kinds] + 0.01 * rng.normal(size=(55, 5))
    answers = [
        Prediction("a", [0.5, 0.6, 0.6, 0.6, 0.999][k], str(k), features=x)
        for k, x in zip(kinds, features, strict=True)
    ]
    assert sorted(each.path for each in most_worth_labelling(iter(answers), 4)) == ["0", "1", "2", "3"]


def test_label_next_works_from_an_export(cli, classifier_run, pictures):
    cli("export", classifier_run, "--out", "model.onnx")
    picks = [
        cli("predict", x, pictures / "val", "--label-next", 3, "--json").lines for x in (classifier_run, "model.onnx")
    ]
    table = cli("predict", "model.onnx", pictures / "val", "--label-next", 3, "--csv", "--min-confidence", 1).out
    assert table.count(".png") + table.count(".jpg") == 3
    assert len({x["path"] for x in picks[0]}) == 3 and [x["path"] for x in picks[0]] == [x["path"] for x in picks[1]]


@pytest.mark.parametrize("option", [("--heatmaps", "a"), ("--sort-into", "a"), ("--label-next", 2)])
def test_a_recogniser_refuses_them(cli, recogniser_run, words, option):
    assert not cli("predict", recogniser_run, words / "val", *option, status=2).out and not Path("a").exists()
