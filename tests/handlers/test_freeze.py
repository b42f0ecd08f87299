import copy

import pytest
import torch
import torchvision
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


@pytest.mark.parametrize("name", ["resnet18", "mobilenet_v3_small", "vit_b_32"])
def test_all_but_the_head_whatever_it_is_called(name):
    with torch.device("meta"):
        model = torchvision.models.get_model(name, num_classes=7)
    frozen = handlers.Freeze(model, all_but="head").parameter_names
    free = [key for key, _ in model.named_parameters() if key not in frozen]
    assert len({key.partition(".")[0] for key in free}) == 1 and model.get_parameter(free[-1]).shape == (7,)


def test_unfreezing_by_epoch():
    model = small_model()
    trainer, seen = our_trainer(model, torch.optim.AdamW(model.parameters())), []
    handlers.Freeze(model, all_but="head", until_epoch=2).attach(trainer)
    trainer.add_event_handler(Events.ITERATION_COMPLETED, lambda engine: seen.append(model[0].weight.requires_grad))
    trainer.run([batch_of(0)] * 2, max_epochs=3)
    assert seen == [False] * 4 + [True] * 2
