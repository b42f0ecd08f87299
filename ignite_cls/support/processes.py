"""Settings of the whole process. Commands apply them; importing the package never does."""

from __future__ import annotations

import atexit
import ctypes
import gc
import os
import sys

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def tune_process() -> None:
    """Call before torch is imported, since OpenMP reads its environment only once."""
    # Searching the lasting objects of torch and timm for garbage would cost a second to start, and one to end.
    gc.set_threshold(20_000)
    atexit.register(gc.freeze)
    if "OMP_WAIT_POLICY" not in os.environ:
        # By default idle OpenMP threads spin for so long that one other busy process slows training forty-fold.
        # A short spin still bridges the gaps between a step's kernels.
        os.environ.setdefault("GOMP_SPINCOUNT", "1500")
    os.environ.setdefault("TORCH_CPP_LOG_LEVEL", "ERROR")  # or each rank advises against find_unused_parameters
    if sys.platform == "linux" and hasattr(libc := ctypes.CDLL(None), "mallopt"):
        # glibc would hand each freed activation back to the kernel, and fault its pages in again the next step.
        libc.mallopt(_M_MMAP_THRESHOLD, 1 << 30)
        libc.mallopt(_M_TRIM_THRESHOLD, (1 << 31) - 1)


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
