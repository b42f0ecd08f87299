import json
import shutil
from pathlib import Path

import pytest
import torch

from ignite_cls import Predictor
from ignite_cls.models import build_model
from tests.support.configs import merged, with_mishap, words_config
from tests.support.openocr_configs import GUIDED, STOCK, stock_config, two33
from tests.support.runs import records, run, weights, without_timings
from tests.support.toy_jobs import write_words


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


TRAINED = [name for name in STOCK if "infer" not in name]
# One of each kind of model, data and loss.
ON_TWO_RANKS = ["svtrv2_ch", "svtrv2_rctc", "svtr_base_nrtr", "svtrv2_lnconv_nrtr_gtc"]


@pytest.mark.parametrize("name, ranks", [(name, 1) for name in TRAINED] + [(name, 2) for name in ON_TWO_RANKS])
def test_stock_configs_train_resume_evaluate_and_predict(cli, packed, name, ranks):
    config = with_mishap(stock_config(name, *packed), 1, "SIGTERM")
    command = cli if ranks == 1 else run
    command("train", config, "--nproc", ranks, status=143)
    for folder in ("run", "twin"):
        command("train", config, "--nproc", ranks, "-o", f"Global.output_dir={folder}")
    torch.testing.assert_close(weights("run"), weights("twin"), atol=0, rtol=0)
    scores = cli("eval", "run/best.pth", "--json", "--csv", "all.csv").json
    assert without_timings(scores).items() <= records()[-1].items() and scores["num_samples"] == 12
    assert ("gtc_acc" in scores) == ("gtc" in name)
    predictions = Predictor("run/best.pth")([packed[0].parent / f"words/{k}.png" for k in range(12)])
    assert all(
        answer.prediction.lstrip("'") in Path("all.csv").read_text().replace('""', '"') for answer in predictions
    )
    for folder in ("run", "twin"):
        shutil.rmtree(folder)  # CRNN's checkpoints take a gigabyte


@pytest.mark.parametrize("name", ["svtrv2_smtr_gtc_rctc_infer", "svtrv2_tiny_rctc"])
def test_guided_weights_score_with_their_ctc_head(cli, packed, name):
    config = stock_config(name, *packed)
    model = build_model({"Encoder": two33(), "Decoder": GUIDED}, 95).eval()
    state = model.state_dict() | {"decoder.gtc_decoder.smtr_only": torch.zeros(1)}
    torch.save({"state_dict": state, "config": config}, "theirs.pth")
    by_config = cli("eval", "--c", config, "--o", "Global.pretrained_model=theirs.pth", "--json")
    assert "Loaded 100.0%" in by_config.err
    assert without_timings(cli("eval", "theirs.pth", "--json").json) == without_timings(by_config.json)
    on_two_ranks = json.loads(run("eval", "theirs.pth", "--json", "--nproc", 2).splitlines()[-1])
    assert without_timings(on_two_ranks) == without_timings(by_config.json)
    assert len(cli("predict", "theirs.pth", packed[0].with_suffix(""), "--json").lines) == 12


def test_an_openocr_checkpoint_resumes_with_its_optimizer(cli, packed):
    """Theirs is unfused and contiguous. Converted from one of ours, it must carry on to the same weights."""
    config = merged(stock_config("svtr_base_ctc", *packed), Global={"epoch_num": 2, "save_epoch_step": 1})
    cli("train", config)
    ours = torch.load("run/epoch_1.pth")
    for group in ours["optimizer"]["param_groups"]:
        group["fused"] = None
    for moments in (*ours["optimizer"]["state"].values(), ours["state_dict"]):
        moments.update({key: value.contiguous() for key, value in moments.items()})
    torch.save(
        {
            key: ours[key]
            for key in ("state_dict", "epoch", "global_step", "optimizer", "scheduler", "config", "metrics")
        },
        "theirs.pth",
    )
    cli("train", config, "-o", "Global.output_dir=resumed", "Global.checkpoints=theirs.pth")
    torch.testing.assert_close(weights("run"), weights("resumed"), atol=0, rtol=0)


def test_the_warnings_about_stock_settings(cli, packed):
    log = cli("check", stock_config("svtrv2_ch", *packed)).out
    assert log.count("no gradient reaches the encoder") == log.count("evaluation to BGR") == 1
    assert "resized to 32 x 128" in cli("check", stock_config("svtrv2_nrtr", *packed)).out
    Path("zh.txt").write_text("中\n文\n", encoding="utf-8")
    config = merged(words_config(write_words(Path("w.txt"), ["中文"])), Global={"character_dict_path": "zh.txt"})
    assert cli("check", merged(config, Metric={"is_filter": True})).out.count("non-Latin") == 1
    assert "non-Latin" not in cli("check", config).out


def test_an_unknown_component_is_named_beside_ours(cli, packed):
    error = cli("train", stock_config("svtrv2_ctc", *packed), "-o", "Architecture.Encoder.name=Mine", status=2).err
    assert all(word in error for word in ("'Mine'", "RepSVTREncoder", "ResNet_ASTER"))


@pytest.mark.parametrize("recipe, count", [("svtrv2_tiny", 5_128_255), ("crnn", 16_197_952), ("repsvtr", 4_606_712)])
def test_recipes_build_the_published_models(cli, recipe, count):
    assert cli("profile", recipe, "--json", "--runs", "1", "--batch-size", "1").json["parameters"] == count
