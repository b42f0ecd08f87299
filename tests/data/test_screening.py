from pathlib import Path

import pytest

from tests.support.configs import folder_config, words_config
from tests.support.runs import records
from tests.support.toy_jobs import write_class_folders


def test_an_empty_dataset(cli):
    Path("empty.txt").write_text("\n")
    assert "empty.txt holds no samples" in cli("train", words_config("empty.txt"), status=2).err
    Path("folder").mkdir()
    assert "one subfolder of images for each class" in cli("train", folder_config("folder", "folder"), status=2).err


@pytest.mark.parametrize("size", [16, 80], ids=["in memory", "from disk"])
def test_broken_files_are_listed_left_alone_and_never_replaced(cli, size):
    folder = write_class_folders(Path("data"), {"a": 6, "b": 6}, size, suffix="jpg")
    broken = {"empty.jpg": b"", "cut.jpg": (folder / "a/0.jpg").read_bytes()[:650], "text.jpg": b"hello"}
    for name, content in broken.items():
        (folder / "a" / name).write_bytes(content)
    log = cli("train", folder_config(folder, folder)).out
    assert all(name in log and (folder / "a" / name).read_bytes() == content for name, content in broken.items())
    assert (records()[-1]["num_samples"], records()[-1]["skipped"]) == (12, 3)
    assert len(Path("run/skipped.jsonl").read_text().splitlines()) == 2
    error = cli("train", folder_config(folder, folder), "--fresh", "-o", "Handlers.skipped.budget=1", status=2).err
    assert "more than the budget" in error
