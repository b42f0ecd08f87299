"""Hold parts of a model still."""

from __future__ import annotations

from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import Any

from ignite.engine import Engine, Events
from torch import nn
from torch.utils.hooks import RemovableHandle

from .core.collective import bare_module
from .core.limits import require_range


class Freeze:
    """Freezes the named parts, batch-norm statistics included, for the first ``until_step`` steps or for good.

    A part is a module or parameter name, such as ``encoder``, or a pattern such as ``layer[12]``. Under DDP, wrap the
    model with ``find_unused_parameters=True``.

    Example:
        >>> model = nn.Sequential(nn.Linear(1, 1), nn.Linear(1, 1))
        >>> trainer = Engine(lambda engine, batch: print(model[0].weight.requires_grad))
        >>> Freeze(model, parts=["0"], until_step=1).attach(trainer)
        >>> _ = trainer.run(range(2))
        False
        True
    """

    stage = "prepare"

    def __init__(self, model: nn.Module, parts: str | Sequence[str], until_step: int | None = None) -> None:
        require_range(0, until_step=until_step)
        self._model, self.until_step = bare_module(model), until_step
        patterns = [parts] if isinstance(parts, str) else list(parts)
        if not patterns:
            raise ValueError("parts names nothing to freeze")
        trainable = {name: parameter for name, parameter in self._model.named_parameters() if parameter.requires_grad}
        for pattern in patterns:
            if not any(_belongs(name, [pattern]) for name in trainable):
                children = ", ".join(name for name, _ in self._model.named_children())
                raise ValueError(f"'{pattern}' names no trainable part of the model. Its parts are: {children}")
        self._parameters = [parameter for name, parameter in trainable.items() if _belongs(name, patterns)]
        if len(self._parameters) == len(trainable):
            raise ValueError(f"{patterns} would freeze the whole model; leave a part out")
        self._norms = [
            module
            for name, module in self._model.named_modules()
            if _belongs(name, patterns) and getattr(module, "track_running_stats", False)
        ]
        self._hooks: list[RemovableHandle] = []
        self._is_frozen = False

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(Events.STARTED, lambda engine: self._set(engine.state.iteration + 1))
        engine.add_event_handler(Events.ITERATION_STARTED, lambda engine: self._set(engine.state.iteration))

    def _set(self, step: int) -> None:
        self._freeze(self.until_step is None or step <= self.until_step)

    def close(self) -> None:
        """Give the model back as it was."""
        self._freeze(False)

    def _freeze(self, frozen: bool) -> None:
        if frozen == self._is_frozen:
            return
        self._is_frozen = frozen
        for parameter in self._parameters:
            parameter.requires_grad_(not frozen)
        if frozen:
            # A hook, because the next model.train() would undo a plain eval().
            self._hooks = [norm.register_forward_pre_hook(_use_stored_statistics) for norm in self._norms]
        else:
            for hook, norm in zip(self._hooks, self._norms, strict=True):
                hook.remove()
                norm.train(self._model.training)


def _belongs(name: str, patterns: Sequence[str]) -> bool:
    return any(fnmatchcase(name, pattern) or fnmatchcase(name, f"{pattern}.*") for pattern in patterns)


def _use_stored_statistics(norm: nn.Module, inputs: Any) -> None:
    norm.training = False
