from pathlib import Path

import pytest
import torch
from PIL import Image
from torch.nn import functional as F
from torchvision.transforms.functional import normalize, to_tensor

from ignite_cls import Predictor


@pytest.mark.parametrize("mode", ["stored", "batch", "recalibrate"])
def test_each_mode_gives_the_loss_that_torch_does(cli, classifier_run, pictures, mode):
    statistics = torch.load(classifier_run / "best.pth")["preprocessing"]["transforms"][-1]["Normalize"]

    def batch_of(folder):
        images = [to_tensor(Image.open(file)) for file in sorted(Path(pictures, folder).glob("*/*"))]
        return normalize(torch.stack(images), **statistics)

    model = Predictor(classifier_run).module
    if mode == "recalibrate":
        torch.optim.swa_utils.update_bn([batch_of("train")], model)
    expected = F.cross_entropy(model.train(mode == "batch")(batch_of("val")), torch.arange(21) // 7).item()
    overrides = f"Eval.batch_norm={mode}", "Eval.loader.batch_size_per_card=48"
    assert cli("eval", classifier_run, "--json", "-o", *overrides).json["loss"] == pytest.approx(expected, rel=1e-4)
