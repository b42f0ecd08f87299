import torch

from ignite_cls import train
from tests.support.configs import merged


def test_sgd_takes_a_part_that_thaws(classifier):
    config = merged(classifier, Handlers={"freeze": {"parts": "features", "until_step": 3}})
    for folder, fused in (("run", True), ("plain", False)):
        train(merged(config, Global={"output_dir": folder}, Optimizer={"name": "SGD", "momentum": 0.9, "fused": fused}))
    torch.testing.assert_close(*(torch.load(f"{folder}/latest.pth")["state_dict"] for folder in ("run", "plain")))
