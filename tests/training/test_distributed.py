import json
import signal
from pathlib import Path

import pytest
import torch

from tests.support.configs import merged, with_mishap
from tests.support.runs import run, without_timings
from tests.support.toy_jobs import write_class_folders


@pytest.mark.parametrize("case", ["classifier", "two samples", "recogniser"])
def test_scores_do_not_depend_on_the_number_of_ranks(request, case):
    model = request.getfixturevalue("recogniser_run" if case == "recogniser" else "classifier_run")
    data = [write_class_folders(Path("two"), {"a": 1, "b": 1})] if case == "two samples" else []
    outputs = [run("eval", model, *data, "--json", "--nproc", ranks) for ranks in (1, 2, 3)]
    scores = [without_timings(json.loads(output.splitlines()[-1])) for output in outputs]
    assert scores[0] == scores[1] == scores[2] and scores[0]["num_samples"] == (2 if data else 21)


def test_two_ranks_match_one_at_twice_the_batch(classifier):
    config = classifier | {
        "Architecture": {"name": "tests.plugins.Net"},
        "Optimizer": {"name": "SGD", "lr": 0.05, "momentum": 0.9},
    }
    config["Train"]["dataset"]["transforms"] = [
        {"ColorJitter": {"contrast": 0.3}},
        {"RandomCrop": {"size": 16, "padding": 2}},
        "RandomHorizontalFlip",
    ]
    for ranks in (1, 2):
        settings = (
            f"Global.output_dir={ranks}",
            f"Train.loader.batch_size_per_card={12 // ranks}",
            "Global.epoch_num=5",
        )
        run("train", config, "--nproc", ranks, "-o", *settings, "Global.accumulation_steps=2")
    one, two = (torch.load(f"{ranks}/latest.pth") for ranks in (1, 2))
    assert one["global_step"] == two["global_step"] == 20
    torch.testing.assert_close(one["state_dict"], two["state_dict"], atol=1e-6, rtol=0)


def test_a_signal_at_one_rank_saves_all_and_another_count_resumes(cli, classifier):
    config = with_mishap(merged(classifier, Global={"use_sync_bn": True}), 2, "SIGUSR1", on_rank=1)
    assert "use_sync_bn needs GPUs" in run("train", config, "--nproc", 2, status=128 + signal.SIGUSR1)
    log = cli("train", config).out
    assert "Resuming from step 2 of 6" in log and "no longer bit-identical: processes changed from 2 to 1" in log


def test_a_handlers_stop_at_one_rank_is_agreed(classifier):
    run("train", with_mishap(classifier, 2, "terminate", on_rank=1), "--nproc", 2)
    assert json.loads(Path("run/summary.json").read_text())["global_step"] == 2
