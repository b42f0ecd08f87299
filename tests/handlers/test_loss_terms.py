import copy

import pytest
import torch
from ignite.engine import Engine
from torch import nn

from ignite_cls import handlers
from tests.support.tiny_trainer import batch_of, our_trainer, small_model


def test_a_term_trains_as_if_it_were_in_the_loss():
    def penalty(inputs, outputs):
        return 0.3 * (outputs - inputs[:, :2]).square().mean()

    model = small_model()
    plain = copy.deepcopy(model)
    trainer = our_trainer(model, torch.optim.SGD(model.parameters(), lr=0.1))
    handlers.add_loss_term(trainer, "penalty", lambda forward: penalty(forward.inputs, forward.outputs))
    output = trainer.run([batch_of(0)]).output

    inputs, targets = batch_of(0)
    outputs = plain(inputs)
    loss = nn.functional.cross_entropy(outputs, targets) + penalty(inputs, outputs)
    loss.backward()
    torch.optim.SGD(plain.parameters(), lr=0.1).step()
    torch.testing.assert_close(model.state_dict(), plain.state_dict())
    assert (output["loss"], output["penalty"]) == (loss, penalty(inputs, outputs))


def test_a_term_that_the_step_never_collects_is_an_error():
    engine = Engine(lambda engine, batch: 0.0)
    handlers.add_loss_term(engine, "mine", lambda forward: forward.outputs.sum())
    with pytest.raises(ValueError, match="already has an entry 'mine'"):
        handlers.add_loss_term(engine, "mine", lambda forward: forward.outputs.sum())
    with pytest.raises(TypeError, match="never calls with_loss_terms"):
        engine.run([0])
