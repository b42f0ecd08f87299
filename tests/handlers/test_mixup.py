import pytest
import torch
from ignite.engine import Engine

from ignite_cls import handlers


@pytest.mark.parametrize("options", [{"alpha": 1.0}, {"alpha": 0, "cutmix_alpha": 1.0}])
def test_mixed_targets_match_the_mixed_pixels(options):
    engine = Engine(lambda engine, batch: torch.testing.assert_close(batch[0].mean(dim=(2, 3)), batch[1]) or batch[1])
    handlers.Mixup(3, **options).attach(engine)
    torch.manual_seed(0)
    assert engine.run([(torch.eye(3)[..., None, None].expand(3, 3, 8, 8), torch.arange(3))] * 10).output.max() < 1
