import json
import shutil
from pathlib import Path

import torch
from ignite.engine import Events

from tests.support.configs import folder_config, merged
from tests.support.toy_jobs import write_class_folders


class HideImages:
    def attach(self, engine):
        if not Path("hidden").exists():
            engine.add_event_handler(Events.ITERATION_COMPLETED(once=4), lambda engine: Path("val/a").rename("hidden"))


def test_what_is_left_of_an_evaluation_set_does_not_choose_the_best_model(cli):
    write_class_folders(Path("train"), {"a": 12, "b": 12}, size=80)
    write_class_folders(Path("val"), {"a": 9, "b": 1}, size=80, seed=1)
    config = merged(folder_config("train", "val"), Handlers={"hide": {"name": f"{__name__}.HideImages"}})
    assert "9 of 10 images cannot be read" in cli("train", config, status=2).err
    assert torch.load("run/best.pth")["metrics"]["num_samples"] == 10
    shutil.copytree("hidden", "val/a")
    assert "Resuming from step 3" in cli("train", config).out
    assert json.loads(Path("run/summary.json").read_text())["last"]["num_samples"] == 10
