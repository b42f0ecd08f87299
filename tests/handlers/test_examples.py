"""The scripts in examples/, killed in mid-epoch."""

import multiprocessing
import os
import runpy
import signal
import sys
from functools import partial
from pathlib import Path

import ignite.distributed as idist
import pytest
import torch
from ignite.engine import Events

from ignite_cls.handlers import ModelCheckpoint
from tests.support.forked import Launch
from tests.support.paths import ROOT


def _arm_to_kill():
    """All processes die a few steps after a checkpoint in mid-epoch."""
    attach = ModelCheckpoint.attach

    def attach_and_arm(saver, engine):
        attach(saver, engine)

        @engine.on(Events.ITERATION_COMPLETED(once=55))
        def kill():
            if idist.get_rank() == 0:
                saver.close()
                os.killpg(0, signal.SIGKILL)

    ModelCheckpoint.attach = attach_and_arm


def _be_the_script(folder, name, arguments, is_killed):
    os.chdir(folder)
    if is_killed:
        _arm_to_kill()
    if arguments:  # Ignite's own port is fixed, and spawned ranks would import torch again
        meeting = Path(f"{os.getpid()}.sync").absolute().as_uri()
        idist.Parallel = partial(idist.Parallel, init_method=meeting, start_method="fork")
        multiprocessing.current_process().daemon = False
    sys.argv = [name, *arguments]
    runpy.run_path(str(ROOT / "examples" / f"{name}.py"), run_name="__main__")
    sys.exit(0)


def run_script(folder, name, arguments, is_killed=False):
    Path(folder).mkdir(exist_ok=True)
    launch = Launch([], Path(folder, "log"), partial(_be_the_script, folder, name, arguments, is_killed))
    return launch.wait(), launch.output


def final_state(folder, name):
    checkpoint = torch.load(f"{folder}/output/{name}/latest.pth")
    models = checkpoint["handlers"].get("critic", {})
    average = checkpoint["handlers"].get("ema", {}).get("module", {})
    return [checkpoint["global_step"], checkpoint["state_dict"], checkpoint["optimizer"]["state"], average, models]


@pytest.mark.parametrize(
    "name, arguments", [("classifier", []), ("classifier", ["3"]), ("regression", []), ("gan", [])]
)
def test_a_killed_example_ends_bit_identical(name, arguments):
    status, log = run_script("whole", name, arguments)
    assert status == 0, log
    assert run_script("killed", name, arguments, is_killed=True)[0] == -signal.SIGKILL
    stopped = torch.load(f"killed/output/{name}/latest.pth")
    assert (
        stopped["global_step"] % stopped["steps_per_epoch"] and stopped["global_step"] < final_state("whole", name)[0]
    )
    status, log = run_script("killed", name, arguments)
    assert status == 0 and "mid-epoch" not in log and "watches" not in log, log
    torch.testing.assert_close(final_state("killed", name), final_state("whole", name), rtol=0, atol=0)
    if name != "gan":
        best, twin = (torch.load(f"{folder}/output/{name}/best.pth")["metrics"] for folder in ("whole", "killed"))
        assert best == twin and (best["acc"] > 0.85 if name == "classifier" else best["mse"] < 0.6)
