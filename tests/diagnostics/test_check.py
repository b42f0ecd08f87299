import shutil
from pathlib import Path

import pytest
from PIL import Image

from tests.support.configs import folder_config, merged, words_config
from tests.support.toy_jobs import random_words, write_class_folders, write_words


def findings_of(cli, config, status=0):
    return {
        finding["code"]: finding["message"]
        for finding in cli("check", config, "--json", status=status).json["findings"]
    }


@pytest.fixture
def folders():
    write_class_folders(Path("train"), {"a": 12, "b": 8})
    write_class_folders(Path("val"), {"a": 3, "b": 3}, seed=1)
    return folder_config("train", "val")


@pytest.fixture
def texts():
    Path("dict.txt").write_text("\n".join("abcdef123"))
    files = write_words(Path("train.txt"), random_words(20)), write_words(Path("val.txt"), random_words(5, seed=1))
    return merged(words_config(*files), Global={"character_dict_path": "dict.txt"})


def test_clean_labels_are_quiet(cli, texts):
    assert findings_of(cli, merged(texts, Handlers={"ema": {"decay": 0.4}}, LRScheduler={"warmup_epoch": 0.5})) == {}


def test_clean_folders_are_quiet(cli, folders):
    result = cli("check", folders, "--json").json
    assert (result["findings"], result["class_counts"]["Train"], result["majority_baseline"]["Train"]) == (
        [],
        {"a": 12, "b": 8},
        0.6,
    )
    assert Image.open(result["batch_picture"]).width > 16 and "Nothing is wrong" in cli("check", folders).out
    cli("train", folders)  # the picture does not make the folder someone else's


def resave(folder, change, suffix):
    for file in list(Path(folder).iterdir()):
        image = change(Image.open(file).copy())
        file.unlink()
        image.save(file.with_suffix(suffix))


def append(path, text):
    Path(path).write_text(Path(path).read_text() + text)


@pytest.mark.parametrize(
    "plant, code, words",
    [
        (lambda: Path("train/a/0.png").write_text("no"), "unreadable_image", "train/a/0.png"),
        (lambda: shutil.rmtree("val/b"), "absent_class", "classes: b"),
        (lambda: Image.open("train/a/0.png").save("val/a/copy.bmp"), "leak", "val/a/copy.bmp ~ train/a/0.png"),
        (lambda: shutil.copy("train/a/0.png", "train/b/x.png"), "conflicting_labels", "train/b/x.png is 'b'"),
        (lambda: resave("train/b", lambda image: image, ".jpg"), "shortcut", "file format"),
        (lambda: resave("train/b", lambda image: image.resize((20, 20)), ".png"), "shortcut", "image size"),
        (lambda: shutil.copy("val/a/0.png", "train/loose.png"), "malformed", "no class folder"),
    ],
)
def test_planted_faults_in_folders(cli, folders, plant, code, words):
    plant()
    found = findings_of(cli, folders)
    assert list(found) == [code] and words in found[code]


@pytest.mark.parametrize(
    "path, addition, code, words",
    [
        ("train.txt", "gone.png\tab\n", "missing_image", "train.txt:21 (gone.png)"),
        ("train.txt", "no label here\n", "malformed", "train.txt:21"),
        ("train.txt", "new.png\ta##b\n", "unknown_characters", "'#' x2"),
        ("train.txt", "new.png\taAB\n", "unknown_characters", "other case"),
        ("train.txt", f"new.png\t{'ab' * 14}\n", "too_long", "max_text_length: 28"),
        ("train.txt", f"new.png\t{'a' * 20}\n", "too_few_frames", "needs 39 frames, has 32"),
        ("dict.txt", "\nb", "dictionary_repeats", "dict.txt:10 ('b', as on line 2)"),
    ],
)
def test_planted_faults_in_labels(cli, texts, path, addition, code, words):
    Image.linear_gradient("L").resize((40, 20)).save("new.png")
    append(path, addition)
    found = findings_of(cli, texts)
    assert list(found) == [code] and words in found[code]


def test_settings_that_outlast_the_run(cli, folders):
    found = findings_of(cli, merged(folders, Handlers={"ema": {"decay": 0.999}}, LRScheduler={"warmup_epoch": 5}))
    assert "horizon" in found["ema"] and "warm-up takes 15 steps" in found["long_warmup"]


def test_errors_exit_with_2_and_are_json_too(cli, texts):
    shutil.rmtree("train")
    assert findings_of(cli, texts, status=2).keys() == {"missing_image", "too_many_lost"}
    assert "epoch_num" in findings_of(cli, merged(texts, Global={"epochs": 1}), status=2)["config"]


def test_overfit_succeeds_and_can_fail(cli, folders):
    assert cli("check", folders, "--overfit", "--json").json["overfit"]["acc"] == 1
    for name in "ab":
        resave(f"train/{name}", lambda image: Image.new("RGB", image.size), ".png")
    assert "was not learnt" in cli("check", folders, "--overfit", status=2).out


def test_check_finds_cifakes_leaks(cli, real_data):
    found = findings_of(cli, folder_config(real_data("cifake") / "train", real_data("cifake") / "test"))
    assert "9 of 2,000 pictures" in found["leak"] and found["leak"].count("FAKE") >= 6  # three are exact copies
