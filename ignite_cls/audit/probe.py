"""Judge each sample by what all the others teach, from frozen features."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import torch
from torch import Tensor
from torch.nn import functional as F

_ROWS_AT_ONCE, _ROWS_TUNED_ON, _REFERENCES = 2048, 4000, 5000
_NEIGHBOURS = 8
_RIDGE = 3.0


def held_out_predictions(
    features: Tensor, targets: Callable[[Tensor], Tensor], are_exclusive: bool
) -> Iterator[tuple[Tensor, Tensor]]:
    """For block after block: outputs and probabilities, [rows, labels], from a model that has not seen that row.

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
    # Less would predict better, but would let each wrong label pull the model its way.
    ridge = _RIDGE * max(float(gram.trace()) / count, 1e-9)
    inverse = torch.linalg.inv(gram + ridge * torch.eye(len(gram)))
    weights = inverse @ moments

    def left_out(rows: Tensor) -> Tensor:
        inputs = _unit(features[rows]) - centre
        leverage = (((inputs @ inverse) * inputs).sum(dim=1, keepdim=True) + 1 / count).clamp(max=1 - 1e-6)
        return (inputs @ weights + shares - leverage * targets(rows)) / (1 - leverage)

    some = _some_of(count, _ROWS_TUNED_ON)
    scale, shift = _link(left_out(some), targets(some).double(), are_exclusive)
    for outputs in map(left_out, blocks):
        logits = outputs * scale + shift
        yield outputs, logits.softmax(dim=1) if are_exclusive else logits.sigmoid()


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
