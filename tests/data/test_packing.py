import multiprocessing
import os
from pathlib import Path

import lmdb

from ignite_cls import train
from tests.support.configs import words_config
from tests.support.forked import Launch
from tests.support.runs import limit_file_size, without_timings
from tests.support.toy_jobs import write_class_folders


def test_pack_grows_its_map_and_writes_sizes(cli):
    folder = write_class_folders(Path("data"), {"a": 12}, size=300)
    (folder / "a/broken.png").write_text("no")
    assert "broken.png" in cli("pack", folder, "--out", "db").err
    with lmdb.open("db", readonly=True, lock=False) as database, database.begin() as transaction:
        assert [transaction.get(key) for key in (b"num-samples", b"label-000000012", b"wh-000000001")] == [
            b"12",
            b"a",
            b"300_300",
        ]
        assert transaction.get(b"image-000000001") == (folder / "a/0.png").read_bytes()
    assert "not empty" in cli("pack", folder, "--out", "db", status=2).err


def test_one_lmdb_serves_both_splits_under_fork_and_spawn(real_data, monkeypatch):
    split = {
        "dataset": {"name": "LMDBDataSet", "data_dir": str(real_data("text_formats") / "mmocr_toy/imgs.lmdb")},
        "loader": {"num_workers": 1},
    }
    scores = []
    for method in ("fork", "spawn"):
        monkeypatch.setattr(multiprocessing, "get_start_method", lambda allow_none, method=method: method)
        scores.append(
            without_timings(train(words_config("unused") | {"Train": split, "Eval": split}, fresh=True)["last"])
        )
    assert scores[0] == scores[1] and scores[0]["num_samples"] == 10


def test_pack_on_a_full_disk_says_so_and_leaves_nothing():
    folder = write_class_folders(Path("data"), {"a": 3}, size=300)
    launch = Launch(["pack", folder, "--out", "db"], Path("log"), limit_file_size)
    assert launch.wait() == 1 and "could not be written" in launch.output and "Traceback" not in launch.output
    assert sorted(os.listdir()) == ["data", "log"]
