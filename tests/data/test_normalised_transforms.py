import numpy as np
import pytest
import torch
from torchvision.transforms import v2

from ignite_cls.data.transforms.catalogue import Foreign
from ignite_cls.data.transforms.normalised import transformed


@pytest.mark.parametrize(
    "operations",
    [
        [v2.RandomErasing()],
        [v2.GaussianNoise(clip=False), v2.RandomErasing(1, value=(1, 2, 3))],
        [v2.RandomErasing(), v2.GaussianNoise(0.1, 0.2)],
    ],
)
def test_a_batch_gets_what_torchvision_gives_each_image(operations):
    images, seeds = torch.rand(20, 12, 9, 3).permute(0, 3, 1, 2), np.arange(100, 140, 2)
    expected = []
    for image, seed in zip(images, seeds, strict=True):
        torch.manual_seed(seed // 2)
        expected.append(v2.Compose(operations)(image))
    torch.testing.assert_close(transformed(images.clone(), [*map(Foreign, operations)], seeds), torch.stack(expected))
