import re
from pathlib import Path

import pytest


@pytest.mark.parametrize(
    "overrides, message",
    [
        (["Train.loader.batch_sise=2"], "-o Train.loader.batch_sise=2: .*Did you mean 'batch_size_per_card'"),
        (["Optimizer.wieght_decay=1"], "Did you mean 'weight_decay'"),
        (["Optimizer.lr=fast"], "Optimizer.lr: expected a number"),
        (["Optimizer.name=Adamw"], "Did you mean 'AdamW'"),
        (["Handlers.ema.decai=0.9"], "Did you mean 'decay'"),
        (["Handlers.ema.decay=2"], "Handlers.ema: decay must be between"),
        (["Handlers.emma.decay=0.9"], "Did you mean 'ema'"),
        (["Handlers.mine.name=nowhere.Thing"], "cannot be imported"),
        (["Metric.main_indicator=aurok"], "Did you mean 'auroc'"),
        (["Metric.positive_class=z"], "there is no class 'z'"),
        (["LRScheduler={name: OneCycleLR, warmup_epoch: -9}"], "warmup_epoch must be at least"),
        (["Global.eval_batch_step=[1,2,3]"], "is not a trigger"),
        (["Architecture.name=torchvision:resnet19"], "Did you mean 'resnet18'"),
        (["Train.dataset.transforms=[RandomHorizontalFlop]"], "Did you mean 'RandomHorizontalFlip'"),
        (["Train.dataset.data_dir=nowhere"], "data_dir nowhere does not exist"),
        (["Global.pretrained_model=gone.pth"], "gone.pth does not exist"),
        (["Train.loader={batch_size_per_card: 99, drop_last: true}"], "48 usable samples .* Set drop_last: false"),
        (["Global.epoch_num"], "KEY=VALUE"),
    ],
)
def test_a_mistake_exits_with_2_and_leaves_nothing(cli, classifier, overrides, message):
    assert re.search(message, cli("train", "-c", classifier, "--o", *overrides, status=2).err)
    assert not Path("run").exists()
