import copy
import json
import logging
import math
import random
import re
import shutil
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import save_file
from torch import nn

from benchmarks.toy_jobs import write_class_folders, write_words
from ignite_cls import Predictor, UserError, train
from ignite_cls.data.synthetic import render
from ignite_cls.data.synthetic.fonts import Font
from ignite_cls.models import build_model
from ignite_cls.models.one_pixel_convolution import adopt_if_it_helps
from ignite_cls.models.recognition.small import SmallTextEncoder
from ignite_cls.tasks.classification.loss import CrossEntropyLoss, WithAuxiliaryHeads

from .conftest import folder_config, merged, records, without_timings, words_config


def test_the_main_job_runs_and_its_last_line_works(cli):
    small = ["Global.epoch_num=1", "Train.dataset.num_samples=640", "Eval.dataset.num_samples=40"]
    log = cli("train", "configs/openrec.yml", "-o", *small, "Global.cal_metric_during_train=true").out
    for expected in (
        "shipped recipe",
        "640 samples read, 640 usable",
        "trainable",
        "samples/s",
        "data wait",
        "ETA",
        "ema_share",
    ):
        assert expected in log
    assert "truth -> prediction" in log and re.search("norm_edit_dis.*ETA", log)
    folder = Path("output/openrec")
    files = {"config.yml", "train.log", "metrics.jsonl", "summary.json", "net_info.json"}
    assert files | {"latest.pth", "best.pth", "best_ema.pth", "epoch_1.pth", "ema_epoch_1.pth"} <= {
        f.name for f in folder.iterdir()
    }
    summary = json.loads((folder / "summary.json").read_text())
    assert (summary["global_step"], summary["epoch"], summary["ema"]["num_samples"]) == (20, 1, 40)
    assert len(cli(*log.splitlines()[-1].split()[-3:], "--json").lines) == 5
    assert without_timings(cli("eval", folder / "best_ema.pth", "--json").json) == without_timings(summary["ema"])
    assert "already finished" in cli("train", folder / "config.yml").out


def test_the_main_recipe_takes_real_crops(cli, real_data):
    folder = real_data("iiit5k")
    datasets = [
        f"{split}.dataset={{name: SimpleDataSet, data_dir: {folder}, label_file_list: [{folder / file}]}}"
        for split, file in (("Train", "train.txt"), ("Eval", "test.txt"))
    ]
    cli(
        "train",
        "openrec",
        "-o",
        *datasets,
        "Global.character_dict_path=EN_symbol_dict.txt",
        "Global.epoch_num=1",
        "Global.use_ema=false",
    )
    assert json.loads(Path("output/openrec/summary.json").read_text())["last"]["num_samples"] == 3000


def test_digits_learns():
    assert train("digits", overrides=["Global.epoch_num=2"])["last"]["acc"] > 0.9


def test_a_checkpoint_keeps_openocrs_layout(recogniser_run):
    best, latest = (torch.load(recogniser_run / name, weights_only=True) for name in ("best.pth", "latest.pth"))
    assert best.keys() >= {
        "state_dict",
        "epoch",
        "global_step",
        "optimizer",
        "scheduler",
        "config",
        "metrics",
        "format_version",
    }
    assert best["optimizer"] is None and best["metrics"].keys() >= {
        "acc",
        "norm_edit_dis",
        "num_samples",
        "fps",
        "best_epoch",
    }
    assert (best["config"]["Architecture"]["Decoder"]["out_channels"], latest["scheduler"]["last_epoch"]) == (10, 160)


