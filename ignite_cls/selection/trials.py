"""Candidates, scored by cross-validation on features that are computed once."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..autoconfig.stacks import Design, Stack, Tuning
from ..evaluation.cross_fitting import folds_of
from ..evaluation.features import Extracted
from ..handlers.core.collective import gather, rank, world_size
from ..models.feature_stack import MOST_MEMBERS
from ..models.members import Member, Pooling
from ..optim.blending import Blend
from ..optim.ridge import Labels, Ridge, calibrated, products_of

_GAIN_A_PART = 0.01
"""The share by which each further member, or a tuned model, must lower the loss."""
_LEAST_TO_NEST = 3
"""Folds: one to score, one to leave out, and one to learn from."""
_WAYS_OF_READING: tuple[tuple[tuple[int, ...], tuple[Pooling, ...], bool, bool], ...] = (
    ((), (), False, True),
    ((4,), ("mean",), False, True),
    ((3, 4), ("mean", "max"), False, True),
    ((2, 3, 4), ("mean", "std"), False, True),
    ((2, 3, 4), ("mean", "max", "std"), True, True),
    ((3,), ("max",), True, False),
    ((2, 3), ("max", "std"), False, False),
    ((1, 2, 3), ("mean", "max", "std"), False, False),
)
"""A member's stages, poolings, grid and final."""


def whole(member: Member) -> Member:
    """The member with all its blocks, whose one pass over the pictures serves every way of reading it."""
    return Member(member.start, member.size, mirror=member.mirror)


@dataclass(frozen=True)
class Trial:
    design: Design
    logits: Tensor
    """Out of fold."""
    loss: float
    score: float
    help_from_fold: Sequence[float] = ()
    """For each fifth of the groups: by how much its labels lower the loss on the others."""

    @classmethod
    def scored(cls, design: Design, logits: Tensor, labels: Labels, help_from_fold: Sequence[float] = ()) -> Trial:
        return cls(design, logits, float(labels.losses(logits).sum()), labels.score(logits), help_from_fold)

    def loss_without(self, fold: int, labels: Labels) -> float:
        """On the other fifths, had that one not been there."""
        loss = _mean_loss(labels, self.logits, folds_of(labels.groups) != fold)
        return loss + (self.help_from_fold[fold] if self.help_from_fold else 0)

    def handicapped(self, loss: float) -> float:
        return loss * (1 + _GAIN_A_PART * (len(self.design.members) + bool(self.design.tuning) - 1))

    @property
    def rank(self) -> float:
        """The lowest leads."""
        return self.handicapped(self.loss)

    def described(self) -> dict[str, Any]:
        return vars(self) | {"design": self.design.described()}

    @classmethod
    def of(cls, described: Mapping[str, Any]) -> Trial:
        return cls(**{**described, "design": Design.of(described["design"])})


@dataclass(frozen=True)
class Pass:
    """One model's pass over the pictures that the search uses. That of tuned copies has their logits, out of fold."""

    features: Extracted
    seconds: float
    """For one picture."""
    latency: float


