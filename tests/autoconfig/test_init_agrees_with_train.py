"""What init writes, train accepts."""

import random
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from ignite_cls import Predictor
from ignite_cls.autoconfig.probe import Probe
from ignite_cls.commands import main
from ignite_cls.config.loading import load_config
from ignite_cls.experiment.build import build_experiment
from tests.support.published_sets import PETS, SQUARE, WORD, Builder

LAYOUTS = ("folders", "table of classes", "table of text", "sidecars")
DIRT = ("no label", "no image", "empty image", "broken image", "copy")


def write_set(root, layout, count, dirt, share, seed):
    data, rng, rows = Builder(root), random.Random(seed), []
    is_text = layout in ("table of text", "sidecars")
    for n in range(count):
        label, fault = data.word() if is_text else PETS[n % 3], rng.choice(dirt) if rng.random() < share else None
        name = f"{label}/{n}.png" if layout == "folders" else f"{n}.png"
        picture = data.picture(label, size=WORD if is_text else SQUARE)
        stand_ins = {"empty image": b"", "broken image": picture[:60], "copy": next(iter(data.truth))}
        if fault != "no image":
            data.write(f"{n}.png" if fault == "no label" else name, stand_ins.get(fault, picture))
        rows.append(f"{name},{'' if fault == 'no label' else label}")
        if layout == "sidecars" and fault != "no label":
            data.write(f"{n}.gt.txt", [label])
    if layout.startswith("table"):
        data.write("labels.csv", ["file,label", *rows])


@settings(max_examples=40, suppress_health_check=[HealthCheck.function_scoped_fixture])
@example("sidecars", 200, ["no label"], 0.03, 0)
@given(
    st.sampled_from(LAYOUTS),
    st.sampled_from([6, 12, 30, 70]),
    st.lists(st.sampled_from(DIRT), min_size=1, unique=True),
    st.sampled_from([0.03, 0.1, 0.18, 0.3]),
    st.integers(0, 99),
)
def test_over_layouts_sizes_and_dirt(monkeypatch, layout, count, dirt, share, seed):
    monkeypatch.setattr(Probe, "plain_run_seconds", lambda *_, **__: 1)
    with tempfile.TemporaryDirectory() as folder:
        write_set(Path(folder, "data"), layout, count, dirt, share, seed)
        status = main(["init", f"{folder}/data", "--out", f"{folder}/c.yml"])
        assert status == 0 or (status == 2 and (share > 0.1 or count < 30))
        if status == 0:
            experiment = build_experiment(load_config(f"{folder}/c.yml"))
            assert len(experiment.splits.validation.samples) > 0


@pytest.mark.parametrize("data", ["data", "data/labels.csv"])
def test_a_column_of_predictions_is_never_taken_for_the_labels(cli, classifier_run, data):
    pictures = Builder("data")
    for n in range(12):
        pictures.image(f"{n}.png", None)
    guesses = [answer.prediction for answer in Predictor(classifier_run)([f"data/{n}.png" for n in range(12)])]
    wrong = {"a": "b", "b": "c", "c": "a"}
    rows = [f"{n}.png,{guess},{wrong[guess]}" for n, guess in enumerate(guesses)]
    pictures.write("labels.csv", ["file,prediction,label", *rows])
    assert cli("eval", classifier_run, data, "--json").json["acc"] == 0
    pictures.write("labels.csv", ["file,checked,label", *(f"{row}x" for row in rows)])
    assert "--label-column" in cli("eval", classifier_run, data, status=2).err
