"""A regression with a separate evaluator, a torch scheduler and early stopping. It resumes exactly."""

import torch
from ignite.engine import Events, create_supervised_evaluator, create_supervised_trainer
from ignite.metrics import MeanSquaredError, RunningAverage
from sklearn.datasets import load_diabetes
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from ignite_cls import handlers

EPOCHS, FOLDER = 40, "output/regression"

inputs, targets = (torch.tensor((each - each.mean(0)) / each.std(0)).float() for each in load_diabetes(return_X_y=True))
loader = handlers.ResumableLoader(TensorDataset(inputs[:350], targets[:350, None]), batch_size=16, shuffle=True)
validation = DataLoader(TensorDataset(inputs[350:], targets[350:, None]), batch_size=64)

torch.manual_seed(0)
model = nn.Sequential(nn.Linear(10, 32), nn.ReLU(), nn.Dropout(0.2), nn.Linear(32, 1))
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
trainer = create_supervised_trainer(model, optimizer, nn.MSELoss())
evaluator = create_supervised_evaluator(model, {"mse": MeanSquaredError()})
RunningAverage(output_transform=lambda loss: loss).attach(trainer, "running_loss")


@trainer.on(Events.EPOCH_COMPLETED)
def validate():
    evaluator.run(validation)


saved = {
    "schedule": handlers.LRSchedule(optimizer, torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.9), "epoch"),
    "stopping": handlers.EarlyStopping(patience=5, metric="mse"),
    "log": handlers.MetricsFile(FOLDER),
}
saver = handlers.ModelCheckpoint(FOLDER, model, optimizer, to_save=saved, metric="mse", every_steps=25, keep_last=1)
handlers.attach_all(trainer, loader, saver, handlers.Progress(), *saved.values())

if saver.resume(trainer, max_epochs=EPOCHS):
    trainer.run(loader, max_epochs=EPOCHS)
