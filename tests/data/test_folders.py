import os
from pathlib import Path

import pytest
from PIL import Image

from ignite_cls import Predictor
from ignite_cls.data.sources.files import ImageFolder
from tests.support.configs import folder_config, merged
from tests.support.toy_jobs import write_class_folders


def test_folders_follow_links_and_ignore_litter():
    names = ["d/cat/A.JPG", "d/cat/deep/b.png", "elsewhere/c.jpeg"]
    names += ["d/cat/._A.JPG", "d/__MACOSX/cat/x.jpg", "d/.ipynb_checkpoints/x.jpg", "d/cat/.ipynb_checkpoints/x.jpg"]
    for name in names:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (2, 2)).save(name, "PNG")
    for name in ("d/.DS_Store", "d/cat/Thumbs.db"):
        Path(name).touch()
    os.symlink("../elsewhere", "d/dog")
    os.symlink("..", "d/cat/loop")
    source = ImageFolder("d")
    found = [(source.key(row), source.label(row)) for row in range(len(source))]
    assert (found, source.malformed) == ([("cat/A.JPG", "cat"), ("cat/deep/b.png", "cat"), ("dog/c.jpeg", "dog")], [])


@pytest.mark.parametrize("output_dir", ["data/output/run", "data/run", "data"])
def test_an_output_folder_inside_the_data_never_becomes_a_class(cli, output_dir):
    data = write_class_folders(Path("data"), {"a": 4, "b": 4})
    config = merged(folder_config(data, data), Global={"output_dir": output_dir})
    cli("check", config)
    for _ in range(2):
        cli("train", "digits", "--fresh", "-o", f"Global={{output_dir: {output_dir}, epoch_num: 1}}")  # saves pictures
    assert list(Path(output_dir).glob("sample_images/*.png"))
    log = cli("train", config, "--fresh").out
    assert "Train: 8 samples read, 8 usable" in log and "not classes" not in log and "left out" not in log
    assert Predictor(output_dir).labels == ["a", "b"]
