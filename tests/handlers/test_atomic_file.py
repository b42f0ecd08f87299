import os
from pathlib import Path

import pytest

from ignite_cls.handlers.storage.atomic_file import atomic_file, atomic_path


def test_a_failed_write_leaves_the_old_file_and_nothing_else():
    Path("a").write_text("old")
    with pytest.raises(OSError, match="full"), atomic_file(Path("a"), keep_old_as=Path("b")) as file:
        file.write(b"new")
        raise OSError("full")
    assert os.listdir() == ["a"] and Path("a").read_text() == "old"


def test_a_folder_appears_whole_or_not_at_all():
    with pytest.raises(OSError, match="full"), atomic_path(Path("db")) as partial:
        (partial / "inner").mkdir(parents=True)
        raise OSError("full")
    assert os.listdir() == []
    with atomic_path(Path("db")) as partial:
        (partial / "inner").mkdir(parents=True)
        assert not Path("db").exists()
    assert os.listdir() == ["db"] and Path("db/inner").is_dir()
