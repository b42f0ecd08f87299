"""The handlers and a run of one process, without what Windows lacks."""

import subprocess

from tests.support.configs import merged, write_config
from tests.support.paths import PYTHON

SCRIPT = """
import os, signal, sys
import torch, torchvision  # which have builds of their own for Windows

for name in ("fcntl", "resource", "pwd", "grp", "termios", *[name for name in sys.modules if "filelock" in name]):
    sys.modules[name] = None
    if "filelock" in name:
        del sys.modules[name]
for name in ("SIGUSR1", "SIGUSR2", "SIGKILL", "SIGPIPE", "SIGHUP", "SIGALRM"):
    delattr(signal, name)
for name in ("uname", "fork", "killpg", "setsid", "getuid", "sched_getaffinity", "O_NOFOLLOW", "pread"):
    delattr(os, name)

from ignite_cls.handlers import *
from ignite_cls.commands import main

assert main(["train", "job.yml"]) == 0
assert main(["train", "job.yml", "-o", "Global.epoch_num=2"]) == 0
for command in (["eval", "run"], ["predict", "run", sys.argv[1]], ["profile", "run"]):
    assert main(command) == 0
"""


def test_nothing_needs_posix(classifier, pictures):
    write_config(merged(classifier, Global={"epoch_num": 1}), "job.yml")
    done = subprocess.run([PYTHON, "-c", SCRIPT, pictures / "val"], capture_output=True, text=True)
    assert done.returncode == 0 and "Resuming from step" in done.stdout and "<function" not in done.stderr, done.stderr
