import copy

import pytest
import torch
from torch import nn

from ignite_cls import handlers
from tests.support.tiny_trainer import batch_of, our_trainer


@pytest.mark.parametrize("amp", [None, torch.float16])
def test_accumulation_and_clipping_match_plain_torch(amp):
    torch.manual_seed(0)
    model = nn.Linear(3, 2)
    plain = copy.deepcopy(model)
    optimizer, plain_optimizer = (torch.optim.SGD(m.parameters(), lr=1) for m in (model, plain))
    scaler = torch.amp.GradScaler("cpu", init_scale=256) if amp else None
    trainer = our_trainer(
        model,
        optimizer,
        lambda out, y: {"loss": nn.functional.cross_entropy(out.float(), y)},
        accumulation_steps=2,
        amp_dtype=amp,
        scaler=scaler,
    )
    handlers.GradientClip(optimizer, 0.3).attach(trainer)
    trainer.run([batch_of(step) for step in range(5)])
    for steps in ((0, 1), (2, 3), (4,)):
        inputs, targets = map(torch.cat, zip(*map(batch_of, steps), strict=True))
        plain_optimizer.zero_grad()
        nn.functional.cross_entropy(plain(inputs), targets).backward()
        nn.utils.clip_grad_norm_(plain.parameters(), 0.3)
        plain_optimizer.step()
    torch.testing.assert_close(model.weight, plain.weight, atol=2e-3 if amp else 1e-6, rtol=0)
