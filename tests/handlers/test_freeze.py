import copy

import pytest
import torch
from ignite.engine import Events

from ignite_cls import handlers
from tests.support.tiny_trainer import batch_of, our_trainer, small_model


def test_frozen_parts_keep_weights_and_statistics_until_their_step():
    model = small_model()
    trainer, seen = our_trainer(model, torch.optim.AdamW(model.parameters())), []
    handlers.Freeze(model, ["0", "1"], until_step=2).attach(trainer)
    start = copy.deepcopy(model.state_dict())
    keys = ("0.weight", "1.running_mean", "2.weight")
    trainer.add_event_handler(
        Events.ITERATION_COMPLETED,
        lambda engine: seen.append([torch.equal(start[k], model.state_dict()[k]) for k in keys]),
    )
    trainer.run([batch_of(0)] * 3)
    assert seen == [[True, True, False]] * 2 + [[False] * 3]
    with pytest.raises(ValueError, match="names no trainable part"):
        handlers.Freeze(model, ["encoder"])
