"""A program written against any release keeps working. The files in released/ are never edited."""

import importlib
import json
from pathlib import Path

import pytest

import ignite_cls
from ignite_cls import handlers

from .surface import breaks, describe

RELEASES = sorted(Path(__file__).with_name("released").glob("*.json"))


@pytest.fixture(params=RELEASES, ids=lambda path: path.stem)
def released(request):
    return json.loads(request.param.read_text())


def test_the_first_release_is_pinned():
    assert RELEASES[0].stem == "0.1.0"


@pytest.mark.parametrize("part", ["python", "commands", "config"])
def test_released_names_and_parameters_stay(released, part):
    present = describe()[part]
    assert [name for name in released[part] if name not in present] == []
    assert [(name, fault) for name, old in released[part].items() for fault in breaks(old, present[name])] == []


def test_released_import_paths_stay(released):
    for path, names in released["modules"].items():
        module = importlib.import_module(path)
        for name in names:
            public = getattr(handlers, name, None) or getattr(ignite_cls, name, None)
            assert getattr(module, name) is (public or importlib.import_module("ignite_cls.commands").main)


@pytest.mark.parametrize(
    "present, is_broken",
    [
        (["a", "b=1", "*c=2", "*d=3"], False),
        (["a", "b=1", "c=2"], False),
        (["b=1", "a", "*c=2"], True),
        (["a", "b=5", "*c=2"], True),
        (["a", "*b=1", "*c=2"], True),
        (["a", "b=1"], True),
        (["a", "b=1", "*c=2", "*d"], True),
    ],
)
def test_the_comparison_tells_additions_from_breaks(present, is_broken):
    assert bool(breaks(["a", "b=1", "*c=2"], present)) == is_broken
