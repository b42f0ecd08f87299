import math

import pytest
import torch

from ignite_cls import handlers
from tests.support.tiny_trainer import batch_of, our_trainer, small_model


@pytest.mark.parametrize("accumulation", [1, 2])
def test_the_guard_leaves_no_trace_of_a_bad_batch(accumulation):
    def trained(batches):
        model = small_model()
        optimizer = torch.optim.AdamW(model.parameters(), fused=True)
        trainer, ema = our_trainer(model, optimizer, accumulation_steps=accumulation), handlers.ModelEMA(model)
        for handler in (handlers.NonFiniteGuard(optimizer, model), handlers.GradientClip(optimizer, 1), ema):
            handler.attach(trainer)
        trainer.run([batch for batch in batches for _ in range(accumulation)])
        return [t.tolist() for m in (model, ema.module) for t in m.state_dict().values() if t.is_floating_point()]

    bad = (torch.full((6, 3), math.nan), torch.zeros(6).long())
    assert trained([batch_of(0), bad, batch_of(1)]) == trained([batch_of(0), batch_of(1)])


def test_the_guard_raises_when_it_persists():
    model = small_model()
    optimizer = torch.optim.SGD(model.parameters())
    trainer = our_trainer(model, optimizer, lambda out, y: out.sum() + math.inf)
    handlers.NonFiniteGuard(optimizer, patience=3).attach(trainer)
    with pytest.raises(handlers.TrainingError, match="3 updates in a row"):
        trainer.run([batch_of(0)] * 9)
