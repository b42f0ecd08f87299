import gzip
import os
import pickle
import struct
from pathlib import Path

import numpy as np
import pytest

from ignite_cls.data.sources import standard


def test_cifar_in_both_layouts_and_mnist():
    planes = np.random.default_rng(0).integers(256, size=(2, 3072), dtype=np.uint8)
    for folder in ("binary/cifar-10-batches-bin", "pickled", "digits/MNIST/raw"):
        Path(folder).mkdir(parents=True)
    np.column_stack([np.uint8([3, 9]), planes]).tofile("binary/cifar-10-batches-bin/data_batch_2.bin")
    np.column_stack([np.uint8([0, 0]), np.uint8([3, 99]), planes]).tofile("binary/test.bin")
    Path("pickled/data_batch_1").write_bytes(pickle.dumps({b"data": planes, b"labels": [3, 9]}, protocol=2))
    for source in (standard.cifar10("train", "binary"), standard.cifar10("train", "pickled")):
        assert (source.label(0), source.label(1), source.read(1)[0, 1].tolist()) == (
            "cat",
            "truck",
            planes[1, 1::1024].tolist(),
        )
    assert standard.cifar100("test", "binary").label(1) == "99"
    Path("digits/MNIST/raw/t10k-images-idx3-ubyte.gz").write_bytes(
        gzip.compress(struct.pack(">4I", 0x803, 1, 2, 2) + b"abcd")
    )
    Path("digits/MNIST/raw/t10k-labels-idx1-ubyte").write_bytes(struct.pack(">2I", 0x801, 1) + b"\7")
    assert (standard.mnist("test", "digits").read(0).tolist(), standard.mnist("test", "digits").label(0)) == (
        [[97, 98], [99, 100]],
        "7",
    )
    Path("pickled/data_batch_1").write_bytes(pickle.dumps(os.getcwd))
    with pytest.raises(ValueError, match="asks to run"):
        standard.cifar10("train", "pickled")
