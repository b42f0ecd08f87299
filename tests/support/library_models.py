"""Compare one of torchvision's or timm's models, as a config builds it, with its library's own."""

import numpy as np
import timm
import torch
from PIL import Image
from torchvision import models

from ignite_cls.config.loading import load_config
from ignite_cls.data.pipeline import Pixels
from ignite_cls.experiment.loading import model_from_config
from ignite_cls.models.sync_norm import with_sync_batch_norm

PICTURE = Image.fromarray(np.random.default_rng(0).integers(0, 256, (9, 13, 3), np.uint8)).resize((403, 290), 3)


def as_published(name):
    """With random weights, and with its evaluation transform."""
    library, _, variant = name.partition(":")
    if library == "timm":
        model = timm.create_model(variant)
        return model, timm.data.create_transform(**timm.data.resolve_data_config(model=model, use_test_size=True))
    transform = models.get_model_weights(variant).DEFAULT.transforms()
    options = {
        "inception_v3": {"transform_input": True, "init_weights": False},
        "googlenet": {"transform_input": True, "init_weights": False, "aux_logits": False},
        "vit_h_14": {"image_size": 518},
    }
    return models.get_model(variant, **options.get(variant, {})), transform


@torch.no_grad()
def faults_of(name, folder):
    """What is amiss, if anything."""
    torch.manual_seed(0)
    theirs, transform = as_published(name)
    inputs = transform(PICTURE)[None]
    for layer in theirs.modules():
        if isinstance(layer, torch.nn.modules.batchnorm._BatchNorm):
            layer.momentum = 0.5
    if any(getattr(layer, "momentum", None) == 0.5 for layer in theirs.modules()):
        # With statistics that fit, or a deep net's outputs would vanish, and any two would look alike.
        theirs.train()(torch.cat([inputs, inputs.flip(3)]))
    expected = theirs.eval()(inputs)
    torch.save(theirs.state_dict(), folder / "weights.pth")
    del theirs
    (folder / "classes.txt").write_text("".join(f"class{chr(0x4E00 + k)}\n" for k in range(expected.shape[1])), "utf-8")
    settings = {"class_list_path": str(folder / "classes.txt"), "device": "cpu"}
    architecture = {"name": name, "pretrained": str(folder / "weights.pth")}
    ours = model_from_config(load_config({"Global": settings, "Architecture": architecture}))
    prepared = ours.pipeline.to_inputs(Pixels.stack([ours.pipeline.load(PICTURE)]), ours.runtime.device)
    inputs_in_our_layout = ours.runtime.in_memory_format(inputs)
    checks = {
        "its preprocessing differs": (prepared, inputs),
        "its outputs differ": (ours.model(inputs_in_our_layout), expected),
        "sync batch norm changes it": (with_sync_batch_norm(ours.model).eval()(inputs_in_our_layout), expected),
    }
    return [
        fault
        for fault, (a, b) in checks.items()
        if a.shape != b.shape or not (a - b).abs().max() <= 0.01 * b.abs().max()
    ]
