import json
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest
import torch

from ignite_cls import Predictor, UserError, fit
from ignite_cls.autoconfig import stacks
from ignite_cls.selection import trials, workbench
from ignite_cls.selection.search import Search
from ignite_cls.selection.starts import Start
from ignite_cls.selection.tuning import Tuner
from ignite_cls.training.linear_head import HeadInputs
from tests.support.paths import PYTHON
from tests.support.runs import trials_in
from tests.support.toy_jobs import write_class_folders, write_colours


def test_it_tries_every_start_and_leaves_the_best(fitted):
    root, summary = fitted
    tried, files = trials_in(root / "out"), {file.name for file in (root / "out").glob("[!.]*")}
    assert files == {"best.pth", "config.yml", "report.html", "summary.json", "trials.jsonl"}
    assert len({member["start"] for trial in tried for member in trial["members"]}) == 2
    winner = next(trial for trial in tried if trial["title"] == summary["fit"]["winner"])
    assert winner["loss"] <= 1.04 * min(trial["loss"] for trial in tried)
    assert summary["best"]["acc"] == pytest.approx(winner["acc"]) and summary["estimate"]["acc"]["value"] > 0.9
    assert summary["estimate"]["acc"]["count"] == 30 and "Learning curve" in (root / "out/report.html").read_text()


def test_train_makes_the_winner_again(cli, fitted):
    root, summary = fitted
    cli("train", root / "out/config.yml", "-o", "Global.output_dir=again")
    again = json.loads(Path("again/summary.json").read_text())
    assert again["best"]["loss"] == pytest.approx(summary["best"]["loss"], rel=0.05)
    assert again["best"]["acc"] == summary["best"]["acc"] and again["estimated_on"] == "folds"
    assert "acc" in cli("train", root / "out/config.yml", "-o", "Global.output_dir=again").out


def test_a_stack_predicts_and_exports_without_its_starts(cli, starts):
    shutil.copytree(starts[1].removeprefix("hf:"), "vit")
    members = [
        {"start": starts[0], "size": [28, 28], "stages": [1, 2], "grid": False, "final": False, "mirror": True},
        {"start": "hf:./vit", "size": [42, 42]},
    ]
    dataset = {
        "name": "ImageFolder",
        "data_dir": str(write_colours(Path("train"), "abc", 10)),
        "transforms": ["Resize"],
    }
    architecture = {"name": "feature_stack", "pretrained": True, "input_size": 112, "members": members}
    sections = {"Architecture": architecture, "Handlers": {"linear_head": {}}, "Train": {"dataset": dataset}}
    cli("train", sections | {"Global": {"output_dir": "run"}})
    shutil.rmtree("vit")
    cli("export", "run", "--out", "model.onnx")
    images = sorted(write_colours(Path("new"), "abc", 3, seed=1).glob("*/*"))
    for model in ("run", "model.onnx"):
        assert [answer.text for answer in Predictor(model)(images)] == [image.parent.name for image in images]


def test_a_finished_fit_is_left_alone_and_so_is_anything_else(fitted, starts):
    root, summary = fitted
    written = (root / "out/best.pth").stat().st_mtime_ns
    assert fit(root / "train", root / "out", pretrained=starts) == summary
    with pytest.raises(UserError, match="a fit of other data or options"):
        fit(root / "train", root / "out", pretrained=starts[:1])
    assert (root / "out/best.pth").stat().st_mtime_ns == written
    Path("config.yml").write_text("mine")
    with pytest.raises(UserError, match=r"config\.yml, from something else"):
        fit(root / "train", ".", pretrained=starts)


def test_a_wrong_name_is_told_before_the_folder_is_taken(fitted, starts):
    with pytest.raises(UserError, match="resnet_typo"):
        fit(fitted[0] / "train", "out", pretrained=[starts[0], "timm:resnet_typo"])
    assert not Path("out").exists()


