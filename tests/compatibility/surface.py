"""Describe the public surface, and tell how it falls short of an earlier description.

At a release, `python -m tests.compatibility.surface > tests/compatibility/released/VERSION.json` pins it.
"""

import argparse
import dataclasses
import enum
import importlib
import inspect
import json
import pkgutil

from ignite_cls import handlers
from ignite_cls.commands import build_parser
from ignite_cls.config import schema, shorthand
from ignite_cls.config.loading import RECIPES
from ignite_cls.data import samplers
from ignite_cls.data.sources import catalogue as datasets
from ignite_cls.data.transforms import catalogue as transforms
from ignite_cls.handlers import schedules
from ignite_cls.models.recognition.recogniser import DECODERS, ENCODERS
from ignite_cls.models.small_cnn import SmallCNN
from ignite_cls.optim.muon import ConvMuon
from ignite_cls.tasks.classification import loss as class_loss
from ignite_cls.tasks.classification import scores as class_scores
from ignite_cls.tasks.recognition import scores as text_scores
from ignite_cls.tasks.recognition.losses import LOSSES
from ignite_cls.tasks.results import Prediction

PACKAGES = ("ignite_cls", "ignite_cls.handlers", "ignite_cls.models")
REQUIRED = "required"


def parameters_of(function):
    """Each parameter as 'name', 'name=default' or, if it is keyword-only, with a '*' before that."""
    described = []
    for parameter in inspect.signature(function).parameters.values():
        text = ("*" if parameter.kind is parameter.KEYWORD_ONLY else "") + parameter.name
        if parameter.default is not parameter.empty:
            text += "=" + ("<function>" if inspect.isfunction(parameter.default) else repr(parameter.default))
        described.append(text)
    return described


def is_ours(thing):
    return getattr(thing, "__module__", "").startswith("ignite_cls")


def signatures_of(name, thing):
    if inspect.isclass(thing) and issubclass(thing, enum.Enum):
        return {f"{name}.{member.name}": [] for member in thing}
    if not callable(thing) or (inspect.isclass(thing) and issubclass(thing, BaseException)):
        return {name: []}
    found = {name: parameters_of(thing)}
    for key, member in inspect.getmembers(thing) if inspect.isclass(thing) else ():
        is_public = key == "__call__" or not key.startswith("_")
        if is_public and inspect.isfunction(member) and is_ours(member):
            found[f"{name}.{key}"] = parameters_of(member)
        elif is_public and isinstance(member, property) and is_ours(member.fget):
            found[f"{name}.{key}"] = []
    return found


def python_names():
    public = {"Prediction": Prediction}
    for package in map(importlib.import_module, PACKAGES):
        public |= {f"{package.__name__}.{name}": getattr(package, name) for name in package.__all__}
    for thing in (*schedules.SCHEDULES, schedules.Span, schedules.warmup_length):
        public[f"{schedules.__name__}.{thing.__name__}"] = thing
    return {key: value for name, thing in public.items() for key, value in signatures_of(name, thing).items()}


def import_paths():
    """Each module, with the public names that it defines."""
    paths = {"ignite_cls.run": ["main"], "ignite_cls.commands": ["main"], "ignite_cls.errors": ["UserError"]}
    paths |= {"ignite_cls.api": ["train"], "ignite_cls.predictor": ["Predictor"]}
    for found in pkgutil.walk_packages(handlers.__path__, f"{handlers.__name__}."):
        defined = (
            name for name in handlers.__all__ if getattr(getattr(handlers, name), "__module__", "") == found.name
        )
        paths[found.name] = list(defined)
    return paths


def commands():
    (subcommands,) = (action for action in build_parser()._actions if isinstance(action, argparse._SubParsersAction))
    described = {}
    for command, parser in subcommands.choices.items():
        positional = [action for action in parser._actions if not action.option_strings]
        described[command] = [f"{k}={REQUIRED if a.required else None}" for k, a in enumerate(positional)]
        for action in parser._actions:
            default = REQUIRED if action.required else action.default
            described[command] += [f"*{flag}={default}" for flag in action.option_strings]
            described[command] += [f"*{action.dest} {choice}=" for choice in action.choices or ()]
    return described


def config_keys():
    def keys_of(factory):
        keys = [f"*{text.lstrip('*')}" for text in parameters_of(factory)] if factory else []
        return keys + [f"*{key}=ignored" for key in getattr(factory, "ignored_options", ())]

    components = {
        "dataset": datasets._SOURCES,
        "transform": transforms.OWN_OPERATIONS | dict.fromkeys(transforms.IMPLICIT),
        "sampler": samplers.SAMPLERS,
        "encoder": ENCODERS,
        "decoder": DECODERS,
        "classifier": {"small_cnn": SmallCNN},
        "optimizer": {"ConvMuon": ConvMuon},
        "loss": LOSSES | {"CrossEntropyLoss": class_loss.CrossEntropyLoss},
        "metric": {"ClsMetric": class_scores.ScoreOptions, "RecMetric": text_scores.ScoreOptions},
        "handler": dict.fromkeys(shorthand.BUILT_IN),
        "recipe": dict.fromkeys(sorted(file.stem for file in RECIPES.glob("*.yml"))),
    }
    keys = {f"{kind} {name}": keys_of(factory) for kind, known in components.items() for name, factory in known.items()}
    for section in (schema.Global, schema.Loader, schema.Train, schema.Eval):
        defaults = {key: None if dataclasses.is_dataclass(v) else v for key, v in vars(section()).items()}
        keys[section.__name__] = [f"*{key}={value!r}" for key, value in defaults.items()]
    keys["Global"] += [f"*{key}=ignored" for key in schema.INERT_GLOBALS]
    return keys | {f"section {name}": [] for name in schema.SECTIONS}


def describe():
    return {"python": python_names(), "commands": commands(), "config": config_keys(), "modules": import_paths()}


def breaks(released, present):
    """Why a call that fitted the released parameters may not fit the present ones, or mean something else."""
    in_order = [text for text in released if not text.startswith("*")]
    # A parameter that was required may gain a default.
    present = [name if (name := text.partition("=")[0]) in in_order else text for text in present]
    faults = [f"{text} has moved or changed" for k, text in enumerate(in_order) if present[k : k + 1] != [text]]
    by_keyword = {text.lstrip("*") for text in present}
    faults += [f"{text} is gone or has changed" for text in released if text[0] == "*" and text[1:] not in by_keyword]
    new = by_keyword - {text.lstrip("*") for text in released}
    return faults + [f"{text} is new and required" for text in new if "=" not in text or text.endswith(REQUIRED)]


if __name__ == "__main__":
    parts = (
        f'"{part}": {{\n' + ",\n".join(f"  {json.dumps(key)}: {json.dumps(v)}" for key, v in entries.items()) + "\n}"
        for part, entries in describe().items()
    )
    print("{" + ",\n".join(parts) + "}")
