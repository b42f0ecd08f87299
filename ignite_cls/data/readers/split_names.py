"""The names that people give to the parts of a data set."""

from __future__ import annotations

import re
from typing import Literal

Role = Literal["train", "eval", "test", "unlabelled"]

ROLE_WORDS: dict[Role, tuple[str, ...]] = {
    "train": ("train", "training", "trainval", "trn"),
    "eval": ("val", "valid", "validation", "validate", "dev", "eval", "evaluation", "publictest"),
    "test": ("test", "testing", "privatetest", "holdout"),
    "unlabelled": ("pred", "predict", "prediction", "predictions", "unlabeled", "unlabelled", "inference"),
}
_GLUED_ENDING = re.compile("(set|data|dataset|images|image|imgs|img|list|labels|label|split)$")
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[^\W\d_]+")


def words_of(name: str) -> list[str]:
    """In lower case, also from ``camelCase``."""
    return [word.lower() for word in _WORD.findall(name)]


def role_in(name: str) -> Role | None:
    """What a name such as ``seg_train``, ``Train.csv`` or ``testset`` says."""
    words = {form for word in words_of(name) for form in (word, _GLUED_ENDING.sub("", word))}
    return role_of(name) or next((role for role, known in ROLE_WORDS.items() if words & set(known)), None)


def role_of(value: str) -> Role | None:
    """The same, for a name that says nothing else. So ``test tube`` has none."""
    word = _GLUED_ENDING.sub("", "".join(words_of(value)))
    return next((role for role, known in ROLE_WORDS.items() if word in known), None)
