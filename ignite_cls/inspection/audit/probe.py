"""Judge each sample by what all the others teach, from frozen features."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import torch
from torch import Tensor
from torch.nn import functional as F

_ROWS_AT_ONCE, _ROWS_TUNED_ON, _REFERENCES = 2048, 4000, 5000
_NEIGHBOURS = 8


def held_out_probabilities(
    features: Tensor, targets: Callable[[Tensor], Tensor], are_exclusive: bool
) -> Iterator[Tensor]:
    """[rows, labels] for block after block, each row from a linear model that has not seen that sample.

    ``targets`` gives the rows of 0s and 1s at some positions. The model is a ridge regression, whose leave-one-out
    predictions have a closed form: one fold for each sample, in time linear in their number.
    """
    count, blocks = len(features), torch.arange(len(features)).split(_ROWS_AT_ONCE)
    centre = sum(_unit(features[rows]).sum(dim=0) for rows in blocks) / count
    shares = sum(targets(rows).double().sum(dim=0) for rows in blocks) / count
    gram, moments = torch.zeros(()).double(), torch.zeros(()).double()
    for rows in blocks:
        inputs = _unit(features[rows]) - centre
        gram, moments = gram + inputs.T @ inputs, moments + inputs.T @ (targets(rows) - shares)
    strengths, axes = torch.linalg.eigh(gram)
    moments = axes.T @ moments

    def left_out(rotated: Tensor, truth: Tensor, ridge: float) -> Tensor:
        shrunk = rotated / (strengths.clamp(min=0) + ridge)
        leverage = ((shrunk * rotated).sum(dim=1, keepdim=True) + 1 / count).clamp(max=1 - 1e-6)
        return (shrunk @ moments + shares - leverage * truth) / (1 - leverage)

    def problem_of(rows: Tensor) -> tuple[Tensor, Tensor]:
        return (_unit(features[rows]) - centre) @ axes, targets(rows).double()

    rotated, truth = problem_of(_some_of(count, _ROWS_TUNED_ON))
    ridges = [max(float(strengths.mean()), 1e-9) * 10 ** (power / 2) for power in range(-6, 5)]
    ridge = min(ridges, key=lambda ridge: float(F.mse_loss(left_out(rotated, truth, ridge), truth)))
    scale, shift = _link(left_out(rotated, truth, ridge), truth, are_exclusive)
    for rows in blocks:
        logits = left_out(*problem_of(rows), ridge) * scale + shift
        yield logits.softmax(dim=1) if are_exclusive else logits.sigmoid()


def _link(outputs: Tensor, truth: Tensor, are_exclusive: bool) -> tuple[Tensor, Tensor]:
    """The scale and the shifts that turn a regression's outputs into logits."""
    scale = torch.ones((), dtype=outputs.dtype, requires_grad=True)
    shift = torch.zeros(outputs.shape[1], dtype=outputs.dtype, requires_grad=True)
    criterion = F.cross_entropy if are_exclusive else F.binary_cross_entropy_with_logits
    optimizer = torch.optim.LBFGS([scale, shift], max_iter=40, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        optimizer.zero_grad()
        prior = (0.01 * scale.square() + 0.1 * shift.square().mean()) / len(truth)  # for data without any error
        # Where the features tell nothing, leaving a sample out counts against its own label, and must not be used.
        value = criterion(outputs * scale.abs() + shift, truth) + prior
        value.backward()
        return value

    optimizer.step(loss)
    return scale.detach().abs(), shift.detach()


def isolation(features: Tensor) -> Tensor:
    """Each sample's mean cosine distance to its nearest neighbours among a few thousand."""
    chosen = _some_of(len(features), _REFERENCES)
    references, distances = _unit(features[chosen]).float(), []
    neighbours = max(1, min(_NEIGHBOURS, len(chosen) // 10))
    for rows in torch.arange(len(features)).split(_ROWS_AT_ONCE):
        similarities = (_unit(features[rows]).float() @ references.T).masked_fill_(rows[:, None] == chosen, -1)
        distances.append(1 - similarities.topk(neighbours, dim=1).values.mean(dim=1))
    return torch.cat(distances)


def _unit(features: Tensor) -> Tensor:
    return F.normalize(features.double().nan_to_num(), dim=1)


def _some_of(count: int, most: int) -> Tensor:
    return torch.randperm(count, generator=torch.Generator().manual_seed(0))[:most]
