"""Randomness as a function of position, so that a resume needs no generator state."""

from __future__ import annotations

import hashlib
import random

import numpy as np
import torch

from .collective import rank


def derive_seed(*parts: int | str) -> int:
    """Hash the parts into 63 bits. Shifting them together would not do: torch's CPU generator reads only 32."""
    digest = hashlib.blake2b("/".join(map(str, parts)).encode(), digest_size=8).digest()
    return int.from_bytes(digest, "little") >> 1


def generator(*parts: int | str) -> np.random.RandomState:
    """The legacy generator, whose stream NumPy keeps the same in every release: splits and orders outlive upgrades."""
    return np.random.RandomState(derive_seed(*parts) & 0xFFFFFFFF)


def seed_host(seed: int) -> None:
    """Seed Python, NumPy and torch's CPU generator. Cheap enough to call for every sample."""
    random.seed(seed)
    np.random.seed(seed & 0xFFFFFFFF)
    torch.default_generator.manual_seed(seed)


def seed_all(seed: int, device: torch.device) -> None:
    seed_host(seed)
    if device.type == "cuda":
        torch.cuda.manual_seed(seed)
    elif device.type == "mps":
        torch.mps.manual_seed(seed)


def seed_step(seed: int, step: int, device: torch.device) -> None:
    """For a step's dropout and the like, which differ between the ranks."""
    seed_all(derive_seed(seed, "step", step, rank()), device)


def mix(values: np.ndarray, salt: int) -> np.ndarray:
    """One well-mixed 63-bit integer for each value: the SplitMix64 finaliser, on a whole array."""
    bits = (values.astype(np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15) + np.uint64(salt)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return ((bits ^ (bits >> np.uint64(31))) >> np.uint64(1)).astype(np.int64)
