import torch
from ignite.engine import Events

from tests.support.tiny_trainer import batch_of, our_trainer, small_model


def test_a_stop_waits_for_the_update():
    model = small_model()
    trainer = our_trainer(model, torch.optim.SGD(model.parameters()), accumulation_steps=4)
    trainer.add_event_handler(Events.ITERATION_COMPLETED(once=5), lambda engine: engine.terminate())
    assert trainer.run([batch_of(0)] * 20).iteration == 8
