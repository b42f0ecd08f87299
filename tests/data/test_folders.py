import os
from pathlib import Path

from PIL import Image

from ignite_cls.data.sources.files import ImageFolder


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
