import os
import signal
import socket
import subprocess
import time
from pathlib import Path

import psutil
import pytest
import torch

from ignite_cls.runtime.launch import launched_ranks
from tests.support.configs import merged, with_mishap, write_config
from tests.support.forked import Launch
from tests.support.paths import PYTHON
from tests.support.runs import run
from tests.support.twins import differences


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def test_a_mistake_is_told_once_without_a_traceback(classifier):
    output = run("train", classifier, "--nproc", 2, "-o", "Optimizer.momentun=1", status=2)
    assert output.count("unknown key") == 1 and "Traceback" not in output


def test_a_failing_rank_ends_all_with_its_error(classifier):
    output = run("train", with_mishap(classifier, 2, "raise", on_rank=1), "--nproc", 2, status=1)
    assert "Rank 1 failed" in output and "planted failure" in output


@pytest.mark.parametrize(
    "victim, number, status",
    [("rank", signal.SIGKILL, 1), ("launcher", signal.SIGKILL, -9), ("group", signal.SIGINT, 130)],
)
def test_no_process_is_left_behind(classifier, victim, number, status):
    config = merged(classifier, Global={"epoch_num": 10**6, "save_epoch_step": None})
    launch = Launch(["train", write_config(config), "--nproc", 2, "-o", "Train.loader.num_workers=1"], Path("log"))
    try:
        assert launch.wait_until(lambda: "ETA" in launch.output)
        launcher = psutil.Process(launch.pid)
        family = launcher.children(recursive=True)
        os.kill({"rank": launcher.children()[-1].pid, "launcher": launch.pid, "group": -launch.pid}[victim], number)
        assert launch.wait(timeout=60) == status, launch.output
        survivors = psutil.wait_procs(family, timeout=3)[1]
        assert len(family) == 4 and all(process.status() == psutil.STATUS_ZOMBIE for process in survivors)
        assert ("Saved at step" in launch.output) == (victim == "group")
    finally:
        launch.signal_group(signal.SIGKILL)


def _never_meeting():
    torch.distributed.init_process_group = lambda *_, **__: Path(f"waiting{os.getpid()}").touch() or time.sleep(600)


def test_ranks_that_still_wait_for_each_other_die_with_their_launcher(classifier):
    launch = Launch(["train", write_config(classifier), "--nproc", 2], Path("log"), _never_meeting)
    try:
        assert launch.wait_until(lambda: len(list(Path().glob("waiting*"))) == 2), launch.output
        ranks = psutil.Process(launch.pid).children()
        os.kill(launch.pid, signal.SIGKILL)
        launch.wait()
        assert all(process.status() == psutil.STATUS_ZOMBIE for process in psutil.wait_procs(ranks, timeout=2)[1])
    finally:
        launch.signal_group(signal.SIGKILL)


def together(*commands):
    """Runs (arguments, environment) pairs at once, and gives their output."""
    processes = []
    for index, (arguments, environment) in enumerate(commands):
        with open(f"log{index}", "w") as log:
            options = {"stdout": log, "stderr": log, "env": os.environ | environment}
            processes.append(subprocess.Popen([PYTHON, *map(str, arguments)], **options))
    try:
        statuses = [process.wait(300) for process in processes]
    finally:
        for process in processes:
            process.terminate()
    output = "".join(Path(f"log{index}").read_text() for index in range(len(commands)))
    assert not any(statuses), output
    return output


def torchrun(port, *options):
    return [
        "-m",
        "torch.distributed.run",
        "--master-addr=127.0.0.1",
        f"--master-port={port}",
        *options,
        "-m",
        "ignite_cls.run",
        "config.yml",
    ]


def test_two_torchrun_nodes_and_a_restart_give_the_same_run(classifier):
    write_config(with_mishap(classifier, 5, "SIGKILL", on_rank=1))
    output = together(([*torchrun(free_port(), "--nproc-per-node=2", "--max-restarts=2"), "--fresh"], {}))
    assert "Resuming from step 3" in output
    port = free_port()
    together(
        *(
            ([*torchrun(port, "--nnodes=2", f"--node-rank={node}"), "-o", "Global.output_dir=nodes"], {})
            for node in (0, 1)
        )
    )
    assert differences(Path("run"), Path("nodes")) == []


def test_a_batch_script_without_srun_is_one_process(monkeypatch):
    for name, value in {"SLURM_PROCID": "0", "SLURM_NTASKS": "4", "ENVIRONMENT": "BATCH"}.items():
        monkeypatch.setenv(name, value)
    assert launched_ranks() == 1
    monkeypatch.setenv("SLURM_STEP_ID", "0")
    assert launched_ranks() == 4


def test_slurm_and_a_users_own_parallel(classifier):
    write_config(classifier)
    job = {"SLURM_JOB_ID": "7", "SLURM_NTASKS": "2", "SLURM_JOB_NUM_NODES": "1", "SLURM_JOB_NODELIST": "localhost"}
    job |= {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port())}
    together(
        *(
            (["-m", "ignite_cls.run", "config.yml"], job | {"SLURM_PROCID": rank, "SLURM_LOCALID": rank})
            for rank in "01"
        )
    )
    Path("own.py").write_text(
        "import ignite.distributed as idist\n"
        "from ignite_cls import train\n"
        "def job(local_rank):\n"
        "    assert train('config.yml', overrides=['Global.output_dir=own'])['global_step'] == 6\n"
        f"with idist.Parallel('gloo', 2, master_port={free_port()}, start_method='fork') as parallel:\n"
        "    parallel.run(job)\n"
    )
    together((["own.py"], {}))
    assert differences(Path("run"), Path("own")) == []
