import json
import shutil
from pathlib import Path

import pytest

from ignite_cls.config.loading import load_config
from ignite_cls.experiment.build import build_experiment
from tests.support.published_sets import PETS, SETS, WORD, Builder

pytestmark = pytest.mark.usefixtures("own_cache")


def what_is_read(config):
    """Each picture's label and split, as training takes them."""
    experiment = build_experiment(load_config(config))
    splits, task = experiment.splits, experiment.task
    roles = [(splits.training, "train"), (splits.test, "test")]
    roles += [
        (each, "train" if each.dataset is splits.training.dataset else "eval") for each in splits.evaluation.values()
    ]
    return {
        source.read(row): (task.scoring.truth(source.label(row)), role)
        for split, role in roles
        if split
        for source, row in split.samples
    }


@pytest.mark.parametrize("name", SETS)
def test_a_published_set_trains_on_the_right_labels(cli, name):
    build, refusal, options = SETS[name]
    build(data := Builder("data set"))
    if refusal:
        message = cli("init", data.root, status=2).err
        assert refusal in message and options[0] in message
    cli("init", data.root, "--out", "c.yml", *options)
    assert what_is_read("c.yml") == {picture: truth for picture, truth in data.truth.items() if truth[1]}
    assert "seem misread" not in cli("train", "c.yml", "-o", "Global.epoch_num=1").text


@pytest.mark.parametrize("name", ["intel_scenes", "dog_breeds", "gt4histocr", "roboflow_multiclass", "label_studio"])
def test_and_so_does_its_zip_file(cli, name):
    SETS[name][0](data := Builder("data"))
    shutil.make_archive("archive", "zip", "data")
    shutil.rmtree("data")
    cli("init", "archive.zip")
    assert what_is_read("archive.yml") == {picture: truth for picture, truth in data.truth.items() if truth[1]}


def table_of(labels, header="file,label", size=(24, 24)):
    data = Builder("data")
    for n, label in enumerate(labels):
        data.image(f"{n}.png", label, size=size)
    data.write("labels.csv", [header, *(f"{n}.png,{label}" for n, label in enumerate(labels))])
    return data


TAGS = ["clear primary", "haze primary", "clear primary water", "haze primary water", "cloudy"]
MISREADINGS = {
    "only one class": ["cat"] * 20,
    "20 classes for 20 samples": [f"a photo of thing number {n}" for n in range(20)],
    "named like splits": ["train", "val"] * 10,
    "only by case": ["cat", "Cat", "dog"] * 6,
    "mark for no value": ["cat", "#N/A", "dog"] * 6,
    "measurements": [f"{n % 12}.{n % 12}5" for n in range(36)],
    "paths": [f"masks/{n % 2}.xml" for n in range(20)],
    "several tags, such as 'clear": TAGS * 4,
    "several tags, such as 'a|b": ["a", "b", "a|b"] * 7,
    "rows of numbers": [f"{n % 2} 0.5 0.25 0.125 1" for n in range(20)],
}


@pytest.mark.parametrize("sign", MISREADINGS)
def test_a_sign_of_misreading_stops_init_and_train_unless_the_user_has_settled_it(cli, sign):
    table_of(MISREADINGS[sign])
    if sign.startswith("several tags"):
        assert "Task: multi_label" in cli("init", "data", "--out", "tags.yml").out
    else:
        assert sign in cli("init", "data", status=2).err and not Path("data.yml").exists()
    if sign != "only one class":
        cli("init", "data", "--layout", "table", "--task", "classification")
        cli("check", "data.yml")
        findings = cli("check", "data.yml", "--json", "-o", "Global.trust_labels=false", status=2).json["findings"]
        assert any(each["code"] == "misread_labels" and sign in each["message"] for each in findings)


@pytest.mark.parametrize(
    "classes",
    [
        ["potato", "sweet potato", "corn", "sweet corn", "bell pepper", "chilli pepper"],
        [f"{rank} of {suit}" for rank in ("ace", "two") for suit in ("hearts", "clubs")],
        ["valid", "invalid"],
        ["train", "test tube", "car", "cup", "pen"],
        ["0.5", "1.0", "2.0"],
    ],
)
def test_usual_class_names_are_no_sign(cli, classes):
    table_of(classes * 4)
    assert f"{len(classes)} classes" in cli("init", "data").out


def test_indices_into_a_lexicon_are_refused(cli):
    table_of(range(100, 120), size=WORD).write("lexicon.txt", ["word"] * 200)
    assert "indices into" in cli("init", "data/labels.csv", status=2).err


def test_prices_on_wide_crops_are_text(cli):
    table_of([f"{n}.{n}5" for n in range(20)], size=WORD)
    assert "recognition, 20 samples" in cli("init", "data").out


def test_boxes_beside_images_are_refused(cli):
    data = Builder("data")
    for n in range(12):
        data.image(f"train/images/{n}.jpg", None)
        data.write(f"train/labels/{n}.txt", [f"{n % 2} 0.5{n} 0.25 0.125 0.3"])
    assert "rows of numbers" in cli("init", "data", status=2).err


def test_two_plausible_columns_are_shown_with_their_first_values(cli):
    table_of([f"{PETS[n % 3]},{'red' if n % 2 else 'tan'}" for n in range(18)], "file,species,colour")
    message = cli("init", "data", status=2).err
    assert "--label-column" in message and "species: 'cat', 'dog', 'fox'" in message and "colour: 'tan'" in message
    assert "Did you mean 'colour'" in cli("init", "data", "--label-column", "color", status=2).err
    cli("init", "data", "--label-column", "3")
    assert load_config("data.yml").train.dataset["image_column"] == "file"
    assert {label for label, _ in what_is_read("data.yml").values()} == {"red", "tan"}


