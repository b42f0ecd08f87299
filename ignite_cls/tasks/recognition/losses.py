"""Recognition losses. Each takes the model's training output and the targets that ``TextCodec`` makes."""

from __future__ import annotations

from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ...config.components import construct, find
from ...config.section import Section
from ...handlers.core.limits import require_range

Targets = Mapping[str, Tensor]
Term = tuple[float, int]
"""A sum and the count to divide it by. Evaluation adds these up, so its loss does not move with the batch size."""


def ctc_targets(targets: Targets) -> Targets:
    return {key: targets.get(f"ctc_{key}", targets[key]) for key in ("label", "length")}


class CTCLoss(nn.Module):
    """The batch mean of each sample's negative log-likelihood, not divided by the label's length."""

    def __init__(self, zero_infinity: bool = False, use_focal_loss: bool = False) -> None:
        super().__init__()
        self.zero_infinity, self.use_focal_loss = zero_infinity, use_focal_loss

    def _each(self, logits: Tensor, targets: Targets, zero_infinity: bool) -> Tensor:
        log_probabilities = logits.log_softmax(2, dtype=torch.promote_types(logits.dtype, torch.float32)).transpose(
            0, 1
        )
        if logits.device.type == "mps":  # which has no CTC kernel
            log_probabilities, targets = log_probabilities.cpu(), {key: value.cpu() for key, value in targets.items()}
        frames = torch.full((len(logits),), logits.shape[1])
        losses = F.ctc_loss(log_probabilities, targets["label"], frames, targets["length"], 0, "none", zero_infinity)
        losses = losses.to(logits.device)
        return losses * (1 - torch.exp(-losses.clamp(max=20))) ** 2 if self.use_focal_loss else losses

    def forward(self, logits: Tensor, targets: Targets) -> Tensor:
        return self._each(logits, targets, self.zero_infinity).mean()

    def terms(self, logits: Tensor, targets: Targets) -> list[Term]:
        losses = self._each(logits, targets, zero_infinity=False).cpu().double()
        counted = losses[(targets["length"] > 0) & ~losses.isinf()]
        return [(float(counted.sum()), len(counted))]


class ARLoss(nn.Module):
    """Cross-entropy over the characters and the end token."""

    ignored_options = ("ignore_index",)

    def __init__(self, label_smoothing: float = 0.1) -> None:
        super().__init__()
        require_range(0, 1, label_smoothing=label_smoothing)
        self.label_smoothing = label_smoothing

    def _sum_and_count(self, logits: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        expected, padding = labels[:, 1 : logits.shape[1] + 1].flatten(), logits.shape[2] + 1
        wide = logits.flatten(0, 1).to(torch.promote_types(logits.dtype, torch.float32))
        total = F.cross_entropy(
            wide, expected, ignore_index=padding, label_smoothing=self.label_smoothing, reduction="sum"
        )
        return total, (expected != padding).sum()

    def forward(self, logits: Tensor, targets: Targets) -> Tensor:
        return torch.div(*self._sum_and_count(logits, targets["label"]))

    def terms(self, logits: Tensor, targets: Targets) -> list[Term]:
        is_encoded = (targets["length"] > 0).to(logits.device)
        total, count = self._sum_and_count(logits[is_encoded], targets["label"][is_encoded])
        return [(float(total), int(count))]


class GTCLoss(nn.Module):
    def __init__(
        self,
        gtc_loss: Section | None = None,
        gtc_weight: float = 1.0,
        ctc_weight: float = 1.0,
        zero_infinity: bool = True,
    ) -> None:
        super().__init__()
        require_range(0, gtc_weight=gtc_weight, ctc_weight=ctc_weight)
        self.ctc, self.ctc_weight, self.gtc_weight = CTCLoss(zero_infinity), ctc_weight, gtc_weight
        self.guide = construct(find(gtc_loss, {"ARLoss": ARLoss}, "loss"), gtc_loss) if gtc_loss else ARLoss()

    def forward(self, logits: Mapping[str, Tensor], targets: Targets) -> dict[str, Tensor]:
        ctc, guide = self.ctc(logits["ctc"], ctc_targets(targets)), self.guide(logits["gtc"], targets)
        return {"loss": self.ctc_weight * ctc + self.gtc_weight * guide, "ctc_loss": ctc, "gtc_loss": guide}

    def terms(self, logits: Mapping[str, Tensor], targets: Targets) -> list[Term]:
        guide = self.guide if isinstance(self.guide, ARLoss) else ARLoss()
        both = self.ctc.terms(logits["ctc"], ctc_targets(targets)) + guide.terms(logits["gtc"], targets)
        return [(w * total, count) for w, (total, count) in zip((self.ctc_weight, self.gtc_weight), both, strict=True)]


LOSSES = {"CTCLoss": CTCLoss, "ARLoss": ARLoss, "GTCLoss": GTCLoss}