def test_own_components_plug_in_and_are_not_run_from_a_model_file(cli):
    config = {
        "Global": {"output_dir": "run", "epoch_num": 8, "device": "gpu"},
        "Architecture": {"name": "tests.plugins.Net"},
        "Optimizer": {"lr": 0.01},
        "Loss": {"name": "tests.plugins.TwoPartLoss"},
        "Metric": {"name": "ignite.metrics.Accuracy", "main_indicator": "Accuracy"},
        "Train": {"dataset": {"name": "tests.plugins.Squares", "count": 20, "transforms": ["tests.plugins.Invert"]}},
        "Eval": {"split": 0.2, "dataset": {"transforms": ["tests.plugins.Invert"]}},
    }
    log = cli("train", config).out
    assert "channels_last is off" in log and ("Running on the CPU" in log) != torch.cuda.is_available()
    assert "spread" in records()[0] and records()[-1]["Accuracy"] == records()[-1]["acc"] == 1
    assert "--trust-code" in cli("predict", "run/best.pth", "run/sample_images", status=2).err
    lines = cli("predict", "run/best.pth", "run/sample_images", "--trust-code", "--json").lines
    assert all(line["prediction"] in line["path"] for line in lines)


def test_a_model_file_cannot_run_code_through_pickle(cli):
    torch.save({"state_dict": {}, "trap": Path("x")}, "evil.pth")
    assert "could run code" in cli("predict", "evil.pth", "x.png", status=2).err


def test_a_handler_can_veto_updates_and_a_sampler_can_weigh(classifier):
    config = merged(classifier, Handlers={"veto": {"name": "tests.plugins.VetoAll"}})
    train(merged(config, Train={"sampler": {"name": "tests.plugins.OnlyClass", "label": "b"}}))
    first, last = (torch.load(f"run/epoch_{epoch}.pth")["state_dict"] for epoch in (1, 2))
    assert torch.equal(first["head.weight"], last["head.weight"])
    summary = train(
        merged(classifier, Train={"sampler": {"name": "tests.plugins.OnlyClass", "label": "b"}}), fresh=True
    )
    assert summary["last"]["precision"] == pytest.approx(1 / 9)  # it answers b to everything


def test_sgd_takes_a_part_that_thaws(classifier):
    config = merged(classifier, Handlers={"freeze": {"parts": "features", "until_step": 3}})
    for folder, fused in (("run", True), ("plain", False)):
        train(merged(config, Global={"output_dir": folder}, Optimizer={"name": "SGD", "momentum": 0.9, "fused": fused}))
    torch.testing.assert_close(*(torch.load(f"{folder}/latest.pth")["state_dict"] for folder in ("run", "plain")))


@pytest.mark.parametrize("size, stride", [((1, 1), 1), ((2, 2), 2), ((1, 2), 2), ((2, 2), 1)])
def test_the_one_pixel_shortcut_is_a_convolution(size, stride):
    layers, images = [nn.Conv2d(3, 4, 3, stride, 1).double()], torch.randn(5, 3, *size).double()
    layers.append(copy.deepcopy(layers[0]))
    adopt_if_it_helps(layers[1], (images,))
    assert (type(layers[1]) is nn.Conv2d) == (size == (2, 2) and stride == 1)
    for layer in layers:
        layer(images).square().sum().backward()
    torch.testing.assert_close(*((layer(images), layer.weight.grad) for layer in layers))


def test_a_handler_that_watches_another_metric_keeps_its_direction(classifier):
    config = merged(
        classifier, Metric={"main_indicator": "auroc", "mode": "max"}, Handlers={"checkpoint": {"metric": "loss"}}
    )
    assert train(config)["best"]["loss"] == min(record["loss"] for record in records() if record["split"] == "eval")


def test_a_diverged_run_fails(cli, classifier):
    config = classifier | {"Architecture": {"name": "tests.plugins.not_a_number"}}
    assert "not finite" in cli("train", config, status=1).err


@pytest.mark.parametrize("amp_dtype", ["bfloat16", "float16"])
def test_mixed_precision(classifier, amp_dtype):
    train(merged(classifier, Global={"use_amp": True, "amp_dtype": amp_dtype, "grad_clip_val": 1}))
    assert ("grad_scaler" in torch.load("run/latest.pth")["handlers"]) == (amp_dtype == "float16")
    losses = [record["loss"] for record in records() if record["split"] == "train"]
    assert losses[-1] < losses[0]


