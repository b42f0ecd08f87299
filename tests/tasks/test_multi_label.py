"""Images with several labels, from the label file to the report."""

import csv
import json

import numpy as np
import pytest
import torch
import yaml
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from sklearn import metrics as sk

from ignite_cls import Predictor, train
from ignite_cls.data.holding_out import in_share_of_tags
from ignite_cls.formats.labels import label_of_tags, tags_in
from ignite_cls.tasks.multi_label.loss import BCEWithLogitsLoss
from tests.support import runs

COLOURS = ["blue", "green", "red"]


@pytest.fixture(scope="module")
def coloured(tmp_path_factory):
    """A folder of noisy images, and the tags of each: the channels that are bright."""
    folder, rng, tags = tmp_path_factory.mktemp("coloured"), np.random.default_rng(0), {}
    for number in range(160):
        flags = rng.random(3) < 0.45
        pixels = rng.normal(100 + 40 * flags[::-1] + rng.normal(0, 12, 3), 20, (16, 16, 3))
        Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(folder / f"{number}.png")
        tags[str(folder / f"{number}.png")] = [colour for colour, flag in zip(COLOURS, flags, strict=True) if flag]
    return tags


def write_table(path, rows):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    return path


def flag_table(path, tags):
    rows = ([name, *(int(colour in own) for colour in COLOURS)] for name, own in tags.items())
    return write_table(path, [["image", *COLOURS], *rows])


def config_for(table, output_dir, **sections):
    return {
        "Global": {"task": "multi_label", "output_dir": str(output_dir), "epoch_num": 4, "use_tensorboard": False},
        "Architecture": {"name": "small_cnn"},
        "Train": {
            "dataset": {"name": "SimpleDataSet", "label_file_list": str(table)},
            "loader": {"batch_size_per_card": 8},
        },
        "Eval": {"split": 0.25},
        **sections,
    }


