import pytest

from ignite_cls import fit
from tests.support.toy_jobs import write_colours


@pytest.fixture(scope="session")
def fitted(tmp_path_factory, starts):
    root = tmp_path_factory.mktemp("fitted")
    write_colours(root / "train", "ab", 15)
    return root, fit(root / "train", root / "out", time="5m", pretrained=starts)
