"""The standard small sets. Under ``Train`` each gives its training part, and elsewhere its test part."""

from __future__ import annotations

import codecs
import gzip
import logging
import pickle
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np

from ...handlers.core.collective import on_any_rank
from ...support.text_files import user_path
from .base import Source

logger = logging.getLogger(__name__)

Split = Literal["train", "test"]

_CIFAR10_CLASSES = "airplane automobile bird cat deer dog frog horse ship truck".split()
_FASHION_CLASSES = "T-shirt/top,Trouser,Pullover,Dress,Coat,Sandal,Shirt,Sneaker,Bag,Ankle boot".split(",")
_DIGITS = list("0123456789")


class ArraySource(Source):
    def __init__(self, title: str, pixels: np.ndarray, targets: np.ndarray, classes: Sequence[str]) -> None:
        if len(pixels) != len(targets) or targets.max(initial=0) >= len(classes):
            raise ValueError(f"the labels of {title} do not fit its images. Download it again")
        self.title, self.pixels, self._targets = title, np.ascontiguousarray(pixels), targets.tolist()
        self.classes: Sequence[str] = classes

    def __len__(self) -> int:
        return len(self.pixels)

    def label(self, row: int) -> str:
        return self.classes[self._targets[row]]

    def read(self, row: int) -> np.ndarray:
        return self.pixels[row]


def digits(split: Split) -> ArraySource:
    """scikit-learn's 1,797 digits of 8 x 8 pixels. Every fifth is the test part."""
    from sklearn.datasets import load_digits

    data = load_digits()
    chosen = (np.arange(len(data.target)) % 5 == 0) == (split == "test")
    pixels = np.rint(data.images[chosen] * (255 / 16)).astype(np.uint8)
    return ArraySource(f"Digits/{split}", pixels, data.target[chosen], _DIGITS)


def cifar10(split: Split, data_dir: str = "data", download: bool = False) -> ArraySource:
    stems = [f"data_batch_{number}" for number in range(1, 6)] if split == "train" else ["test_batch"]
    names = [stem + suffix for suffix in (".bin", "") for stem in stems]
    files = _find("CIFAR10", data_dir, ("cifar-10-batches-bin", "cifar-10-batches-py"), names, download)
    files = [file for file in files if file.suffix == files[0].suffix]
    if len(files) < len(stems):
        logger.info("Only %d of CIFAR-10's 5 training batches are in %s.", len(files), files[0].parent)
    pixels, targets = map(np.concatenate, zip(*(_cifar_batch(file, 1, "labels") for file in files), strict=True))
    return ArraySource(f"CIFAR10/{split}", pixels, targets, _CIFAR10_CLASSES)


def cifar100(split: Split, data_dir: str = "data", download: bool = False) -> ArraySource:
    file = _find("CIFAR100", data_dir, ("cifar-100-binary", "cifar-100-python"), [f"{split}.bin", split], download)[0]
    classes = [str(index) for index in range(100)]
    if (file.parent / "fine_label_names.txt").is_file():
        classes = (file.parent / "fine_label_names.txt").read_text().split()
    elif (file.parent / "meta").is_file():
        classes = _unpickle(file.parent / "meta")["fine_label_names"]
    return ArraySource(f"CIFAR100/{split}", *_cifar_batch(file, 2, "fine_labels"), classes)


def mnist(split: Split, data_dir: str = "data", download: bool = False) -> ArraySource:
    return _idx_source("MNIST", split, data_dir, download, _DIGITS)


def fashion_mnist(split: Split, data_dir: str = "data", download: bool = False) -> ArraySource:
    return _idx_source("FashionMNIST", split, data_dir, download, _FASHION_CLASSES)


def _find(dataset: str, data_dir: str, folders: Sequence[str], names: Sequence[str], download: bool) -> list[Path]:
    """The named files that exist, from the first folder that has any."""
    root = user_path(data_dir)
    candidates = ([folder / name for name in names] for folder in (root, *(root / name for name in folders)))
    files = next(filter(None, ([file for file in found if file.is_file()] for found in candidates)), [])
    # All ranks pass the download's barrier together, also those whose node has the files.
    if not (on_any_rank(not files) if download else not files):
        return files
    if not download:
        raise ValueError(f"{dataset} is not in {root} (looked for {names[0]}). Correct data_dir, or set download: true")
    import torchvision
    from ignite.distributed import one_rank_first

    try:
        with one_rank_first(local=True):
            if not files:
                getattr(torchvision.datasets, dataset)(str(root), download=True)
    except (OSError, RuntimeError) as error:
        raise ValueError(f"{dataset} could not be downloaded ({error}). Put its files in {root}") from None
    return _find(dataset, data_dir, folders, names, download=False)


def _cifar_batch(file: Path, label_bytes: int, label_key: str) -> tuple[np.ndarray, np.ndarray]:
    if file.suffix == ".bin":
        records = np.fromfile(file, np.uint8)
        if records.size % (label_bytes + 3072):
            raise ValueError(f"{file} is cut short. Download it again")
        table = records.reshape(-1, label_bytes + 3072)
        planes, targets = table[:, label_bytes:], table[:, label_bytes - 1]
    else:
        batch = _unpickle(file)
        planes, targets = batch["data"], np.array(batch[label_key])
    return planes.reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1), targets


class _ArraysOnly(pickle.Unpickler):
    """A pickle can name any function to call. CIFAR's need only NumPy's array builders."""

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == ("_codecs", "encode"):
            return codecs.encode
        if module.split(".")[0] == "numpy" and name in ("_reconstruct", "_frombuffer", "ndarray", "dtype", "scalar"):
            return super().find_class(module, name)
        raise pickle.UnpicklingError(f"it asks to run {module}.{name}")


def _unpickle(file: Path) -> dict[str, Any]:
    try:
        with file.open("rb") as stream:
            content = _ArraysOnly(stream, encoding="latin1").load()
    except (pickle.UnpicklingError, EOFError) as error:
        raise ValueError(f"{file} is not a CIFAR file: {error}. Download it again") from None
    return {key.decode() if isinstance(key, bytes) else key: value for key, value in content.items()}


def _idx_source(dataset: str, split: Split, data_dir: str, download: bool, classes: Sequence[str]) -> ArraySource:
    arrays = []
    for content in ("images-idx3", "labels-idx1"):
        name = f"{'train' if split == 'train' else 't10k'}-{content}-ubyte"
        names = [name, f"{name}.gz", name.replace("-idx", ".idx")]
        file = _find(dataset, data_dir, ("raw", dataset, f"{dataset}/raw"), names, download)[0]
        try:
            data = gzip.decompress(file.read_bytes()) if file.suffix == ".gz" else file.read_bytes()
            shape = np.frombuffer(data, ">u4", count=data[3], offset=4)
            arrays.append(np.frombuffer(data, np.uint8, offset=4 + 4 * data[3]).reshape(shape))
        except (OSError, EOFError, ValueError, IndexError):
            raise ValueError(f"{file} is cut short or is not an IDX file. Download it again") from None
    return ArraySource(f"{dataset}/{split}", arrays[0].copy(), arrays[1], classes)
