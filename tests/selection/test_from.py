"""``fit --from``."""

import shutil
from collections import Counter
from pathlib import Path

import pytest

from ignite_cls import Predictor, UserError, fit
from ignite_cls.config.section import Section
from ignite_cls.data.layouts.reading import Hints
from ignite_cls.data.layouts.splits import splits_at
from ignite_cls.data.sources.catalogue import read_samples
from ignite_cls.selection.earlier import Earlier
from tests.support.runs import trials_in
from tests.support.toy_jobs import write_colours


def test_from_takes_a_new_class_and_forgets_none(cli, fitted, starts):
    earlier = ("--from", fitted[0] / "out", "--pretrained", starts[0])
    said = cli("fit", write_colours(Path("more"), "abc", 15), "--out", "next", *earlier).out
    assert "New, by recall: c " in said and Predictor("next").labels == ["a", "b", "c"]
    assert trials_in("next")[0]["title"].split()[0] in fitted[1]["fit"]["winner"]
    shutil.rmtree("more/a")
    assert "has no a," in cli("fit", "more", "--out", "other", "--from", "next", status=2).err


def test_from_adds_the_old_pictures_to_a_batch_of_new_ones(cli, fitted, starts):
    write_colours(Path("batch"), ["c"], 10, seed=5)
    write_colours(Path("batch"), "a", 4, seed=6)
    shutil.copytree("batch/c", "batch/_unsure")
    summary = fit("batch", "next", from_model=fitted[0] / "out", pretrained=starts[0])
    assert Predictor("next").labels == ["a", "b", "c"] and summary["estimate"]["acc"]["count"] == 30 + 14
    third = fit(write_colours(Path("later"), "ab", 3, seed=7), "third", from_model="next", pretrained=starts[0])
    assert third["estimate"]["acc"]["count"] == 50
    shutil.rmtree("batch")
    assert "cannot be read" in cli("fit", "later", "--out", "other", "--from", "next", status=2).err


def test_from_takes_one_new_class_and_a_test_split_of_all(fitted, starts):
    write_colours(Path("batch/train"), "c", 10, seed=5)
    write_colours(Path("batch/test"), "abc", 2, seed=6)
    summary = fit("batch", "next", from_model=fitted[0] / "out", pretrained=starts[0])
    assert summary["best"]["num_samples"] == 40 and summary["test"]["num_samples"] == 6
    Path("batch/test/a/0.png").unlink()
    with pytest.raises(UserError, match="a fit of other data"):
        fit("batch", "next", from_model=fitted[0] / "out", pretrained=starts[0])


def joined(model, folder):
    """The names and labels that a fit from that model would train on."""
    earlier = Earlier.at(model)
    new = splits_at(Path(folder).absolute(), earlier.added_to(Hints())).train
    samples = read_samples(Section.of(earlier.data.joined_with(new) or new.dataset), {"encoding": None})
    return {source.name(row): source.label(row) for source, row in samples}


def test_a_batch_may_repeat_old_pictures_with_new_labels(fitted, caplog):
    write_colours(Path("batch"), "ab", 3, seed=5)
    for number in range(4):
        shutil.copy(fitted[0] / f"train/a/{number}.png", f"batch/b/again{number}.png")
    with caplog.at_level("INFO"):
        labels = joined(fitted[0] / "out", "batch")
    assert Counter(labels.values()) == {"a": 15 - 4 + 3, "b": 15 + 4 + 3}
    assert "4 are in the data, and 26 are added" in caplog.text and "no longer there" not in caplog.text


def test_what_was_taken_out_of_the_old_data_stays_out_and_is_counted(fitted, caplog):
    shutil.copytree(fitted[0] / "train", "cleaned", ignore=shutil.ignore_patterns("[01].png"))
    assert len(joined(fitted[0] / "out", "cleaned")) == 26 and "4 of them are no longer there" in caplog.text
