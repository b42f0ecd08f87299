import csv
import json
import re
import statistics
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.model_selection import StratifiedKFold

from ignite_cls.config.loading import load_config
from ignite_cls.data import holding_out
from ignite_cls.data.samples import Part, Samples
from ignite_cls.data.sources.base import Source
from ignite_cls.experiment.build import build_experiment
from tests.support.configs import merged
from tests.support.published_sets import PETS, SETS, Builder


class Listed(Source):
    title = "list"

    def __init__(self, labels, groups=None):
        self.labels, self.groups, self.has_groups = labels, groups, groups is not None

    def __len__(self):
        return len(self.labels)

    def label(self, row):
        return self.labels[row]

    def group(self, row):
        return self.groups[row] if self.groups else ""

    def read(self, row):
        raise NotImplementedError


def samples_of(labels, groups=None):
    return Samples([Part(Listed(labels, groups), np.arange(len(labels)))])


def test_folds_are_scikit_learns():
    labels = ["a"] * 31 + ["b"] * 12 + ["c"] * 7
    expected = StratifiedKFold(5, shuffle=True, random_state=0).split(labels, labels)
    for fold, (_, rows) in enumerate(expected):
        assert np.flatnonzero(holding_out.in_fold(samples_of(labels), 5, fold, True, None)).tolist() == rows.tolist()


ROWS = st.lists(st.tuples(st.sampled_from("abc"), st.sampled_from("0123456789")), min_size=10, max_size=60)


@given(ROWS.filter(lambda rows: len({group for _, group in rows}) >= 3), st.booleans())
def test_folds_keep_groups_whole_and_hold_no_sample_twice(rows, stratified):
    labels, groups = map(np.array, zip(*rows, strict=True))
    masks = [
        holding_out.in_fold(samples_of(list(labels), list(groups)), 3, fold, stratified, None) for fold in range(3)
    ]
    assert all(not set(groups[mask]) & set(groups[~mask]) for mask in masks)
    if stratified:
        assert np.sum(masks, axis=0).max() <= 1 and all(set(labels[~mask]) == set(labels) for mask in masks)
    else:
        assert (np.sum(masks, axis=0) == 1).all()


@pytest.mark.parametrize("share", [0.02, 0.1, 0.3, 0.75])
def test_a_share_of_groups_is_near_that_share_of_each_class(share):
    labels, groups = ["ab"[n % 400 < 100] for n in range(1200)], np.arange(1200) % 400
    held_out = Counter(np.array(labels)[holding_out.in_share(samples_of(labels), share, True, groups, groups >= 0)])
    assert held_out == pytest.approx({"a": 900 * share, "b": 300 * share}, abs=6)


@pytest.fixture
def patients(classifier):
    data = Builder("data")
    for n in range(36):
        data.image(f"{n}.png", None)
    rows = [f"{n}.png,{PETS[n % 3]},p{n // 3},{n // 3 % 3 + 1},{n % 2}" for n in range(36)]
    data.write("labels.csv", ["file,label,patient_id,kfold,side", *rows])
    dataset = {"name": "SimpleDataSet", "label_file_list": ["data/labels.csv"], "group_column": "patient_id"}
    return merged(classifier, Global={"epoch_num": 1}, Train={"dataset": dataset}) | {"Eval": {"split": 0.25}}


def groups_of(config, *overrides):
    splits = build_experiment(load_config(config, overrides)).splits
    return [
        {source.group(row) for source, row in each.samples} for each in (splits.training, splits.evaluation["eval"])
    ]


def test_a_split_keeps_each_patient_on_one_side_whatever_the_seed(patients):
    training, held_out = groups_of(patients)
    assert (len(training), len(held_out)) == (9, 3) and not training & held_out
    assert groups_of(patients, "Global.seed=7") == [training, held_out]


def test_outer_folders_are_groups(cli):
    SETS["class_folders_by_patient"][0](Builder("data"))
    cli("init", "data")
    training, held_out = groups_of("data.yml")
    assert sorted([*training, *held_out]) == [f"patient{n}" for n in range(4)] and len(held_out) == 1


def test_a_fold_column_is_followed_and_init_proposes_it(cli, patients):
    assert groups_of(patients, "Train.dataset.fold_column=kfold", "Eval.fold=2")[1] == {"p1", "p4", "p7", "p10"}
    assert "12 of those, fold 1 of column kfold" in cli("init", "data").out
    assert groups_of("data.yml")[1] == {"p0", "p3", "p6", "p9"}


def test_folds_that_cut_through_groups_are_reported(cli, patients):
    said = cli("check", patients, "-o", "Train.dataset.fold_column=side", "Eval.fold=0").out
    assert "18 of 18 pictures are not new" in said
    assert "fold_column has no effect" in cli("check", patients, "-o", "Train.dataset.fold_column=side", status=2).out


@pytest.mark.parametrize(
    "overrides, cause",
    [
        (["Eval.folds=3", "Eval.fold=3"], "from 0 to 2"),
        (["Eval.fold=0"], "also give Eval.folds"),
        (["Eval.folds=13"], "cannot be made of 12 groups"),
        (["Eval.folds=1"], "at least 2"),
        (["Eval.folds=3", "Eval.split=0.2"], "Remove one"),
        (["Eval.fold=0", "Train.dataset.fold_column=kfold"], "Choose from: 1, 2, 3"),
        (["Eval.folds=5", "Train.dataset.fold_column=kfold"], "has 3 folds"),
        (["Train.dataset.group_column=label"], "no class has two groups"),
        (["Train.dataset.group_column=patient"], "Did you mean 'patient_id'"),
    ],
)
def test_mistakes_in_holding_out(cli, patients, overrides, cause):
    assert cause in cli("train", patients, "-o", *overrides, status=2).err


def test_a_report_gives_the_mean_and_spread_of_folds(cli, patients):
    for fold in range(3):
        cli("train", patients, "-o", "Eval.folds=3", f"Eval.fold={fold}", f"Global.output_dir=fold{fold}")
    losses = [json.loads(Path(f"fold{fold}/summary.json").read_text())["best"]["loss"] for fold in range(3)]
    said = cli("report", "fold0", "fold1", "fold2").out
    figures = map(float, re.search(r"of 3 folds: loss (\S+) ± ([\d.]+)", said).groups())
    assert list(figures) == pytest.approx([statistics.mean(losses), statistics.stdev(losses)], abs=1e-4)
    assert "Cross-validation" in Path("fold0/report.html").read_text()
    assert "2 of 3 folds" in cli("report", "fold0", "fold1").out
    assert cli("eval", "fold1", "data", "--json").json["num_samples"] == 36


def test_dhsd_is_split_by_writer(cli, real_data):
    labels = real_data("dhsd") / "train.csv"
    cli("init", labels)
    with labels.open(encoding="utf-8") as file:
        writers = {row["file_name"]: row["writer_id"] for row in csv.DictReader(file)}
    splits = build_experiment(load_config("train.yml")).splits
    training, held_out = (
        {writers[source.key(row)] for source, row in each.samples}
        for each in (splits.training, splits.evaluation["eval"])
    )
    assert held_out and not training & held_out and training | held_out == set(writers.values())
