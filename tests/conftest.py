import os

os.environ["OMP_NUM_THREADS"] = "1"  # the models are tiny, and tests run side by side
os.environ["CUDA_VISIBLE_DEVICES"] = ""  # they count on the CPU's exactness; make gpu-check is for GPUs

import json
import shutil
import tarfile
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import Mock

import pytest
from hypothesis import settings

from ignite_cls import train
from ignite_cls.autoconfig import classifier as classifier_starter
from ignite_cls.autoconfig import recogniser as recogniser_starter
from ignite_cls.autoconfig import stacks
from ignite_cls.commands import main
from ignite_cls.models import onnx_writer
from tests.support.configs import folder_config, merged, with_mishap, words_config, write_config
from tests.support.paths import ROOT
from tests.support.pp_ocr import write_tiny_pp_ocr
from tests.support.toy_jobs import random_words, write_class_folders, write_words

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")

os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, (str(ROOT), os.environ.get("PYTHONPATH"))))


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def init_fetches_nothing(monkeypatch):
    monkeypatch.setattr(classifier_starter, "PHOTO_MODELS", [])
    monkeypatch.setattr(classifier_starter, "STACKED_MODELS", [])
    monkeypatch.setattr(recogniser_starter, "TEXT_MODELS", [])
    for starts in ("STARTS", "SMALL_STARTS", "LARGE_STARTS"):
        monkeypatch.setattr(stacks, starts, [])


@pytest.fixture(autouse=True)
def quick_exports(request, monkeypatch):
    """torch's present exporter takes many seconds, so only the tests of exporting itself wait for it."""
    if request.path.name not in ("test_exporting.py", "test_rapidocr.py", "test_calibrating.py"):
        monkeypatch.setattr(onnx_writer, "_captured", Mock(side_effect=ValueError("too slow for this test")))


@pytest.fixture
def own_cache(tmp_path, monkeypatch):
    """Keeps the indexes of shards out of the user's own cache."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache"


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


@pytest.fixture(scope="session")
def pictures(tmp_path_factory):
    root = tmp_path_factory.mktemp("pictures")
    write_class_folders(root / "train", dict.fromkeys("abc", 16))
    write_class_folders(root / "val", dict.fromkeys("abc", 7), seed=1)
    return root


@pytest.fixture(scope="session")
def words(tmp_path_factory):
    root = tmp_path_factory.mktemp("words")
    write_words(root / "train.txt", learnt := random_words(160))
    write_words(root / "val.txt", [word for word in random_words(60, seed=1) if word not in learnt][:21])
    return root


@pytest.fixture
def classifier(pictures):
    return folder_config(pictures / "train", pictures / "val")


@pytest.fixture
def recogniser(words):
    return words_config(words / "train.txt", words / "val.txt")


@pytest.fixture(scope="session")
def tiny_pp_ocr(tmp_path_factory):
    return write_tiny_pp_ocr(tmp_path_factory.mktemp("pp_ocr") / "tiny.onnx")


@pytest.fixture
def tuning(recogniser, tiny_pp_ocr):
    """A config that starts from a PP-OCR file."""
    return recogniser | {"Architecture": {"pretrained": str(tiny_pp_ocr)}}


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


@pytest.fixture
def paused(cli, classifier):
    """The config of a run that stopped at step 8 of 12."""
    shutil.copytree(classifier["Train"]["dataset"]["data_dir"], "data")
    classifier["Train"]["dataset"]["data_dir"] = "data"
    config = with_mishap(classifier, 8, "SIGTERM")
    cli("train", config, status=143)
    return config


@pytest.fixture(scope="session")
def packed(tmp_path_factory):
    """A label file and its LMDB."""
    root = tmp_path_factory.mktemp("packed")
    label_file = write_words(root / "words.txt", "a Hi to cat Dog sun Exit bank Stop Street MARKET Kingdom".split())
    assert main(["pack", str(label_file), "--out", str(root / "db")]) == 0
    return label_file, root / "db"


@pytest.fixture(scope="session")
def starts(tmp_path_factory):
    """A CNN of timm's and a transformer of transformers', both tiny and with random weights."""
    import timm
    import torch
    import transformers

    root = tmp_path_factory.mktemp("starts")
    torch.manual_seed(0)
    timm.models._hub.save_for_hf(timm.create_model("test_resnet"), root / "cnn", safe_serialization=True)
    config = transformers.Dinov2Config(hidden_size=16, num_hidden_layers=4, num_attention_heads=2, image_size=56)
    transformers.Dinov2Model(config).save_pretrained(root / "vit")
    return [f"timm:local-dir:{root / 'cnn'}", f"hf:{root / 'vit'}"]
