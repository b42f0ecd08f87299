import json
import os
import sys
import tarfile
from dataclasses import dataclass
from pathlib import Path

os.environ["OMP_NUM_THREADS"] = "1"  # the models are tiny, and tests run side by side

import pytest
import yaml
from hypothesis import settings

from benchmarks.toy_jobs import random_words, write_class_folders, write_words
from ignite_cls import train
from ignite_cls.commands import main

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")

ROOT = Path(__file__).parents[1]
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, (str(ROOT), os.environ.get("PYTHONPATH"))))
PYTHON = sys.executable


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def real_data(tmp_path_factory):
    """Gives a data set's folder by name. IGNITE_CLS_DATA holds the folders, or archives of them."""
    source, unpacked = os.environ.get("IGNITE_CLS_DATA"), tmp_path_factory.mktemp("data")

    def folder(name):
        if not source:
            pytest.skip(f"needs {name}: set IGNITE_CLS_DATA to the folder of real data")
        if Path(source, name).is_dir():
            return Path(source, name)
        if not (unpacked / name).exists():
            with tarfile.open(Path(source, f"{name}.tar.xz")) as archive:
                archive.extractall(unpacked, filter="data")
        return unpacked / name

    return folder


@dataclass
class Result:
    status: int
    out: str
    err: str

    @property
    def text(self):
        return self.out + self.err

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def lines(self):
        return [json.loads(line) for line in self.out.splitlines()]


@pytest.fixture
def cli(capsys):
    """Runs a command in this process. A dict among the arguments becomes a config file."""

    def run(*arguments, status=0):
        capsys.readouterr()
        words = [str(write_config(word)) if isinstance(word, dict) else str(word) for word in arguments]
        result = Result(main(words), *capsys.readouterr())
        assert result.status == status, result.text
        return result

    return run


def write_config(config, path="config.yml"):
    Path(path).write_text(yaml.safe_dump(config, sort_keys=False, allow_unicode=True), encoding="utf-8")
    return Path(path)


def merged(config, **sections):
    return config | {name: (config.get(name) or {}) | section for name, section in sections.items()}


def records(folder="run"):
    return [json.loads(line) for line in Path(folder, "metrics.jsonl").read_text().splitlines()]


def without_timings(scores):
    return {key: value for key, value in scores.items() if key not in ("fps", "best_epoch", "best_step")}


def folder_config(train_folder, eval_folder):
    return {
        "Global": {"epoch_num": 2, "output_dir": "run"},
        "Architecture": {"name": "small_cnn", "widths": [8, 16]},
        "Optimizer": {"lr": 0.01},
        "Train": {
            "dataset": {"name": "ImageFolder", "data_dir": str(train_folder)},
            "loader": {"batch_size_per_card": 8},
        },
        "Eval": {
            "dataset": {"name": "ImageFolder", "data_dir": str(eval_folder)},
            "loader": {"batch_size_per_card": 4},
        },
    }


def words_config(train_file, eval_file=None):
    return {
        "Global": {"epoch_num": 1, "output_dir": "run"},
        "Architecture": {
            "in_channels": 1,
            "Encoder": {"name": "SmallTextEncoder", "widths": [8, 16, 32], "out_channels": 48},
        },
        "Optimizer": {"lr": 0.01},
        "Train": {
            "dataset": {"name": "SimpleDataSet", "label_file_list": [str(train_file)]},
            "loader": {"batch_size_per_card": 16},
        },
        "Eval": {
            "dataset": {"name": "SimpleDataSet", "label_file_list": [str(eval_file or train_file)]},
            "loader": {"batch_size_per_card": 4},
        },
    }


@pytest.fixture(scope="session")
def pictures(tmp_path_factory):
    root = tmp_path_factory.mktemp("pictures")
    write_class_folders(root / "train", dict.fromkeys("abc", 16))
    write_class_folders(root / "val", dict.fromkeys("abc", 7), seed=1)
    return root


@pytest.fixture(scope="session")
def words(tmp_path_factory):
    root = tmp_path_factory.mktemp("words")
    write_words(root / "train.txt", random_words(160))
    write_words(root / "val.txt", random_words(21, seed=1))
    return root


@pytest.fixture
def classifier(pictures):
    return folder_config(pictures / "train", pictures / "val")


@pytest.fixture
def recogniser(words):
    return words_config(words / "train.txt", words / "val.txt")


@pytest.fixture(scope="session")
def classifier_run(pictures, tmp_path_factory):
    folder = tmp_path_factory.mktemp("classifier")
    config = folder_config(pictures / "train", pictures / "val")
    train(merged(config, Global={"output_dir": str(folder), "use_ema": True, "epoch_num": 4}))
    return folder


@pytest.fixture(scope="session")
def recogniser_run(words, tmp_path_factory):
    folder = tmp_path_factory.mktemp("recogniser")
    (words / "dict.txt").write_text("\n".join("abcdef123"))
    settings = {
        "output_dir": str(folder),
        "epoch_num": 16,
        "eval_epoch_step": 8,
        "character_dict_path": str(words / "dict.txt"),
    }
    config = merged(
        words_config(words / "train.txt", words / "val.txt"), Global=settings, Optimizer={"name": "ConvMuon"}
    )
    assert train(config)["last"]["acc"] > 0.3
    return folder
