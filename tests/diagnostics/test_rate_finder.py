import math
from pathlib import Path
from unittest.mock import ANY

import numpy as np
import pytest

from tests.support.configs import merged
from tests.support.runs import records


def test_the_suggested_rate_trains_better_than_the_extremes(cli, classifier):
    config = merged(classifier, Optimizer={"name": "SGD"}, Global={"epoch_num": 6})
    found = cli("find-lr", config, "--json", "--max-lr", "1000").json
    assert [path.name for path in Path("run").iterdir()] == ["find_lr.html"]
    assert "image/svg+xml" in Path(found["page"]).read_text() and len(found["rates"]) < 100

    def final_loss(rate, status=0):
        run = cli("train", config, "--fresh", "-o", f"Optimizer.lr={rate}", status=status)
        if run.status:  # Whether a rate that is far too high overflows depends on the processor's rounding.
            assert "in 20 updates in a row" in run.err
            return math.inf
        return [each["loss"] for each in records() if "lr" in each][-1]

    suggested = found["suggestion"]
    assert suggested == pytest.approx(found["rates"][np.argmin(found["losses"])] / 10, rel=0.05)
    assert found["rates"] == pytest.approx(np.geomspace(1e-6, 1000, 100)[: len(found["rates"])])
    assert final_loss(suggested) < min(0.9 * final_loss(suggested / 300), final_loss(suggested * 1000, status=ANY))


def test_it_keeps_a_users_file_and_refuses_an_empty_range(cli, classifier):
    Path("mine.html").write_text("mine")
    assert "exists" in cli("find-lr", classifier, "--out", "mine.html", status=2).err
    assert "--min-lr" in cli("find-lr", classifier, "--min-lr", "20", status=2).err
