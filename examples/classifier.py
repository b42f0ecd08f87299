"""A classifier with gradient accumulation: python classifier.py [PROCESSES]

Kill it whenever you like, run it again, and it ends with the same weights.
"""

import sys

import ignite.distributed as idist
import torch
from ignite.engine import create_supervised_evaluator, create_supervised_trainer
from sklearn.datasets import load_digits
from torch import nn
from torch.utils.data import DataLoader, Dataset

from ignite_cls import handlers
from ignite_cls.handlers.schedules import CosineAnnealingLR

EPOCHS = 6


class Digits(Dataset):
    def __init__(self, rows, noise=0.0):
        pixels, classes = load_digits(return_X_y=True)
        self.images, self.classes, self.noise = torch.tensor(pixels[rows] / 16).float(), classes[rows], noise

    def __len__(self):
        return len(self.classes)

    def __getitem__(self, index):
        return self.images[index] + self.noise * torch.randn(64), self.classes[index]


def main(local_rank):
    torch.manual_seed(0)
    device = idist.device()
    network = nn.Sequential(nn.Linear(64, 128), nn.ReLU(), nn.Dropout(0.1), nn.Linear(128, 10)).to(device)
    # With that option, DDP adds the ranks' gradients in the same order after a resume.
    model = idist.auto_model(network, find_unused_parameters=True) if idist.get_world_size() > 1 else network
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.02)
    trainer = create_supervised_trainer(model, optimizer, nn.CrossEntropyLoss(), device, gradient_accumulation_steps=4)
    evaluator = create_supervised_evaluator(network, {"acc": handlers.TopKAccuracy(k=1)}, device)

    loader = handlers.ResumableLoader(Digits(slice(1400), noise=0.1), batch_size=16, shuffle=True, seed=3)
    validation = DataLoader(Digits(slice(1400 + idist.get_rank(), None, idist.get_world_size())), batch_size=128)
    saved = {
        "loader": loader,
        "schedule": handlers.LRSchedule(optimizer, CosineAnnealingLR(warmup_epoch=0.5)),
        "guard": handlers.NonFiniteGuard(optimizer, network),
        "ema": handlers.ModelEMA(model, decay=0.9, loss_gate=True, optimizer=optimizer),
        "evaluation": handlers.Evaluation(model, evaluator, loader=validation),
        "progress": handlers.Progress(model),
    }
    saver = handlers.ModelCheckpoint("output/classifier", model, optimizer, to_save=saved, every_steps=25, keep_last=1)
    handlers.attach_all(trainer, saver, handlers.StopOnSignal(), *saved.values())

    if saver.resume(trainer, max_epochs=EPOCHS):
        trainer.run(loader, max_epochs=EPOCHS)


if __name__ == "__main__":
    processes = int(sys.argv[1]) if sys.argv[1:] else None
    with idist.Parallel("gloo" if processes else None, nproc_per_node=processes) as parallel:
        parallel.run(main)