class Trials:
    """Call ``run`` on all ranks, which share the candidates."""

    def __init__(self, labels: Labels) -> None:
        self.labels, self.done = labels, list[Trial]()
        self.passes, self.tunings = dict[Member, Pass](), dict[Tuning, Pass]()
        self._products: dict[tuple[Member, str], Tensor] = {}

    def features(self, member: Member) -> Extracted:
        found = self.passes[whole(member)].features
        by_name = dict(zip(whole(member).blocks, found.blocks, strict=True))
        return replace(found, blocks=[by_name[name] for name in member.blocks])

    def passes_of(self, design: Design) -> list[Pass]:
        """Those that its model makes for each picture."""
        tuned = [self.tunings[design.tuning]] if design.tuning else []
        return [*(self.passes[whole(member)] for member in design.members), *tuned]

    def latency(self, design: Design) -> float:
        """At most, since a member that reads only early stages may stop there."""
        return sum(each.latency for each in self.passes_of(design))

    def width(self, stack: Stack) -> int:
        return sum(block.shape[1] for member in stack for block in self.features(member).blocks)

    def run(self, candidates: Iterable[Stack]) -> list[Trial]:
        """Those that are new."""
        known = {frozenset(trial.design.members) for trial in self.done}
        stacks = list({frozenset(stack): stack for stack in candidates if frozenset(stack) not in known}.values())
        shares = gather([self._tried(stack) for stack in stacks[rank() :: world_size()]])
        self._products.clear()
        trials = [shares[index % world_size()][index // world_size()] for index in range(len(stacks))]
        self.done += trials
        return trials

    def _tried(self, stack: Stack) -> Trial:
        labels, ridge = self.labels, Ridge.of_products(self.labels, self._products_of(stack))
        solution, folds = ridge.solve(), folds_of(labels.groups)
        subsets = [folds != fold for fold in np.unique(folds)] if folds.max() >= _LEAST_TO_NEST - 1 else []
        help_from_fold = [
            calibrated(labels.keeping(rows), solution.penalty, outputs).loss - _mean_loss(labels, solution.logits, rows)
            for rows, outputs in zip(subsets, ridge.nested(solution.penalty, subsets), strict=True)
        ]
        return Trial.scored(Design(stack), solution.logits, labels, help_from_fold)

    def _products_of(self, stack: Stack) -> Tensor:
        total = torch.zeros(len(self.labels.groups), len(self.labels.groups))
        for member in stack:
            for name, block in zip(member.blocks, self.features(member).blocks, strict=True):
                if (key := (whole(member), name)) not in self._products:
                    self._products[key] = products_of(block)
                total.add_(self._products[key], alpha=1 / len(member.blocks) / len(stack))
        return total

    def blend(self, trial: Trial, tuning: Tuning) -> list[Trial]:
        """That frozen model with those tuned copies beside it, if that is new."""
        design, (tuned,) = replace(trial.design, tuning=tuning), self.tunings[tuning].features.blocks
        if any(each.design == design for each in self.done):
            return []
        logits = Blend.of(self.labels, trial.logits, tuned).logits(trial.logits, tuned)
        self.done.append(Trial.scored(design, logits, self.labels, trial.help_from_fold))
        return self.done[-1:]

    def frozen(self) -> list[Trial]:
        """Those without a tuned model or a teacher, the best first."""
        plain = (trial for trial in self.done if trial.design == Design(trial.design.members))
        return sorted(plain, key=lambda trial: trial.rank)

    def best_alone(self) -> list[Member]:
        """The best way of reading each pass, the best first."""
        best: dict[Member, Member] = {}
        for member, *others in (trial.design.members for trial in self.frozen()):
            if not others:
                best.setdefault(whole(member), member)
        return list(best.values())

    def gain_from_inner_layers(self) -> float:
        """The ratio of losses. It is large where the pictures are unlike those that the starts have learnt from."""
        alone = [(trial.design.members[0], trial.loss) for trial in self.frozen() if len(trial.design.members) == 1]
        return min(loss for member, loss in alone if member.blocks == ["final"]) / alone[0][1]

    def combinations(self, new: Member, leader: Stack) -> Iterator[Stack]:
        """Of a pass that has just been tried alone: beside the leader, in place of its members, and with the best."""
        ranked = self.best_alone()
        best = next(member for member in ranked if whole(member) == new)
        others = tuple(member for member in leader if whole(member) != new)
        stacks = [(*others, best), *((*others[:at], *others[at + 1 :], best) for at in range(len(others)))]
        stacks += [tuple(ranked[:count]) for count in (2, 3)]
        return (stack for stack in stacks if len(stack) <= MOST_MEMBERS)

    def learning_curve(self, stack: Stack) -> list[tuple[int, float]]:
        """Counts of samples, and the mean score with so many. It draws whole groups."""
        products, points = self._products_of(stack), []
        groups, generator = np.unique(self.labels.groups), np.random.default_rng(0)
        for parts in (8, 4, 2, 1):
            drawn = np.array_split(generator.permutation(groups), parts)
            subsets = [np.flatnonzero(np.isin(self.labels.groups, each)) for each in drawn if len(each) > 1]
            scores = []
            for rows in subsets:
                labels = self.labels.keeping(rows)
                scores.append(labels.score(Ridge.of_products(labels, products[rows][:, rows]).solve().logits))
            if scores:
                points.append((round(np.mean([len(rows) for rows in subsets])), float(np.mean(scores))))
        return points


def ways_of_reading(member: Member) -> Iterator[Stack]:
    for stages, poolings, grid, final in _WAYS_OF_READING:
        yield (replace(member, stages=stages, poolings=poolings, grid=grid, final=final),)


def _mean_loss(labels: Labels, logits: Tensor, is_counted: np.ndarray) -> float:
    return float(labels.losses(logits)[is_counted].sum() / labels.weights[is_counted].sum())


def logits_of_the_choice(trials: Sequence[Trial], labels: Labels) -> Tensor:
    """For each fifth of the groups, those of the trial that the other four would choose.

    The winner's own logits flatter it, since it won by them. Nor is it enough to choose by the other four's logits: a
    lucky pair of samples is then counted on the one side for choosing, and on the other for scoring.
    """
    logits, folds = torch.empty_like(trials[0].logits), folds_of(labels.groups)
    for fold in np.unique(folds).tolist():
        chosen = min(trials, key=lambda trial: trial.handicapped(trial.loss_without(fold, labels)))
        logits[folds == fold] = chosen.logits[folds == fold]
    return logits
