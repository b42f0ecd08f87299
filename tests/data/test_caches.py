import os
import shutil
from pathlib import Path

from PIL import Image

from ignite_cls.data.caches import DiskCache
from ignite_cls.images.decoding import decode


def test_the_disk_cache_notices_a_changed_file():
    cache, decodes = DiskCache("cache", "", cache_size=8), []

    def colour():
        return cache.get("a.png", lambda: decodes.append(1) or decode(Path("a.png").read_bytes()))

    Image.new("RGB", (32, 16), "red").save("a.png")
    assert colour().shape == colour().shape == (8, 16, 3) and len(decodes) == 1
    Image.new("RGB", (32, 16), "blue").save("a.png")
    os.utime("a.png", ns=(1, 1))
    assert colour()[0, 0].tolist() == [0, 0, 255]


def test_a_cache_that_goes_away_or_cannot_be_written_changes_no_pixel(caplog):
    Image.effect_noise((32, 16), 50).save("a.png")
    cache = DiskCache("cache", "", cache_size=8)

    def pixels():
        return cache.get("a.png", lambda: decode(Path("a.png").read_bytes())).tolist()

    first = pixels()
    shutil.rmtree("cache")
    assert pixels() == first and len(os.listdir("cache")) == 1
    shutil.rmtree("cache")
    Path("cache").write_text("in the way")
    assert pixels() == pixels() == first and caplog.text.count("cannot be written") == 1
