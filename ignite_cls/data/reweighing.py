"""Change how often an epoch takes each sample: by class, or by a user's weights.

A run keeps the rules that it began with, or its resume would not be exact. So they have a version.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..handlers.loading.order import Quota
from .order import WeightedQuota, apportion, apportion_to_all, subdivide
from .samples import ids_by_value


class OrderRules:
    version = 2
    apportion = staticmethod(apportion_to_all)

    def balanced(self, quotas: Sequence[Quota], classes: np.ndarray) -> list[Quota]:
        """Each source of a mix keeps its share of the epoch, and shares it equally among its classes."""
        result: list[Quota] = []
        for group in dict.fromkeys(quota.group for quota in quotas):
            ids, rates, count = _joined([quota for quota in quotas if quota.group == group])
            weights = rates / np.bincount(classes[ids], rates)[classes[ids]]
            result.append(WeightedQuota(ids, count, weights=weights, strata=classes[ids]))
        return result

    def weighted(self, quotas: Sequence[Quota], weights: np.ndarray) -> list[Quota]:
        """The weights multiply what ratios and a mix's weights have already decided."""
        ids, rates, count = _joined(quotas)
        is_wanted = weights[ids] > 0
        ids, rates = ids[is_wanted], rates[is_wanted]
        return [WeightedQuota(ids, count, weights=rates * weights[ids], strata=np.zeros_like(ids))] if len(ids) else []


def _joined(quotas: Sequence[Quota]) -> tuple[np.ndarray, np.ndarray, int]:
    """All their samples, how often an epoch takes each, and how many it takes in all."""
    rates = [np.full(len(quota.ids), quota.count / len(quota.ids)) for quota in quotas]
    return np.concatenate([q.ids for q in quotas]), np.concatenate(rates), sum(q.count for q in quotas)


class FirstOrderRules(OrderRules):
    """For runs that release 0.1.0 began. Shares are rounded once, and balancing overrules a mix's weights."""

    version = 1
    apportion = staticmethod(apportion)

    def balanced(self, quotas: Sequence[Quota], classes: np.ndarray) -> list[Quota]:
        ids, _, total = _joined(quotas)
        members = list(ids_by_value(classes[ids]).values())
        counts = apportion(total, [1] * len(members))
        return [Quota(ids[positions], count) for positions, count in zip(members, counts, strict=True)]

    def weighted(self, quotas: Sequence[Quota], weights: np.ndarray) -> list[Quota]:
        levels, level_of = np.unique(weights, return_inverse=True)
        members = [(levels[k], part) for k, parts in subdivide(quotas, level_of, apportion).items() for part in parts]
        counts = apportion(sum(q.count for _, q in members), [weight * q.count for weight, q in members])
        return [Quota(quota.ids, count) for (_, quota), count in zip(members, counts, strict=True) if count]


ORDER_RULES = {rules.version: rules for rules in (FirstOrderRules(), OrderRules())}