def test_a_pass_that_is_slower_than_its_timing_stays_within_the_latency_limit(monkeypatch, fitted, starts):
    def seconds(start, member):
        return 1e-2 if start.was_exported(member) else 1e-5

    monkeypatch.setattr(Start, "seconds", seconds)
    monkeypatch.setattr(Start, "_exported_latency", staticmethod(lambda *_: 1e-4))
    monkeypatch.setattr(Start, "_torch_latency", staticmethod(lambda *_: 1.0))
    summary = fit(fitted[0] / "train", "out", pretrained=starts[0], max_latency="1ms")
    assert summary["fit"]["latency_ms"] < 1


def test_a_test_split_chooses_nothing(fitted, starts):
    shutil.copytree(fitted[0] / "train", "data/train")
    write_colours(Path("data/test"), "ab", 6, seed=1)
    for old, new in (("a", "c"), ("b", "a"), ("c", "b")):
        Path("data/test", old).rename(Path("data/test", new))
    summary = fit("data", "out", time="5m", pretrained=starts)
    assert summary["fit"]["winner"] == fitted[1]["fit"]["winner"]
    assert summary["estimated_on"] == "test" and summary["estimate"]["acc"]["value"] < 0.2


def test_with_labels_at_random_the_interval_includes_chance(monkeypatch, starts):
    monkeypatch.setattr(Tuner, "try_one", lambda *_: False)  # which would take most of a minute
    write_class_folders(Path("noise"), dict.fromkeys("ad", 40), size=32)  # the two are drawn alike
    estimate = fit("noise", "out", pretrained=starts[0])["estimate"]["acc"]
    assert estimate["low"] < 0.5 < estimate["high"]


def test_the_winner_of_a_search_on_a_few_learns_from_all_that_can_be_read(monkeypatch, starts):
    monkeypatch.setattr(workbench, "_MOST_SEARCHED", 12)
    write_colours(Path("train"), "abc", 12)
    Path("train/a/0.png").write_bytes(Path("train/a/0.png").read_bytes()[:60])
    estimate = fit("train", "out", time="5m", pretrained=starts[0])["estimate"]["acc"]
    assert estimate["count"] == 35 and estimate["value"] > 0.8


def test_tags_get_thresholds(starts):
    images = sorted(write_colours(Path("train"), "abc", 12).glob("*/*"))
    tags = {"a": "warm", "b": "warm,bright", "c": "bright"}
    Path("tags.csv").write_text("image,tags\n" + "".join(f'{x},"{tags[x.parent.name]}"\n' for x in images))
    assert fit("tags.csv", "out", pretrained=starts[0], task="multi_label")["estimate"]["map"]["value"] > 0.9
    assert [set(Predictor("out")([images[at]])[0].text.split(", ")) for at in (0, 12)] == [{"warm"}, {"warm", "bright"}]


@pytest.mark.parametrize(
    ("limit", "advice"), [("--time", r"Give --time \d"), ("--max-latency", r"Give --max-latency \d")]
)
def test_a_limit_that_nothing_meets_is_refused_with_one_that_would_do(fitted, starts, limit, advice):
    with pytest.raises(UserError, match=advice):
        fit(fitted[0] / "train", "out", pretrained=starts[0], **{limit[2:].replace("-", "_"): "0.001ms"})
    assert not Path("out/best.pth").exists()


def test_a_start_that_cannot_be_had_is_left_out(cli, monkeypatch, fitted, starts):
    monkeypatch.setattr(stacks, "STARTS", [f"hf:{Path.cwd()}", starts[0]])
    assert "is left out" in cli("fit", fitted[0] / "train", "--out", "out").text and trials_in("out")


def test_text_gets_the_usual_recipe(cli, words):
    shutil.copytree(words / "val", "val")
    shutil.copy(words / "val.txt", ".")
    cli("fit", "val.txt", "--out", "out", "--pretrained", "none", "--task", "recognition", "--time", "12s")
    assert "cer" in json.loads(Path("out/summary.json").read_text())["estimate"]
    assert len(trials_in("out")) == 1 and Path("out/report.html").is_file()


def fit_command(root, starts):
    return [PYTHON, "-m", "ignite_cls", "fit", root / "train", "--out", "out", "--time", "5m", "--pretrained", *starts]


