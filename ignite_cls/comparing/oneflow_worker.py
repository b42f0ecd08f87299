"""Trains in OneFlow on the batches in a folder. A script for another interpreter: it imports nothing of ours."""

from __future__ import annotations

import json
import sys
import time
from pathlib import Path

import numpy as np


def main(argument: str) -> None:
    import flowvision
    import oneflow as flow

    if argument == "--probe":
        return
    folder = Path(argument)
    job = json.loads((folder / "job.json").read_text())
    model = getattr(flowvision.models, job["model"])(num_classes=job["num_classes"])
    start = np.load(folder / "start.npz")
    model.load_state_dict({key: flow.tensor(start[key]) for key in model.state_dict()})
    for layer in model.modules():
        if isinstance(layer, flow.nn.Dropout):
            layer.p = 0.0
    optimizer = flow.optim.SGD(model.parameters(), lr=1.0, **job["sgd"])
    result, losses, seconds = {}, [], []
    model.train()
    for step, rate in enumerate(job["rates"], 1):
        batch = np.load(folder / f"train_{step}.npz")
        images, targets = flow.tensor(batch["images"]), flow.tensor(batch["targets"])
        started = time.perf_counter()
        optimizer.param_groups[0]["lr"] = rate
        optimizer.zero_grad()
        logits = model(images)
        loss = flow.nn.functional.cross_entropy(logits, targets)
        loss.backward()
        if step == 1:
            result["output"] = logits.numpy().copy()
            result.update({f"gradient/{name}": p.grad.numpy().copy() for name, p in model.named_parameters()})
        optimizer.step()
        losses.append(float(loss.numpy()))
        next(iter(model.parameters())).numpy()  # OneFlow runs behind Python, even on a CPU
        seconds.append(time.perf_counter() - started)
    result.update({f"weight/{name}": parameter.numpy() for name, parameter in model.named_parameters()})
    model.eval()
    with flow.no_grad():
        batches = (np.load(folder / f"eval_{number}.npy") for number in range(job["evaluation_batches"]))
        if outputs := [model(flow.tensor(images)).numpy() for images in batches]:
            result["logits"] = np.concatenate(outputs)
    np.savez(folder / "result", losses=losses, seconds=seconds, **result)


if __name__ == "__main__":
    main(sys.argv[1])
