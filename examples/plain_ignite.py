"""A plain Ignite script that uses only our handlers. Stop it with Ctrl-C, run it again, and it goes on."""

import torch
from ignite.engine import Engine
from sklearn.datasets import load_digits
from torch import nn

from ignite_cls import handlers
from ignite_cls.handlers.schedules import CosineAnnealingLR

EPOCHS, FOLDER = 10, "output/plain_ignite"

pixels, classes = load_digits(return_X_y=True)
inputs, targets = torch.tensor(pixels / 16, dtype=torch.float32), torch.tensor(classes)
batches = list(zip(inputs.split(32), targets.split(32), strict=True))
training, validation = batches[:45], batches[45:]

torch.manual_seed(0)
model = nn.Sequential(nn.Linear(64, 128), nn.ReLU(), nn.Linear(128, 10))
optimizer = torch.optim.AdamW(model.parameters(), lr=0.01)


def step(engine, _):
    # Choosing the batch by the step number is what lets a resumed run go on in mid-epoch.
    images, labels = training[(engine.state.iteration - 1) % len(training)]
    optimizer.zero_grad()
    loss = nn.functional.cross_entropy(model(images), labels)
    loss.backward()
    optimizer.step()
    return loss.detach()


@torch.no_grad()
def evaluate(module):
    evaluator = Engine(lambda engine, batch: (module(batch[0]), batch[1]))
    handlers.TopKAccuracy(k=1).attach(evaluator, "acc")
    handlers.AUROC().attach(evaluator, "auroc")
    return evaluator.run(validation).metrics


trainer = Engine(step)
ema = handlers.ModelEMA(model, decay=0.98, loss_gate=True)
guard = handlers.NonFiniteGuard(optimizer, model)
checkpoint = handlers.ModelCheckpoint(FOLDER, model, optimizer, to_save={"ema": ema, "guard": guard})
for handler in (
    handlers.LRSchedule(optimizer, CosineAnnealingLR(warmup_epoch=1)),
    guard,
    handlers.GradientClip(optimizer, max_norm=1.0),
    ema,
    handlers.Evaluation(model, evaluate),
    handlers.StopOnSignal(),
    handlers.Progress(model),
    checkpoint,
):
    handler.attach(trainer)

if checkpoint.resume(trainer, max_epochs=EPOCHS):
    trainer.run(training, max_epochs=EPOCHS)
print(f"The average scores {evaluate(ema.module)}")