@pytest.mark.parametrize(("awaited", "number"), [("trials.jsonl", signal.SIGKILL), ("best.pth", signal.SIGINT)])
def test_it_goes_on_after_a_kill(cli, fitted, starts, awaited, number):
    command = fit_command(fitted[0], starts)
    with subprocess.Popen(
        command, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler)
    ) as process:
        while not Path("out", awaited).exists() and process.poll() is None:
            time.sleep(0.005)
        process.send_signal(number)
    before = trials_in("out")
    assert not Path("out/summary.json").exists() and (number == signal.SIGKILL or Predictor("out").labels == ["a", "b"])
    assert "Going on after" in cli(*command[3:]).out
    assert trials_in("out")[: len(before)] == before
    assert [x["title"] for x in trials_in("out")] == [x["title"] for x in trials_in(fitted[0] / "out")]


def test_two_ranks_find_the_same(fitted, starts, monkeypatch):
    Path("venv").mkdir()
    monkeypatch.setenv("TMPDIR", str(Path("venv").absolute()))  # a name that Ignite mistakes for env://
    subprocess.run([*fit_command(fitted[0], starts), "--nproc", "2"], check=True, timeout=200)
    summary = json.loads(Path("out/summary.json").read_text())
    assert summary["fit"]["winner"] == fitted[1]["fit"]["winner"] and summary["estimate"] == fitted[1]["estimate"]


def with_wrong_labels(root):
    """So that no trial is perfect, and the search goes on."""
    for number, (own, other) in enumerate(("ab", "ba") * 2):
        (root / own / f"{number}.png").rename(root / other / f"moved{number}.png")
    return root


def test_train_makes_a_fine_tuned_winner_again(cli, monkeypatch, starts):
    monkeypatch.setattr(trials, "_GAIN_A_PART", -0.4)
    monkeypatch.setattr(stacks, "_SIDES", (56,))  # larger pictures would take a minute
    summary = fit(with_wrong_labels(write_colours(Path("train"), "ab", 20)), "out", time="5m", pretrained=starts[0])
    assert "fine-tuned" in summary["fit"]["winner"] and 0.7 < summary["estimate"]["acc"]["value"] <= 0.925
    cli("train", "out/config.yml")
    images = sorted(write_colours(Path("new"), "ab", 4, seed=1).glob("*/*"))
    first, again = Predictor("out"), Predictor("out/retrained")
    assert [answer.text for answer in first(images)] == [image.parent.name for image in images]
    for name, weights in first.module.tuned.state_dict().items():
        torch.testing.assert_close(weights, again.module.tuned.state_dict()[name])


def test_a_slow_model_teaches_a_quick_one_and_train_does_the_same(cli, monkeypatch, starts):
    monkeypatch.setattr(Start, "latency", lambda start, *_, **__: 1.0 if start.name == starts[1] else 1e-4)
    monkeypatch.setattr(Search, "_closer_looks", lambda search: [])

    def rank(trial):
        return trial.loss - 2 * bool(trial.design.teaching) - (trial.design.members[0].start == starts[1])

    monkeypatch.setattr(trials.Trial, "rank", property(rank))
    monkeypatch.setattr(Tuner, "try_one", lambda *_: False)
    write_colours(Path("train"), "abc", 8)
    options = {"pretrained": starts, "max_latency": "50ms", "time": "5m"}
    shutil.copytree("train/a", write_colours(Path("more"), "abc", 10, seed=1) / "copies")
    taught, solve = [], HeadInputs.solve
    monkeypatch.setattr(HeadInputs, "solve", lambda *both: taught.extend(both[0].unlabelled) or solve(*both))
    summary = fit("train", "out", unlabelled="more", **options)
    assert "distilled from vit" in summary["fit"]["winner"] and len(Predictor("out").module.members) == 1
    cli("train", "out/config.yml")
    again = json.loads(Path("out/retrained/summary.json").read_text())
    assert again["best"]["loss"] == pytest.approx(summary["best"]["loss"], rel=0.05)
    assert {len(features.ids) for features in taught} == {30}
    with pytest.raises(UserError, match="is in the data too"):
        fit("train", "other", unlabelled="train/a", **options)
