import json
import multiprocessing
import random
import shutil
from pathlib import Path

import lmdb
import pytest
import torch

from benchmarks.toy_jobs import write_class_folders, write_words
from ignite_cls import Predictor, train
from ignite_cls.commands import main
from ignite_cls.config.loading import load_config
from ignite_cls.findings import Findings
from ignite_cls.models import build_model
from ignite_cls.tasks import task_for

from .conftest import merged, records, without_timings, words_config
from .openocr_configs import GUIDED, NECK, NRTR, RCTC, STOCK, stock_config, two33
from .test_distributed import run
from .test_resume import with_mishap


@pytest.fixture(scope="session")
def packed(tmp_path_factory):
    """A label file and its LMDB."""
    root = tmp_path_factory.mktemp("packed")
    label_file = write_words(root / "words.txt", "a Hi to cat Dog sun Exit bank Stop Street MARKET Kingdom".split())
    assert main(["pack", str(label_file), "--out", str(root / "db")]) == 0
    return label_file, root / "db"


def weights(folder):
    return torch.load(f"{folder}/latest.pth")["state_dict"]


TRAINED = [name for name in STOCK if "infer" not in name]


@pytest.mark.parametrize("ranks", [1, 2])
@pytest.mark.parametrize("name", TRAINED)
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


def test_a_component_out_of_scope_is_named(cli, packed):
    error = cli(
        "train", stock_config("svtrv2_ctc", *packed), "-o", "Architecture.Encoder.name=SVTRv2LNConv", status=2
    ).err
    assert all(word in error for word in ("'SVTRv2LNConv'", "RepSVTREncoder", "ResNet_ASTER"))


@pytest.mark.parametrize("recipe, count", [("svtrv2_tiny", 5_128_255), ("crnn", 16_197_952), ("repsvtr", 4_606_712)])
def test_recipes_build_the_published_models(cli, recipe, count):
    assert cli("profile", recipe, "--json", "--runs", "1", "--batch-size", "1").json["parameters"] == count


@pytest.mark.parametrize(
    "decoder", [{"name": "CTCDecoder"}, NECK, RCTC, NRTR, GUIDED], ids=["CTC", "neck", "RCTC", "NRTR", "GTC"]
)
def test_each_decoder_overfits_32_real_crops(real_data, decoder):
    folder = real_data("iiit5k")
    lines = [
        line
        for line in (folder / "train.txt").read_text().splitlines()
        if len(line.split("\t")[1]) <= 4 and " " not in line
    ]
    Path("few.txt").write_text("\n".join(lines[:32]))
    encoder = two33(
        dims=[32, 64], depths=[1, 1], num_heads=[1, 2], mixer=[["Conv"], ["FGlobal"]], sub_k=[[2, 1]], drop_path_rate=0
    )
    if decoder is NECK:
        decoder = NECK | {
            "svtr_encoder": NECK["svtr_encoder"] | {"use_guide": False, "drop_rate": 0, "attn_drop_rate": 0}
        }
    width = 80 if "svtr_encoder" in decoder else 40
    dataset = {"name": "SimpleDataSet", "data_dir": str(folder), "label_file_list": ["few.txt"]}
    config = {
        "Global": {
            "epoch_num": 20,
            "character_dict_path": "EN_symbol_dict.txt",
            "grad_clip_val": 5,
            "save_epoch_step": None,
        },
        "Architecture": {
            "Encoder": {"name": "SmallTextEncoder"} if decoder["name"] == "CTCDecoder" and width == 40 else encoder,
            "Decoder": decoder,
        },
        "Optimizer": {"lr": 0.003, "betas": [0.9, 0.95]},
        "LRScheduler": {"name": "LinearLR", "warmup_epoch": 0.5},
        "Train": {
            "dataset": dataset
            | {
                "samples_per_epoch": 480,
                "transforms": [{"RecTVResize": {"image_shape": [16, width], "padding": False}}],
            },
            "loader": {"batch_size_per_card": 16},
        },
        "Eval": {"dataset": dataset},
        "Metric": {"main_indicator": "strict_acc"},
    }
    assert train(config)["best"]["strict_acc"] == 1


