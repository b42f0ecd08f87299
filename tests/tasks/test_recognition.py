import math
from pathlib import Path

import pytest
import torch

from ignite_cls import train
from ignite_cls.config.loading import load_config
from ignite_cls.handlers import on_evaluation, request_stop
from ignite_cls.support.findings import Findings
from ignite_cls.tasks.catalogue import task_for
from tests.support.configs import merged, words_config
from tests.support.openocr_configs import GUIDED, NECK, NRTR, RCTC, two33
from tests.support.runs import records
from tests.support.toy_jobs import random_words, write_words


def test_labels_at_and_over_the_length_limit(cli):
    config = words_config(write_words(Path("seven.txt"), ["abcdefg", "1234567"] * 3))
    assert "Train: 6 samples read, 6 usable" in cli("train", merged(config, Global={"max_text_length": 7})).out
    error = cli("train", merged(config, Global={"max_text_length": 6}), "--fresh", status=2).err
    assert "6 of 6 samples are longer" in error and "max_text_length: 7" in error and Path("run/best.pth").exists()


def test_labels_that_need_more_frames_than_there_are(cli):
    config = merged(
        words_config(write_words(Path("w.txt"), ["a" * 30, *random_words(9)])), Global={"max_text_length": 30}
    )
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


class StopWhenPerfect:
    def attach(self, engine):
        on_evaluation(engine, self.look)

    def look(self, engine, result):
        if result.scores["strict_acc"] == 1:
            request_stop(engine, "all are read")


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
    assert train(config, handlers=[StopWhenPerfect()])["best"]["strict_acc"] == 1


def test_explicit_right_to_left_round_trips():
    Path("dict.txt").write_text("\n".join("اب12١٢"), encoding="utf-8")
    config = merged(words_config("unused"), Global={"character_dict_path": "dict.txt", "right_to_left": True})
    codec = task_for(load_config(config), Findings()).codec
    indices = codec.encode("ا12ب١٢")
    assert indices == [5, 6, 2, 3, 4, 1]
    assert codec.decode(torch.eye(7)[indices][None])[0].prediction == "ا12ب١٢"
