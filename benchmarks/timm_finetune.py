"""A usual timm fine-tune, which prints its accuracy: python -m benchmarks.timm_finetune TRAIN TEST [SECONDS]

Given the seconds, it trains until they are over, and not for 10 epochs.
"""

import itertools
import math
import sys
import time

import timm
import torch
from torch.nn import functional as F
from torch.utils.data import DataLoader
from torchvision.datasets import ImageFolder

EPOCHS = 10


def main(train_folder: str, test_folder: str, seconds: str = "") -> None:
    started = time.monotonic()
    torch.manual_seed(0)
    train, test = ImageFolder(train_folder), ImageFolder(test_folder)
    model = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=len(train.classes))
    model.to(memory_format=torch.channels_last)
    settings = timm.data.resolve_model_data_config(model)
    train.transform = timm.data.create_transform(**settings, is_training=True)
    test.transform = timm.data.create_transform(**settings)
    batches = DataLoader(train, 32, shuffle=True)
    optimizer = torch.optim.AdamW(model.parameters(), 1e-3, weight_decay=0.05)
    for step, (images, classes) in enumerate(itertools.chain.from_iterable(itertools.repeat(batches))):
        done = (time.monotonic() - started) / float(seconds) if seconds else step / (EPOCHS * len(batches))
        if done >= 1:
            break
        optimizer.param_groups[0]["lr"] = 1e-3 * (1 + math.cos(math.pi * done)) / 2
        optimizer.zero_grad()
        F.cross_entropy(model(images.contiguous(memory_format=torch.channels_last)), classes).backward()
        optimizer.step()
    model.eval()
    with torch.no_grad():
        right = sum((model(images).argmax(1) == classes).sum().item() for images, classes in DataLoader(test, 32))
    print(right / len(test))


if __name__ == "__main__":
    main(*sys.argv[1:])
