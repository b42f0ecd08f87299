import multiprocessing
import os
import signal
from pathlib import Path

import pytest
from ignite.engine import Events

from tests.support.configs import folder_config, merged
from tests.support.runs import run
from tests.support.toy_jobs import write_class_folders


class KillWorker:
    def attach(self, engine):
        engine.add_event_handler(Events.ITERATION_COMPLETED(once=8), self.kill)

    def kill(self, engine):
        os.kill(multiprocessing.active_children()[0].pid, signal.SIGKILL)


@pytest.mark.parametrize("ranks", [1, 2])
def test_a_dead_worker_ends_in_a_short_message_and_the_run_resumes(ranks):
    data = write_class_folders(Path("data"), {"a": 24, "b": 24}, size=80)
    config = merged(folder_config(data, data), Global={"epoch_num": 9}, Architecture={"input_size": 8})
    killer = f"Handlers.kill.name={__name__}.KillWorker"
    output = run("train", config, "--nproc", ranks, "-o", "Train.loader.num_workers=1", killer, status=1)
    assert "A loader worker died" in output and "Traceback" not in output, output
    assert "Resuming from step 6" in run("train", config, "--nproc", ranks)