def test_own_model_and_batches():
    inputs = torch.randn(64, 5, generator=torch.Generator().manual_seed(0))
    labels = (inputs[:, 0] > 0).long()
    like_dali = [
        [{"data": x, "label": y[:, None].int()}] for x, y in zip(inputs.split(8), labels.split(8), strict=True)
    ]
    options = {
        "train_data": like_dali,
        "eval_data": like_dali,
        "unpack": lambda batch: (batch[0]["data"], batch[0]["label"]),
    }
    config = {"Global": {"output_dir": "run", "epoch_num": 5}, "Optimizer": {"lr": 0.1}}
    summary = train(config, model=nn.Linear(5, 2), classes=["no", "yes"], **options)
    assert summary["last"]["acc"] > 0.9 and summary["last"]["num_samples"] == 64
    again = nn.Linear(5, 2)
    train(config, model=again, classes=["no", "yes"], **options)
    assert torch.equal(again.weight, torch.load("run/latest.pth")["state_dict"]["weight"])
    with pytest.raises(UserError, match="batches of your own"):
        Predictor("run/best.pth")
    with pytest.raises(UserError, match="Pass unpack"):
        train(config, model=nn.Linear(5, 2), classes=2, train_data=[(inputs, labels, 0, 0)], fresh=True)


def test_auxiliary_outputs_train():
    model = build_model({"name": "torchvision:googlenet"}, 3)
    losses = WithAuxiliaryHeads(nn.CrossEntropyLoss())(model(torch.randn(2, 3, 64, 64)), torch.tensor([0, 1]))
    losses["loss"].backward()
    assert losses["aux_loss"] > 0 and all(parameter.grad is not None for parameter in model.parameters())


def test_class_weights():
    counts = lambda: torch.tensor([30, 10, 0]).numpy()  # noqa: E731
    assert CrossEntropyLoss("abc", counts, class_weights="balanced").weight.tolist() == pytest.approx([2 / 3, 2, 0])
    assert CrossEntropyLoss("abc", counts, class_weights={"b": 3}).weight.tolist() == [1, 3, 1]


def test_one_class_map_serves_every_split(cli, classifier_run, pictures):
    shutil.copytree(pictures / "val/c", "some/c")
    scores = cli("eval", classifier_run / "best.pth", "some", "--json").json
    whole = cli("eval", classifier_run / "best.pth", "--json", "-o", "Metric.per_class=true").json
    assert (scores["acc"], scores["auroc"]) == (whole["per_class"]["c"]["recall"], None)
    shutil.copytree(pictures / "val/c", "some/zebra")
    assert "'zebra'" in cli("eval", classifier_run / "best.pth", "some", status=2).err


def test_named_sets_a_test_set_and_scores_before_the_first_step(classifier, pictures):
    other = {
        "name": "ImageFolder",
        "data_dir": str(write_class_folders(Path("other"), dict.fromkeys("abc", 2), seed=5)),
    }
    config = merged(classifier, Global={"eval_at_start": True}, Eval={"sets": {"old": other}}, Test={"dataset": other})
    summary = train(config)
    assert [(r["step"], r["split"]) for r in records()[:2]] == [(0, "eval/eval"), (0, "eval/old")]
    assert summary["sets"]["eval"] == summary["last"] and summary["test"]["num_samples"] == 6
    assert train(config) == summary
    assert train(config, overrides=[f"Test.dataset.data_dir={pictures}/val"])["test"]["num_samples"] == 21


def test_lists_with_a_class_file_and_a_threshold_that_predict_uses(cli):
    write_class_folders(Path("my data"), {"fake": 12, "real": 30})
    files = sorted(Path("my data").glob("*/*"))
    Path("list.txt").write_text("".join(f"{file} {int(file.parent.name == 'fake')}\n" for file in files))
    Path("classes.txt").write_text("real 0\nfake 1\n")
    dataset = "{name: SimpleDataSet, label_file_list: [list.txt]}"
    overrides = [
        "Global.class_list_path=classes.txt",
        "Global.epoch_num=1",
        "Metric.positive_class=fake",
        "Architecture.widths=[8]",
        "Architecture.depth=2",
    ]
    cli("train", "deepfake", "-o", f"Train.dataset={dataset}", f"Eval.dataset={dataset}", *overrides)
    best = json.loads(Path("output/deepfake/summary.json").read_text())["best"]
    lines = cli("predict", "output/deepfake/best.pth", "my data", "--json").lines
    accuracy = sum(line["prediction"] in line["path"] for line in lines) / 42
    assert accuracy == best["acc"] == cli("eval", "output/deepfake/best.pth", "--json").json["acc"] != best["top1"]


