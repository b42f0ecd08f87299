"""Fetch what a ``feature_stack``'s members start from."""

from __future__ import annotations

import os
from collections.abc import Callable
from functools import lru_cache
from typing import Any, TypeVar

from torch import Tensor

from ..config.components import construct
from ..config.section import Section
from ..errors import UserError, first_line
from .classifiers import published_weights
from .feature_stack import NAME
from .hub import describe_hub_model
from .members import Member, Reader
from .networks import new_network
from .timm_hub import describe_timm_model
from .tuned_copies import Tuned

LIBRARIES = ("timm:", "hf:")
_KEYS = ("name", "pretrained", "input_size", "members", "tuned", "num_classes")

Part = TypeVar("Part", Member, Tuned)


def is_folder(name: str) -> bool:
    """Whether the start lies on this machine, outside the Hub's cache."""
    return os.path.isdir(os.path.expanduser(name.partition(":")[2].removeprefix("local-dir:")))


def describe_start(name: str) -> dict[str, Any]:
    """Its network. Raises ``UserError``."""
    return _described(name) if is_folder(name) else _described_once(name)


def _described(name: str) -> dict[str, Any]:
    if name.startswith("hf:"):
        return new_network("transformers", describe_hub_model(name, {}))
    try:
        return new_network("timm", describe_timm_model(name.removeprefix("timm:")))
    except UserError:
        raise
    except Exception as error:  # timm refuses a name, or fails to fetch a config, with any type
        raise UserError(f"{name} cannot be loaded ({first_line(error)}). Check the name.") from None


def start_weights(member: Member) -> dict[str, Tensor]:
    """As its ``Reader`` names them. Do not change them."""
    size = tuple(member.size) if describe_start(member.start)["input"].get("fixed_input_size") else None
    return (_weights if is_folder(member.start) else _weights_once)(member.start, size)


def _weights(name: str, size: tuple[int, ...] | None) -> dict[str, Tensor]:
    section = Section.of({"name": name} | ({"input_size": list(size)} if size else {}), name, "Architecture")
    return {f"start.{key}": value for key, value in published_weights(section).items()}


def pretrained_reader(member: Member) -> Reader:
    reader = Reader(member, describe_start(member.start)).eval()
    reader.load_state_dict(start_weights(member), strict=False)  # the start's own head is left over
    return reader


# A search builds each start many times, and each time would ask the Hub.
_described_once, _weights_once = lru_cache(16)(_described), lru_cache(4)(_weights)


def parts_in(kind: Callable[..., Part], sections: Any, owner: Section, key: str) -> list[Part]:
    """``sections`` is a list of them, which stands under that key."""
    if not owner.trusts(key):
        raise owner.error("this would fetch a model. If you trust the file, pass --trust-code.", key)
    if not isinstance(sections, list) or not sections or not all(isinstance(each, Section) for each in sections):
        raise owner.error("needs entries such as {start: timm:resnet18, size: [224, 224]}.", key)
    parts = [construct(kind, section) for section in sections]
    for part, section in zip(parts, sections, strict=True):
        if not part.start.startswith(LIBRARIES):
            raise section.error("must be timm:NAME or hf:NAME.", "start")
    return parts


def _parts_of(architecture: Section) -> tuple[list[Member], list[Tuned]]:
    members, tuned = parts_in(Member, architecture.get("members"), architecture, "members"), architecture.get("tuned")
    if unknown := list(architecture.without(*_KEYS)):
        raise architecture.error(f"{NAME} has no such option. Remove it.", unknown[0])
    return members, parts_in(Tuned, [tuned], architecture, "tuned") if tuned else []


def describe_stack(architecture: Section) -> dict[str, Any]:
    members, tuned = _parts_of(architecture)
    parts: list[Member | Tuned] = [*members, *tuned]
    starts = [describe_start(part.start) for part in parts]
    # A folder's place on this machine has no business in a model file.
    names = [start.get("name") or f"timm:{start['architecture']}" for start in starts]
    described = [part.described() | {"start": name} for part, name in zip(parts, names, strict=True)]
    network = {"members": described[: len(members)], "starts": starts}
    return new_network(NAME, network | ({"tuned": described[-1]} if tuned else {}))


def stack_weights(architecture: Section) -> dict[str, Tensor]:
    members, tuned = _parts_of(architecture)
    readers = {f"members.{index}": member for index, member in enumerate(members)}
    readers |= {f"tuned.{index}.reader": each.member for each in tuned for index in range(each.copies)}
    return {f"{name}.{key}": value for name, each in readers.items() for key, value in start_weights(each).items()}
