import json
from pathlib import Path

import torch

from ignite_cls import Predictor
from tests.support.configs import merged


def right_answers(model, folder):
    return {each.path for each in Predictor(model)(folder) if each.prediction == Path(each.path).parent.name}


def test_fixed_and_broken_count_the_changed_answers(cli, classifier, pictures):
    config = merged(classifier, Global={"eval_at_start": True, "epoch_num": 4})
    untrained = merged(
        config, Global={"output_dir": "start"}, Optimizer={"lr": 0}, Handlers={"freeze": {"all_but": "head"}}
    )
    assert "did not beat" in cli("train", untrained).out
    assert torch.load("start/best.pth")["global_step"] == 0
    log = cli("train", config).out
    before, after = (right_answers(f"{folder}/best.pth", pictures / "val") for folder in ("start", "run"))
    summary = json.loads(Path("run/summary.json").read_text())
    assert summary["start"]["acc"] == len(before) / 21 < summary["best"]["acc"]
    assert f"{len(after - before)} samples fixed and {len(before - after)} broken" in log