@pytest.mark.parametrize("form", ["bare", "wrapped", "prefixed", "safetensors"])
def test_pretrained_weights_in_any_form(form, caplog):
    architecture = {"name": "small_cnn", "widths": [8, 16]}
    weights = build_model(architecture, 5).state_dict()
    prefixed = {f"module.{key}": value for key, value in weights.items()}
    path = "w.safetensors" if form == "safetensors" else "w.pth"
    (save_file if form == "safetensors" else torch.save)(
        {"wrapped": {"state_dict": weights}, "prefixed": prefixed}.get(form, weights), path
    )
    caplog.set_level(logging.INFO)
    assert torch.equal(
        build_model(architecture | {"pretrained": path}, 3).features[0].weight, weights["features.0.weight"]
    )
    assert re.search(r"Loaded 98.\d% .* starting fresh: head", caplog.text)
    with pytest.raises(UserError, match="another architecture"):
        build_model({"name": "torchvision:squeezenet1_1", "pretrained": path}, 3)


def test_small_cnn_with_mirror_averages_the_logits_of_both_flips():
    architecture = {"name": "small_cnn", "widths": [4, 8], "depth": [1, 2], "padding": [0, 1, 0]}
    plain, mirrored = (build_model(architecture | {"mirror": flag}, 5) for flag in (False, True))
    mirrored.load_state_dict(plain.state_dict())
    images = torch.randn(3, 3, 16, 16)
    assert plain.features(images).shape == mirrored.features(images).shape == (3, 8, 2, 2)
    assert torch.equal(plain(images), mirrored(images))
    torch.testing.assert_close(mirrored.eval()(images), (plain.eval()(images) + plain(images.flip(3))) / 2)
    with pytest.raises(UserError, match="one for each convolution: 3, not 2"):
        build_model(architecture | {"padding": [0, 1]}, 5)


def test_unified_polarity_makes_nearly_all_scenes_dark_on_light(monkeypatch):
    masks, paint = [], render._paint
    monkeypatch.setattr(render, "_paint", lambda mask: masks.append(mask) or paint(mask))
    encoder, font = SmallTextEncoder(1, unify_polarity=True), Font(None, 28)
    encoder.layers = torch.nn.Identity()
    random.seed(0)
    dark_ink = 0
    for _ in range(200):
        scene = cv2.resize(render.render_scene("Bakery", font, colour=False), (96, 32))
        image = torch.from_numpy(scene)[None, None] / 127.5 - 1
        seen = encoder(image)
        assert torch.equal(seen, encoder(-image))
        dark_ink += np.dot(seen.numpy().ravel(), cv2.resize(masks[-1], (96, 32)).flatten()) < 0
    assert dark_ink >= 190


def test_missing_timm_gives_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "timm", None)
    with pytest.raises(UserError, match="pip install timm"):
        build_model({"name": "timm:resnet18"}, 2)


def test_imagenet_preprocessing_and_logits_are_timms(real_data):
    timm = pytest.importorskip("timm")
    folder = real_data("imagenet_samples")
    reference = timm.create_model("resnet18.a1_in1k").eval()
    torch.save(reference.state_dict(), "weights.pth")
    transform = timm.data.create_transform(**timm.data.resolve_data_config({}, model=reference, use_test_size=True))
    overrides = [f"Global.class_list_path={folder}/synsets.txt", "Architecture.pretrained=weights.pth"]
    predictor = Predictor("imagenet_eval", overrides=overrides)
    for file in sorted(folder.glob("val/*/*"))[:3]:
        confidence, index = reference(transform(Image.open(file).convert("RGB"))[None]).softmax(1).max(1)
        answer = predictor(file)
        assert (answer.prediction, answer.confidence) == (
            predictor.labels[index],
            pytest.approx(confidence.item(), rel=1e-5),
        )


