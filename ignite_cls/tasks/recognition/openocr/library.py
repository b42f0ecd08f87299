"""Find OpenOCR, and call it safely and on any device."""

from __future__ import annotations

import ast
import builtins
import functools
import importlib
import importlib.util
import re
import sys
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.autograd.graph import saved_tensors_hooks
from torch.overrides import TorchFunctionMode

from ....config.schema import LABEL_KEYS
from ....config.section import Section
from ....errors import first_line

# Its own requirements would replace our OpenCV with another build, and training needs none of them.
INSTALL = "pip install --no-deps openocr-python==0.1.5"


def location() -> Path | None:
    """The checkout that the command runs in, or else the installed package."""
    package = importlib.util.find_spec("openocr")
    folders = [Path.cwd(), *map(Path, (package.submodule_search_locations if package else None) or ())]
    return next((folder for folder in folders if (folder / "openrec/modeling/__init__.py").is_file()), None)


@functools.cache
def make_importable(root: Path) -> None:
    """Its modules import each other as top-level ``openrec`` and ``tools``, and a project may have a ``tools`` too."""
    sys.path.insert(0, str(root))
    try:
        importlib.import_module("tools.utils.logging")
        importlib.import_module("openrec")
    finally:
        sys.path.append(sys.path.pop(0))  # a spawned worker has to find them again


def function(module: str, name: str) -> Callable[..., Any]:
    return getattr(importlib.import_module(f"openrec.{module}"), name)


@contextmanager
def blaming(section: Section) -> Iterator[None]:
    """OpenOCR checks no options, so a mistake in them shows up as any error."""
    try:
        yield
    except ImportError as error:
        raise section.error(f"this part of OpenOCR needs another package ({first_line(error)}). Install it.") from None
    except Exception as error:
        raise section.error(f"OpenOCR cannot build this ({type(error).__name__}: {first_line(error)}).") from None


def refuse_code(section: Section) -> None:
    """OpenOCR hands some options to ``eval``, so those of a model file may only be plain names and literals."""
    for key, value in section.items():
        for item in _leaves(value):
            if isinstance(item, Section):
                refuse_code(item)
            elif isinstance(item, str) and key not in LABEL_KEYS and not section.trusts(key) and not _is_inert(item):
                raise section.error(f"OpenOCR may run {item!r} as code. If you trust the file, pass --trust-code.", key)


def _leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, list | tuple):
        for item in value:
            yield from _leaves(item)
    else:
        yield value


def _is_inert(text: str) -> bool:
    if re.fullmatch(r"(nn\.)?[A-Za-z][\w]*", text, re.ASCII):
        return not callable(getattr(builtins, text, None))
    try:
        ast.literal_eval(text)
    except (ValueError, SyntaxError):
        return False
    return True


class _StayOnDevice(TorchFunctionMode):
    """Its decoders put new tensors on ``x.get_device()``, which is -1 on a CPU, and one calls ``.cuda()``."""

    def __torch_function__(self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
        if func is Tensor.get_device:
            return args[0].device
        return args[0] if func is Tensor.cuda else func(*args, **kwargs or {})


class _Accommodated(nn.Module):
    """Mixed into OpenOCR's model, whose parameters so keep their names."""

    takes_channels_last = False  # it calls .view on feature maps

    def forward(self, images: Tensor, data: Any = None) -> Any:
        # PARSeq draws its orders from a generator of its own, which a resumed run could not repeat.
        for module in self.modules() if self.training else ():
            if isinstance(getattr(module, "rng", None), np.random.Generator):
                vars(module)["rng"] = np.random.default_rng(np.random.randint(2**31))
        decoder = type(getattr(self, "decoder", None)).__name__
        if decoder == "SARDecoder" and len(images) == 1 and not self.training:  # it squeezes a batch of one away
            return self.forward(images.repeat(2, 1, 1, 1))[:1]
        with ExitStack() as stack:
            stack.enter_context(warnings.catch_warnings())
            warnings.filterwarnings("ignore", "Support for mismatched")  # of PARSeq's masks, in every step
            if not images.is_cuda:
                stack.enter_context(_StayOnDevice())
            # It overwrites features that its backward pass needs. Under AMP that has copies of its own.
            if decoder == "MATRNDecoder" and not torch.is_autocast_enabled(images.device.type):
                stack.enter_context(saved_tensors_hooks(lambda saved: saved.detach().clone(), lambda saved: saved))
            return super().forward(images, data=data)


def build_model(architecture: Mapping[str, Any]) -> nn.Module:
    model = function("modeling", "build_model")(architecture)
    model.__class__ = type(type(model).__name__, (_Accommodated, type(model)), {})
    parts = [getattr(model, name, None) for name in ("encoder", "decoder")] if model.use_wd else []
    model.no_decay_words = [word for part in parts for word in getattr(part, "no_weight_decay", tuple)()]
    return model
