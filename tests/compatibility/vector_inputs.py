"""The formulas from which the inputs of tests/vectors are made."""

import json
import math
import zlib
from pathlib import Path

import numpy as np
import torch

GAINS = {
    "proj.weight": 0.3,
    "fc2.weight": 0.5,
    "bn2.weight": 0.4,
    "m.2.bn.weight": 0.5,
    "token_mixer.0.bn.weight": 0.7,
    "qkv.weight": 1.5,
    ".conv.weight": 1.5,
    ".conv1.weight": 1.5,
    ".fc.weight": 3,
    "rnn.weight_ih": 3,
}


def vectors(name):
    return json.loads((Path(__file__).parent / "vectors" / f"{name}.json").read_text(encoding="utf-8"))


def noise(name, shape):
    return 2 * np.random.RandomState(zlib.crc32(name.encode())).random_sample(shape) - 1


def sampled(tensor, count):
    flat = tensor.reshape(-1)
    return flat[(104729 * torch.arange(count) + 17) % len(flat)].double().numpy()


def weight(key, shape):
    r = noise(key, shape)
    if key.endswith("running_var"):
        value = 1 + 0.5 * r
    elif key.endswith("pos_embed"):
        value = 0.5 * r
    elif len(shape) == 1:
        value = 1 + 0.2 * r if key.endswith(".weight") else 0.02 * r
    else:
        value = r * math.sqrt(3 / math.prod(shape[1:]))
    return torch.from_numpy(value * next((gain for part, gain in GAINS.items() if part in key), 1)).float()


def model_input(shape):
    columns = noise("columns", [*shape[:2], 1, shape[3]])[..., np.arange(shape[3]) // 8]
    return torch.from_numpy(0.5 * noise("input", shape) + 0.5 * columns).float()
