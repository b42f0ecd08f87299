"""Hold parts of a model still."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ignite.engine import Engine, Events
from torch import nn
from torch.utils.hooks import RemovableHandle

from .core.collective import bare_module
from .core.handler import Handler
from .core.limits import require_range
from .core.model_parts import belongs, patterns_for


class Freeze(Handler):
    """Freezes parts of a model, batch-norm statistics included, for a while or for good.

    A part is a module or parameter name, such as ``encoder``, or a pattern such as ``layer[12]``. ``head`` is the part
    that gives the outputs, whatever the model calls it. Under DDP, wrap the model with ``find_unused_parameters=True``.

    Args:
        parts: What to freeze.
        until_step: Unfreeze once this many steps are done.
        all_but: Instead of ``parts``: what to go on training.
        until_epoch: Instead of ``until_step``: unfreeze once this many epochs are done.

    Example:
        >>> model = nn.Sequential(nn.Linear(1, 1), nn.Linear(1, 1))
        >>> trainer = Engine(lambda engine, batch: print(model[0].weight.requires_grad))
        >>> Freeze(model, parts=["0"], until_step=1).attach(trainer)
        >>> _ = trainer.run(range(2))
        False
        True
    """

    stage = "prepare"

    def __init__(
        self,
        model: nn.Module,
        parts: str | Sequence[str] = (),
        until_step: int | None = None,
        *,
        all_but: str | Sequence[str] = (),
        until_epoch: int | None = None,
    ) -> None:
        require_range(0, until_step=until_step, until_epoch=until_epoch)
        if until_step is not None and until_epoch is not None:
            raise ValueError("give either until_step or until_epoch")
        if bool(parts) == bool(all_but):
            raise ValueError("give either parts or all_but" if parts else "parts names nothing to freeze")
        self._model, self.until_step, self.until_epoch = bare_module(model), until_step, until_epoch
        patterns = patterns_for(self._model, parts or all_but)

        def is_held(name: str) -> bool:
            return belongs(name, patterns) == bool(parts)

        trainable = {name: parameter for name, parameter in self._model.named_parameters() if parameter.requires_grad}
        self.parameter_names = [name for name in trainable if is_held(name)]
        self._parameters = [trainable[name] for name in self.parameter_names]
        if len(self._parameters) == len(trainable):
            raise ValueError(f"{patterns} would freeze the whole model; leave a part out")
        self._norms = [
            module
            for name, module in self._model.named_modules()
            if is_held(name) and getattr(module, "track_running_stats", False)
        ]
        self._hooks: list[RemovableHandle] = []
        self._is_frozen = False

    def attach(self, engine: Engine) -> None:
        super().attach(engine)
        engine.add_event_handler(Events.STARTED, lambda engine: self._set(engine, ahead=1))
        engine.add_event_handler(Events.ITERATION_STARTED, lambda engine: self._set(engine, ahead=0))

    def _set(self, engine: Engine, ahead: int) -> None:
        if self.until_epoch is not None:
            self._freeze(engine.state.epoch + ahead <= self.until_epoch)
        else:
            self._freeze(self.until_step is None or engine.state.iteration + ahead <= self.until_step)

    def frozen_steps(self, steps_per_epoch: int) -> int | None:
        """How many of a run's first steps are frozen. None stands for all."""
        return self.until_step if self.until_epoch is None else self.until_epoch * steps_per_epoch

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


def _use_stored_statistics(norm: nn.Module, inputs: Any) -> None:
    norm.training = False
