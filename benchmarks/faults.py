"""Kill runs with SIGKILL at random moments, and check that each ends bit-identical to its uninterrupted twin.

python -m benchmarks.faults --kills 100
"""

from __future__ import annotations

import argparse
import os
import sys
import tempfile
from pathlib import Path

from tests.support.kills import JOBS, torture


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    os.environ["OMP_NUM_THREADS"] = "1"
    failed = False
    with tempfile.TemporaryDirectory() as scratch:
        for job in JOBS:
            for ranks in (1, 3):
                kills = -(-arguments.kills // 4)
                delivered, faults, runs = torture(Path(scratch, f"{job}{ranks}"), job, ranks, kills, arguments.seed)
                verdict = f"DIFFERENT: {faults[:5]}" if faults else "all bit-identical"
                print(
                    f"{job}, {ranks} ranks: {delivered.total()} kills in {runs} runs {dict(delivered)}: {verdict}",
                    flush=True,
                )
                failed |= bool(faults) or delivered.total() < kills
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
