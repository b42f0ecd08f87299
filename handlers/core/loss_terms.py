"""Let handlers add terms to the loss."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from ignite.engine import Engine, Events
from torch import Tensor

from .run_state import run_state


@dataclass(frozen=True)
class ForwardPass:
    """What a loss term may look at.

    Attributes:
        inputs: The batch as the model got it, after any mixing.
        targets: What the loss got.
        outputs: What the model gave, with its gradient.
        sample_ids: Each sample's position in the training set, on the host. None if the batches do not tell.
    """

    inputs: Any
    targets: Any
    outputs: Any
    sample_ids: Tensor | None = None


def add_loss_term(engine: Engine, name: str, term: Callable[[ForwardPass], Tensor]) -> None:
    """Add ``term(forward pass)``, a scalar, to the loss of every step, and log it under ``name``.

    Our trainer collects the terms. A step of your own calls ``with_loss_terms``.

    Example:
        >>> import torch
        >>> def step(engine, batch):
        ...     losses = with_loss_terms(engine, torch.tensor(1.0), ForwardPass(batch, None, 2 * batch))
        ...     return {name: float(value) for name, value in losses.items()}
        >>> trainer = Engine(step)
        >>> add_loss_term(trainer, "size", lambda forward: forward.outputs.square().sum())
        >>> trainer.run([torch.ones(1)]).output
        {'loss': 5.0, 'size': 4.0}
    """
    terms = run_state(engine).loss_terms
    if name in (*terms, "loss", "y", "y_pred"):
        raise ValueError(f"the step's output already has an entry '{name}'; give the loss term another name")
    if not terms:
        engine.add_event_handler(Events.ITERATION_COMPLETED, _require_collected)
    terms[name] = term


def with_loss_terms(engine: Engine, loss: Tensor | Mapping[str, Any], forward: ForwardPass) -> dict[str, Any]:
    """``loss`` with the added terms in it, and each term under its own name."""
    run = run_state(engine)
    run.collects_loss_terms = True
    losses = dict(loss) if isinstance(loss, Mapping) else {"loss": loss}
    for name, term in run.loss_terms.items():
        losses[name] = term(forward)
        losses["loss"] = losses["loss"] + losses[name]
    return losses


def _require_collected(engine: Engine) -> None:
    if not run_state(engine).collects_loss_terms:
        raise TypeError("a handler adds a loss term, but the step never calls with_loss_terms, so it has no effect")