def test_folders_and_a_table_that_disagree_take_a_layout(cli):
    data = Builder("data")
    data.folders("", PETS)
    files = sorted(data.root.rglob("*.jpg"))
    data.write("labels.csv", ["file,label", *(f"{f.parent.name}/{f.name},{'ab'[n % 2]}" for n, f in enumerate(files))])
    message = cli("init", "data", status=2).err
    assert "--layout table" in message and "--layout folders" in message
    assert "2 classes" in cli("init", "data", "--layout", "table").out
    assert "3 classes" in cli("init", "data", "--layout", "folders", "--force").out
    assert "Did you mean 'folders'" in cli("init", "data", "--layout", "folder", "--force", status=2).err


def test_folders_that_only_bundle_files_are_no_classes(cli):
    Builder("data").folders("", ["part_1", "part_2"])
    assert "--layout folders" in cli("init", "data", status=2).err
    assert "2 classes" in cli("init", "data", "--layout", "folders").out


def test_init_says_what_it_understood(cli):
    SETS["pandas_table_with_a_split_column"][0](Builder("data"))
    said = cli("init", "data").out
    for part in ("Task: classification", "column species", "Train: 12 samples", "Eval: 6", "Test: 6", "0.png -> 'cat'"):
        assert part in said


def test_test_data_without_labels_is_left_out_aloud(cli):
    data = table_of(PETS * 6)
    (data.root / "labels.csv").rename(data.root / "train.csv")
    data.write("test.csv", ["file,label", "0.png,0", "1.png,0"])
    assert "test.csv: its labels are all the same" in cli("init", "data").out
    assert load_config("data.yml").test.dataset is None


def test_rows_that_are_not_used_are_counted(cli):
    data = table_of(
        [f"{PETS[n % 3]},{['train', 'train', 'val', 'extra'][n % 4]}" for n in range(24)], "file,label,split"
    )
    (data.root / "0.png").unlink()
    said = cli("init", "data").out
    assert "Train: 11 samples, and 1 entries without an image" in said and "Left out 6 rows" in said


@pytest.mark.parametrize("content", [[], ["file,text"], ["gone.png,word"]])
def test_file_names_do_not_stand_in_for_a_broken_label_file(cli, content):
    SETS["captchas"][0](data := Builder("data"))
    data.write("labels.csv", content)
    assert "labels.csv" in (message := cli("init", "data", status=2).err) and "--layout names" in message
    assert "recognition, 18 samples" in cli("init", "data", "--layout", "names").out


def test_one_dirty_cell_does_not_hide_one_hot_columns(cli):
    table_of(["1,0", "0,1.0E0"] * 10 + ["n/a,0"], "file,cat,dog")
    assert "'n/a' is neither 0 nor 1" in cli("init", "data").out


def test_a_compressed_tar_is_refused_with_advice(cli):
    Builder("data").folders("", PETS)
    assert "Unpack it" in cli("init", shutil.make_archive("data", "gztar", "data"), status=2).err


def test_a_heading_cannot_write_into_the_config(cli):
    data = Builder("data")
    rows = [{"file": f"{n}.png", "x\nHandlers: {a: 1} #": PETS[n % 3]} for n in range(12)]
    for row in rows:
        data.image(row["file"], None)
    data.write("labels.jsonl", map(json.dumps, rows))
    cli("init", "data")
    assert "a" not in load_config("data.yml")["Handlers"]


def test_eval_finds_the_column_with_the_models_classes_and_predictions_read_back(cli):
    table_of([f"{'red' if n % 2 else 'tan'},{PETS[n % 3]}" for n in range(18)], "file,colour,species")
    cli("init", "data", "--label-column", "species")
    cli("train", "data.yml", "-o", "Global.epoch_num=1")
    result = cli("eval", "output/data", "data", "--json")
    assert result.json["num_samples"] == 18 and "Labels: column species" in result.err
    Path("out").mkdir()
    Path("out/answers.csv").write_text(cli("predict", "output/data", "data", "--csv").out)
    scores = cli("eval", "output/data", "out/answers.csv", "--json").json
    assert (scores["num_samples"], scores["acc"]) == (18, 1)


def test_eval_takes_one_class_folder_and_refuses_several_splits(cli, classifier, pictures):
    cli("train", classifier)
    first = sorted((pictures / "train").iterdir())[0]
    shutil.copytree(first, Path("only", first.name))
    assert cli("eval", "run", "only", "--json").json["num_samples"] == len(list(first.iterdir()))
    assert "Name one" in cli("eval", "run", pictures, status=2).err


def test_eval_scores_the_split_that_is_asked_for_and_warns_if_it_takes_all(cli):
    SETS["waterbirds"][0](Builder("data"))
    cli("init", "data")
    cli("train", "data.yml", "-o", "Global.epoch_num=1")
    assert cli("eval", "output/data", "data", "--split", "test", "--json").json["num_samples"] == 6
    everything = cli("eval", "output/data", "data", "--json")
    assert everything.json["num_samples"] == 30 and "even those for training" in everything.err


def test_a_split_column_that_is_not_understood_and_unlabelled_images_are_mentioned(cli):
    table_of([f"{PETS[n % 3]},{'AB'[n % 2]}" for n in range(18)], "file,label,split").image("stray.png", None)
    said = cli("init", "data").out
    assert "Did not split by column split: 'A', 'B'" in said and "stray.png" in said