@pytest.mark.parametrize("foreign", [False, True])
def test_a_shuffled_and_grown_dictionary_changes_no_prediction(cli, recogniser_run, recogniser, words, foreign):
    characters = list("abcdef123XY")
    random.Random(0).shuffle(characters)
    Path("new.txt").write_text("\n".join(characters))
    source = recogniser_run / "best.pth"
    settings = {"character_dict_path": "new.txt", "pretrained_model": str(source), "eval_at_start": True}
    if foreign:
        torch.save(torch.load(source)["state_dict"], "bare.pth")
        settings |= {"pretrained_model": "bare.pth", "pretrained_dict_path": str(words / "dict.txt")}
    config = merged(recogniser, Global=settings, Optimizer={"lr": 0}, Handlers={"freeze": {"parts": "encoder"}})
    log = cli("train", config).out
    assert "9 kept, 2 added, 0 removed" in log and "may forget" not in log
    before, after = (
        [answer.prediction for answer in Predictor(model)(words / "val")] for model in (source, "run/latest.pth")
    )
    assert before == after and records()[0]["step"] == 0 and records()[0]["cer"] == torch.load(source)["metrics"]["cer"]


def test_an_autoregressive_decoder_carries_its_embedding_over_too(cli, packed):
    config = merged(stock_config("svtr_base_nrtr", *packed), Global={"character_dict_path": "old.txt"})
    old, new = "aeiotsn", "nstXoiea"
    for name, characters in (("old.txt", old), ("new.txt", new)):
        Path(name).write_text("\n".join(characters))
    cli("train", config)
    cli(
        "train",
        config,
        "-o",
        "Global={character_dict_path: new.txt, pretrained_model: run/latest.pth, output_dir: new}",
        "Optimizer.lr=0",
    )
    before, after = (weights(folder)["decoder.embedding.embedding.weight"] for folder in ("run", "new"))
    assert torch.equal(after[[0, *(1 + new.index(character) for character in old), -2, -1]], before)


def test_classes_carry_over_by_name(cli, classifier_run, classifier):
    data = write_class_folders(Path("new"), {"A": 2, "c": 2})
    overrides = (
        f"Global.pretrained_model={classifier_run}/best.pth",
        f"Train.dataset.data_dir={data}",
        "Optimizer.lr=0",
        "Eval=null",
    )
    continued = ("-o", *overrides, f"Global.checkpoints={classifier_run}/latest.pth")
    assert "labels differ" in cli("train", classifier, *continued, status=2).err
    assert "1 kept, 1 added, 2 removed" in cli("train", classifier, "-o", *overrides).out
    assert torch.equal(
        weights("run")["head.weight"][1], torch.load(classifier_run / "best.pth")["state_dict"]["head.weight"][2]
    )


def test_narrow_new_data_is_warned_of(cli, recogniser_run):
    config = merged(
        words_config(write_words(Path("w.txt"), ["12", "21"])),
        Global={"pretrained_model": f"{recogniser_run}/best.pth"},
    )
    assert "covers only 2 of the old dictionary's 9" in cli("check", config).out


def test_explicit_right_to_left_round_trips():
    Path("dict.txt").write_text("\n".join("اب12١٢"), encoding="utf-8")
    config = merged(words_config("unused"), Global={"character_dict_path": "dict.txt", "right_to_left": True})
    codec = task_for(load_config(config), Findings()).codec
    indices = codec.encode("ا12ب١٢", for_ctc=True)
    assert indices == [5, 6, 2, 3, 4, 1]
    assert codec.decode(torch.eye(7)[indices][None], for_ctc=True)[0].prediction == "ا12ب١٢"


def test_pack_grows_its_map_and_writes_sizes(cli):
    folder = write_class_folders(Path("data"), {"a": 12}, size=300)
    (folder / "a/broken.png").write_text("no")
    assert "broken.png" in cli("pack", folder, "--out", "db").err
    with lmdb.open("db", readonly=True, lock=False) as database, database.begin() as transaction:
        assert [transaction.get(key) for key in (b"num-samples", b"label-000000012", b"wh-000000001")] == [
            b"12",
            b"a",
            b"300_300",
        ]
        assert transaction.get(b"image-000000001") == (folder / "a/0.png").read_bytes()
    assert "not empty" in cli("pack", folder, "--out", "db", status=2).err


def test_one_lmdb_serves_both_splits_under_fork_and_spawn(real_data, monkeypatch):
    split = {
        "dataset": {"name": "LMDBDataSet", "data_dir": str(real_data("text_formats") / "mmocr_toy/imgs.lmdb")},
        "loader": {"num_workers": 1},
    }
    scores = []
    for method in ("fork", "spawn"):
        monkeypatch.setattr(multiprocessing, "get_start_method", lambda allow_none, method=method: method)
        scores.append(
            without_timings(train(words_config("unused") | {"Train": split, "Eval": split}, fresh=True)["last"])
        )
    assert scores[0] == scores[1] and scores[0]["num_samples"] == 10
