"""A small GAN on digits: two models, two optimizers, and an average of the generator. It resumes exactly."""

import torch
from ignite.engine import Engine
from sklearn.datasets import load_digits
from torch import nn
from torch.nn.functional import softplus

from ignite_cls import handlers

EPOCHS, NOISE = 6, 16

torch.manual_seed(0)
generator = nn.Sequential(nn.Linear(NOISE, 128), nn.ReLU(), nn.Linear(128, 64), nn.Sigmoid())
critic = nn.Sequential(nn.Linear(64, 128), nn.LeakyReLU(0.2), nn.Dropout(0.2), nn.Linear(128, 1))
generator_optimizer = torch.optim.Adam(generator.parameters(), lr=2e-3, betas=(0.5, 0.99))
critic_optimizer = torch.optim.Adam(critic.parameters(), lr=2e-3, betas=(0.5, 0.99))


def descend(optimizer, loss):
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    return loss.detach()


def step(engine, real):
    fake = generator(torch.randn(len(real), NOISE))
    critic_loss = descend(critic_optimizer, (softplus(-critic(real)) + softplus(critic(fake.detach()))).mean())
    return {"loss": descend(generator_optimizer, softplus(-critic(fake)).mean()), "critic_loss": critic_loss}


trainer = Engine(step)
loader = handlers.ResumableLoader(torch.tensor(load_digits().data / 16).float(), batch_size=32, shuffle=True)
attached = {
    "generator_guard": handlers.NonFiniteGuard(generator_optimizer),
    "critic_guard": handlers.NonFiniteGuard(critic_optimizer),
    "ema": handlers.ModelEMA(generator, decay=0.99, optimizer=generator_optimizer),
}
saved = {**attached, "critic": critic, "critic_optimizer": critic_optimizer}
saver = handlers.ModelCheckpoint(
    "output/gan", generator, generator_optimizer, to_save=saved, metric=None, every_steps=25, keep_last=1
)
handlers.attach_all(trainer, loader, saver, handlers.Progress(), *attached.values())

if saver.resume(trainer, max_epochs=EPOCHS):
    trainer.run(loader, max_epochs=EPOCHS)
