"""Let ranks find each other again after torchrun has restarted them.

torchrun keeps one store for all attempts, so a restarted rank can read a dead one's address and wait there for half an
hour. Restart counts differ between nodes, so the ranks instead shake hands on a fresh prefix for their keys.
"""

from __future__ import annotations

import os
import time
import uuid
from collections.abc import Iterator
from typing import Any

import torch.distributed as dist

_SCHEME = "attempt-env"  # Ignite takes rank and world size from the environment for any scheme with "env" in it


def init_method() -> str | None:
    return f"{_SCHEME}://" if os.environ.get("TORCHELASTIC_USE_AGENT_STORE") == "True" else None


def _agree_on_prefix(store: dist.Store, rank: int, ranks: int) -> str:
    nonce = uuid.uuid4().hex
    if rank:
        store.set(f"hello/{rank}", nonce)
        prefix = store.get(f"welcome/{nonce}").decode()
        store.set(f"{prefix}/joined/{rank}", "")
        return prefix
    for other in range(1, ranks):
        while not store.check([f"{nonce}/joined/{other}"]):  # the first hello may be a dead rank's
            store.set(f"welcome/{store.get(f'hello/{other}').decode()}", nonce)
            time.sleep(0.005)
    return nonce


def _rendezvous(url: str, **options: Any) -> Iterator[tuple[dist.Store, int, int]]:
    for store, rank, ranks in dist.rendezvous("env://", **options):
        yield dist.PrefixStore(_agree_on_prefix(store, rank, ranks), store), rank, ranks


dist.register_rendezvous_handler(_SCHEME, _rendezvous)