def test_batch_norm_modes(cli, classifier_run):
    modes = ("stored", "batch", "recalibrate", "recalibrate")
    losses = [cli("eval", classifier_run, "--json", "-o", f"Eval.batch_norm={mode}").json["loss"] for mode in modes]
    assert len(set(losses)) == 3 and losses[2] == losses[3]


def test_profile(cli, classifier):
    result = cli(
        "profile", merged(classifier, Architecture={"widths": [8], "depth": 1}), "--data", "--json", "--runs", "3"
    ).json
    assert (result["parameters"], result["flops"], result["batch_size"]) == (216 + 16 + 27, 2 * (256 * 216 + 24), 8)
    assert 0 < result["latency_median_ms"] <= result["latency_p95_ms"]
    assert 8 * 8 * 256 * 4 / 2**20 < result["peak_memory_mb"] < 1 and result["bottleneck"] in ("loader", "model")


def test_labels_at_and_over_the_length_limit(cli):
    config = words_config(write_words(Path("seven.txt"), ["abcdefg", "1234567"] * 3))
    assert "Train: 6 samples read, 6 usable" in cli("train", merged(config, Global={"max_text_length": 7})).out
    error = cli("train", merged(config, Global={"max_text_length": 6}), "--fresh", status=2).err
    assert "6 of 6 samples are longer" in error and "max_text_length: 7" in error and Path("run/best.pth").exists()


def test_labels_that_need_more_frames_than_there_are(cli):
    config = merged(words_config(write_words(Path("w.txt"), ["a" * 30] + ["ab"] * 9)), Global={"max_text_length": 30})
    config["Train"]["dataset"]["transforms"] = [{"RecTVResize": {"image_shape": [32, 160]}}]
    log = cli("train", config).out
    assert "w.txt:1" in log and "needs 59 frames, has 40" in log and "width of 236" in log
    assert records()[-1]["num_samples"] == 10 and all(0 < record["loss"] < math.inf for record in records())


def test_upper_case_labels_with_a_lower_case_dictionary(cli):
    Path("dict.txt").write_text("a\nb\nc\n")
    config = merged(
        words_config(write_words(Path("w.txt"), ["ABC", "CAB"])), Global={"character_dict_path": "dict.txt"}
    )
    text = cli("train", config, status=2).text
    assert "other case" in text and "no sample of Train is usable" in text


def test_an_empty_dataset(cli):
    Path("empty.txt").write_text("\n")
    assert "empty.txt holds no samples" in cli("train", words_config("empty.txt"), status=2).err
    Path("folder").mkdir()
    assert "one subfolder of images for each class" in cli("train", folder_config("folder", "folder"), status=2).err


@pytest.mark.parametrize("size", [16, 80], ids=["in memory", "from disk"])
def test_broken_files_are_listed_left_alone_and_never_replaced(cli, size):
    folder = write_class_folders(Path("data"), {"a": 6, "b": 6}, size, suffix="jpg")
    broken = {"empty.jpg": b"", "cut.jpg": (folder / "a/0.jpg").read_bytes()[:650], "text.jpg": b"hello"}
    for name, content in broken.items():
        (folder / "a" / name).write_bytes(content)
    log = cli("train", folder_config(folder, folder)).out
    assert all(name in log and (folder / "a" / name).read_bytes() == content for name, content in broken.items())
    assert (records()[-1]["num_samples"], records()[-1]["skipped"]) == (12, 3)
    assert len(Path("run/skipped.jsonl").read_text().splitlines()) == 2
    error = cli("train", folder_config(folder, folder), "--fresh", "-o", "Handlers.skipped.budget=1", status=2).err
    assert "more than the budget" in error
