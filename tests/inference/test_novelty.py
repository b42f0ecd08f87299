import base64
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy.spatial.distance import mahalanobis

from ignite_cls import Predictor, UserError, fit, train
from ignite_cls.evaluation.novelty import describe_features
from ignite_cls.formats.novelty import Novelty, limit_for
from tests.support.configs import folder_config, merged
from tests.support.toy_jobs import write_class_folders, write_colours


def clusters(count, seed):
    mixing, rng = np.random.default_rng(0).normal(size=(8, 40)), np.random.default_rng(seed)
    classes = np.arange(count) % 3
    hidden = rng.normal(size=(count, 8)) + 4 * np.eye(8)[classes]
    return (hidden @ mixing + 0.3 * rng.normal(size=(count, 40))).astype(np.float32), classes


def test_the_score_is_a_mahalanobis_distance_to_the_nearest_class():
    novelty = describe_features(*clusters(90, 1), np.arange(90), 0.05)
    precision = np.eye(40) - novelty.axes.T * novelty.discounts @ novelty.axes
    points = clusters(5, 2)[0]
    expected = [min(mahalanobis(x, c, precision) for c in novelty.centres) for x in novelty.standardised(points)]
    assert novelty.scores(points) * novelty.unit == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize("copies", [1, 4])
def test_few_new_pictures_are_flagged_also_where_training_pictures_repeat(copies):
    features, classes = (np.repeat(each, copies, axis=0) for each in clusters(150, 1))
    novelty = describe_features(features, classes, np.arange(150).repeat(copies), 0.05)
    stored = Novelty.stored_in(json.loads(json.dumps({"novelty": novelty.describe()})), "a file")
    new = clusters(3000, 2)[0]
    assert 0.005 < (stored.scores(new) > stored.limit).mean() < 0.08
    assert (stored.scores(new[:, ::-1]) > stored.limit).all()


def test_no_single_picture_is_stored():
    features, classes = clusters(24, 1)
    novelty = describe_features(features, np.r_[classes[:-1], 3], np.arange(24), 0.05)
    assert len(novelty.axes) <= 6
    assert np.linalg.norm(novelty.standardised(features)[:, None] - novelty.centres, axis=2).min() > 0.1


@given(st.integers(19, 300), st.sampled_from([0.05, 0.2]))
def test_a_new_score_passes_the_limit_with_at_most_that_chance(count, share):
    assert (count - limit_for(np.arange(count), share)) / (count + 1) <= share + 1e-9


@pytest.mark.parametrize(
    "damage", [{"axes": "AAAA"}, {"unit": 0}, {"mean": None}, {"scale": base64.b64encode(bytes(4))}]
)
def test_a_damaged_entry_is_refused(damage):
    entry = describe_features(*clusters(30, 1), np.arange(30), 0.05).describe()
    with pytest.raises(UserError, match="'novelty'"):
        Novelty.stored_in({"novelty": entry | damage}, "a file")


def write_strangers():
    Path("strange").mkdir()
    Image.new("RGB", (32, 32), "white").save("strange/blank.png")
    Image.fromarray(np.indices((32, 32)).sum(0) // 4 % 2 == 0).save("strange/stripes.png")
    return "strange"


@pytest.mark.parametrize("way", ["fit", "init"])
def test_both_kinds_of_file_flag_strangers_and_calibrate_moves_the_limit(cli, starts, way):
    write_colours(Path("train"), "ab", 30)
    new, strange = write_colours(Path("new"), "ab", 25, seed=1), write_strangers()
    if way == "fit":
        fit("train", "run", pretrained=starts)
    else:
        cli("init", "train", "--out", "a.yml")
        cli("train", "a.yml", "-o", "Global.output_dir=run", "Global.epoch_num=8")
    cli("calibrate", "run", new, "--target-unfamiliar", "0.3", "--out", "strict.pth")
    cli("export", "strict.pth", "--out", "strict.onnx")
    ours, strict, exported = (Predictor(file)([new, strange]) for file in ("run", "strict.pth", "strict.onnx"))
    assert sum(each.unfamiliar for each in ours[:50]) <= 5 and all(each.unfamiliar for each in ours[50:])
    assert sum(each.unfamiliar for each in strict[:50]) in (14, 15)
    assert [each.novelty for each in exported] == pytest.approx([each.novelty for each in ours], rel=5e-3)
    assert cli("predict", "strict.onnx", strange, "--json").lines[0]["unfamiliar"] is True
    assert "unfamiliar (novelty" in cli("predict", "run", "strict.pth", strange).out


def test_an_int8_export_flags_about_as_many(cli):
    folder = write_class_folders(Path("data"), dict.fromkeys("ab", 40))
    new = write_class_folders(Path("new"), dict.fromkeys("ab", 80), seed=1)
    train(merged(folder_config(folder, new), Handlers={"novelty": {"share": 0.2}}))
    cli("export", "run", "--int8", "--max-loss", "0.5", "--out", "small.onnx")
    before, after = (sum(each.unfamiliar for each in Predictor(file)(new)) for file in ("run", "small.onnx"))
    assert 0 < before == pytest.approx(after, abs=6)


def test_an_older_file_goes_without(cli, classifier_run, pictures):
    answer = Predictor(classifier_run)(pictures / "val")[0]
    assert answer == replace(answer, novelty=None, unfamiliar=None)
    assert "novelty" not in torch.load(classifier_run / "best.pth")
    refused = cli("calibrate", classifier_run, "--target-unfamiliar", "0.1", "--out", "a.pth", status=2)
    assert "gives no novelty scores" in refused.err
