"""Do without the Hugging Face Hub at once where it cannot be reached. Its client would retry for 23 s a model."""

from __future__ import annotations

import functools
import importlib.util
from collections.abc import Iterator
from contextlib import contextmanager

_PATIENCE_SECONDS = 5


@contextmanager
def cached_if_unreachable(is_local: bool = False) -> Iterator[None]:
    """Within it, only what was downloaded before is used if the Hub does not answer."""
    if is_local or importlib.util.find_spec("huggingface_hub") is None:
        yield
        return
    from huggingface_hub import constants

    was_offline = constants.HF_HUB_OFFLINE
    constants.HF_HUB_OFFLINE = was_offline or not _answers(constants.ENDPOINT)
    try:
        yield
    finally:
        constants.HF_HUB_OFFLINE = was_offline


@functools.cache
def _answers(endpoint: str) -> bool:
    """Any answer will do, a refusal too."""
    from huggingface_hub import get_session

    try:
        get_session().head(endpoint, timeout=_PATIENCE_SECONDS)
    except Exception:  # each HTTP client has its own types
        return False
    return True