@pytest.fixture(scope="module")
def run(coloured, tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    table = flag_table(folder / "flags.csv", coloured)
    more = {"Loss": {"pos_weight": "balanced"}, "Handlers": {"mixup": {"name": "Mixup", "alpha": 0.2}}}
    return folder / "out", table, train(config_for(table, folder / "out", **more))


@pytest.mark.parametrize(
    "label",
    ["a b, c", "c;a b", " c | a b |", '["a b", "c"]', "['c', 'a b']", "['a b' 'c']", "('a b', 'c')", "[a b, c, c]"],
)
def test_lists_as_people_write_them(label):
    assert tags_in(label) == ("a b", "c")


@given(
    st.sets(st.text("ab ,;|['\"]\\", min_size=1).map(str.strip).filter(bool), max_size=4), st.sampled_from([None, " "])
)
def test_written_tags_are_read_back(tags, separator):
    assert set(tags_in(label_of_tags(sorted(tags), separator), separator)) == tags


@given(st.lists(st.sets(st.integers(0, 9).map(str), min_size=1, max_size=3).map(sorted), min_size=1, max_size=60))
def test_the_split_keeps_every_tag_in_training(tags):
    is_held_out = in_share_of_tags(tags, 0.3)
    staying = {tag for own, held in zip(tags, is_held_out, strict=True) if not held for tag in own}
    assert staying == {tag for own in tags for tag in own}


def test_the_split_has_rare_tags_on_both_sides():
    tags = [["common", *[f"rare{k // 2}"] * (k < 20)] for k in range(400)]
    is_held_out = in_share_of_tags(tags, 0.1)
    assert is_held_out.sum() == 40
    assert is_held_out[:20].reshape(10, 2).sum(axis=1).tolist() == [1] * 10


def test_balanced_weights_are_negatives_over_positives():
    loss = BCEWithLogitsLoss(["a", "b"], lambda: np.array([0.2, 0.5]), "balanced")
    assert loss.pos_weight.tolist() == [4, 1]


@pytest.mark.parametrize("form", ["flags", ",", "|", " ", "python", "jsonl"])
def test_init_finds_the_tags_in_every_form(form, coloured, tmp_path, cli):
    if form == "flags":
        table = flag_table(tmp_path / "labels.csv", coloured)
    elif form == "jsonl":
        table = tmp_path / "labels.jsonl"
        table.write_text("".join(json.dumps({"image": name, "labels": own}) + "\n" for name, own in coloured.items()))
    else:
        rows = ([name, repr(own) if form == "python" else form.join(own)] for name, own in coloured.items())
        table = write_table(tmp_path / "labels.csv", [["image", "tags"], *rows])
    cli("init", table, "--out", tmp_path / "job.yml")
    assert yaml.safe_load((tmp_path / "job.yml").read_text())["Global"]["task"] == "multi_label"
    facts = json.loads(cli("check", tmp_path / "job.yml", "--json", "-o", f"Global.output_dir={tmp_path}/out").out)
    held_out = in_share_of_tags([own or [""] for own in coloured.values()], 0.1)
    expected = {
        c: sum(c in own for own, held in zip(coloured.values(), held_out, strict=True) if held) for c in COLOURS
    }
    assert facts["class_counts"]["Eval"] == expected
    assert sum(facts["samples"].values()) == len(coloured)


def test_a_vector_of_flags_in_one_cell_is_not_taken_for_tags(coloured, tmp_path, cli):
    rows = ([name, [int(colour in own) for colour in COLOURS]] for name, own in coloured.items())
    result = cli(
        "init",
        write_table(tmp_path / "labels.csv", [["image", "labels"], *rows]),
        "--out",
        tmp_path / "a.yml",
        status=2,
    )
    assert "rows of 0 and 1" in result.err


def test_scores_equal_scikit_learns_of_the_predictions(run, coloured, cli):
    folder, table, summary = run
    assert summary["best"]["map"] > 0.9
    answers = Predictor(folder / "best.pth")(list(coloured))
    actual = [[colour in own for colour in COLOURS] for own in coloured.values()]
    given_ = [[colour in answer.prediction for colour in COLOURS] for answer in answers]
    probabilities, thresholds = np.array([[entry[1:] for entry in answer.thresholded] for answer in answers]).transpose(
        2, 0, 1
    )
    assert ((probabilities >= thresholds) == given_).all() and (thresholds != 0.5).all()
    scores = json.loads(cli("eval", folder, table, "--json").out)
    expected = {
        "map": sk.average_precision_score(actual, probabilities),
        "auroc": sk.roc_auc_score(actual, probabilities),
        "f1": sk.f1_score(actual, given_, average="macro"),
        "micro_f1": sk.f1_score(actual, given_, average="micro"),
        "acc": sk.accuracy_score(actual, given_),
        "loss": sk.log_loss(np.ravel(actual), probabilities.ravel()),
    }
    assert {name: scores[name] for name in expected} == pytest.approx(expected, abs=1e-5)
    recalls = [scores["per_class"][colour]["recall"] for colour in COLOURS]
    assert recalls == pytest.approx(sk.recall_score(actual, given_, average=None))


def test_ranks_change_no_score(run, cli):
    alone = json.loads(cli("eval", run[0], "--json").out)
    shared = json.loads(runs.run("eval", run[0], "--json", "--nproc", 3).splitlines()[-1])
    for name in ("map", "auroc", "f1", "micro_f1", "acc", "num_samples"):
        assert alone[name] == shared[name] == run[2]["best"][name]


def test_the_export_and_the_csv_give_the_same_lists(run, coloured, tmp_path, cli):
    best, images = run[0] / "best.pth", list(coloured)[:40]
    cli("export", best, "--out", tmp_path / "m.onnx")
    expected = [answer.prediction for answer in Predictor(best)(images)]
    lines = cli("predict", tmp_path / "m.onnx", *images, "--json").out.splitlines()
    assert [json.loads(line)["prediction"] for line in lines] == expected
    assert [answer.prediction for answer in Predictor([best, best])(images)] == expected
    (tmp_path / "answers.csv").write_text(cli("predict", best, *images, "--csv").out)
    scores = json.loads(cli("eval", best, tmp_path / "answers.csv", "--json").out)
    assert (scores["acc"], scores["num_samples"]) == (1, 40)


def test_each_label_can_be_calibrated(run, cli):
    folder, *_ = run
    account = cli("calibrate", folder, "--out", "new.pth", "--target-precision", 0.97, "--json").json
    for colour, scores in cli("eval", "new.pth", "--json").json["per_class"].items():
        assert scores["precision"] == account["thresholds"][colour]["precision"]["value"] >= 0.97


def test_the_report_lists_the_labels(run, tmp_path, cli):
    cli("report", run[0], "--out", tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert "worst average precision first" in page and "<td>green</td>" in page
    assert "Mean average precision" in page


def test_a_tag_that_only_the_test_set_has_is_reported(run, coloured, tmp_path, cli):
    rows = [[name, ",".join(own + ["mauve"] * (k == 3))] for k, (name, own) in enumerate(coloured.items())]
    result = cli("eval", run[0], write_table(tmp_path / "test.csv", [["image", "tags"], *rows]))
    assert "test.csv:5" in result.err and "mauve" in result.err


def test_batches_of_ones_own(tmp_path):
    flags = (torch.rand(64, 3, generator=torch.Generator().manual_seed(0)) < 0.5).float()
    batches = [(rows[:, :, None, None].expand(-1, -1, 16, 16), rows) for rows in flags.split(8)]
    config = config_for("", tmp_path, Train={}, Eval={})
    assert train(config, train_data=batches, eval_data=batches, classes=COLOURS)["best"]["map"] == 1
