import json
import os
import shutil
import signal
import sys
import tarfile
from pathlib import Path

import lmdb
import pytest
import torch

from ignite_cls import train
from ignite_cls.data import caches
from ignite_cls.data.readers import shard_table
from ignite_cls.data.sources.shards import WebDataset
from ignite_cls.errors import UserError
from tests.support.configs import merged, with_mishap
from tests.support.published_sets import write_parquet, write_tar
from tests.support.runs import run, weights, without_timings
from tests.support.twins import differences

pytestmark = pytest.mark.usefixtures("own_cache")
FORMATS = ("zip", "tar", "shards", "parquet")


def packed(folder, kind):
    """The dataset section and the DATA argument for a folder's pictures in another format."""
    files, name = sorted(folder.glob("*/*")), f"{kind}_{folder.name}"
    if kind in ("zip", "tar"):
        archive = shutil.make_archive(name, kind, folder)
        return {"name": "ImageFolder", "data_dir": archive}, archive
    for index, start in enumerate(range(0, len(files), 17)):
        part = files[start : start + 17]
        if kind == "shards":
            fields = [{"png": f.read_bytes(), "cls": f.parent.name.encode()} for f in part]
            write_tar(
                f"{name}/{index}.tar", [(f"{n}.{k}", v) for n, each in enumerate(fields) for k, v in each.items()]
            )
        else:
            pictures, labels = [f.read_bytes() for f in part], [f.parent.name for f in part]
            write_parquet(f"{name}/{index}.parquet", pictures, labels, row_group_size=5)
    if kind == "shards":
        return {"name": "WebDataset", "shards": f"{name}/{{0..{index}}}.tar"}, f"{name}/*.tar"
    return {"name": "ParquetDataSet", "files": f"{name}/*.parquet"}, name


def in_format(config, kind):
    (training, _), (scored, data) = (packed(Path(config[s]["dataset"]["data_dir"]), kind) for s in ("Train", "Eval"))
    return merged(config, Global={"output_dir": kind}, Train={"dataset": training}, Eval={"dataset": scored}), data


@pytest.mark.parametrize("kind", FORMATS)
def test_every_format_trains_and_scores_as_folders_do(cli, classifier, kind):
    config, data = in_format(classifier, kind)
    expected = without_timings(train(classifier)["best"])
    assert (
        without_timings(train(merged(config, Train={"loader": {"batch_size_per_card": 8, "num_workers": 2}}))["best"])
        == expected
    )
    torch.testing.assert_close(weights(kind), weights("run"), rtol=0, atol=0)
    of_folders = cli("eval", "run", classifier["Eval"]["dataset"]["data_dir"], "--json").json
    assert without_timings(cli("eval", "run", data, "--json").json) == without_timings(of_folders)


@pytest.mark.parametrize("kind", ["zip", "shards", "parquet"])
def test_every_format_resumes_exactly_on_two_ranks(classifier, kind):
    config = with_mishap(in_format(classifier, kind)[0], 1, "SIGTERM")
    run("train", config, "--nproc", "2", status=128 + signal.SIGTERM)
    assert torch.load(f"{kind}/latest.pth")["global_step"] < 6
    run("train", config, "--nproc", "2")
    run("train", config, "--nproc", "2", "-o", "Global.output_dir=twin")
    assert differences(Path(kind), Path("twin")) == []


@pytest.mark.parametrize("workers", [0, 2])
def test_a_large_set_is_decoded_as_it_is_used_and_trains_the_same(classifier, monkeypatch, workers):
    train(classifier)
    monkeypatch.setattr(caches, "_MOST_DECODED_AT_ONCE", 0)
    monkeypatch.setattr(caches.InMemory, "_fill", None)
    train(classifier, overrides=["Global.output_dir=lazy", f"Train.loader.num_workers={workers}"])
    torch.testing.assert_close(weights("lazy"), weights("run"), rtol=0, atol=0)


def write_shard(labels):
    fields = [
        ((f"a/{n}.jpg", b"%d" % n), (f"a/{n}.json", json.dumps({"label": x}).encode())) for n, x in enumerate(labels)
    ]
    write_tar("0.tar", [member for sample in fields for member in sample])


def test_a_shards_index_is_kept_until_the_shard_changes(monkeypatch, own_cache):
    write_shard("ab" * 60)
    WebDataset("0.tar", "json.label")
    with monkeypatch.context() as patch:
        patch.setattr(shard_table, "samples_in", None)
        again = WebDataset("0.tar", "json.label")
    assert (len(again), again.label(7), again.read(7)) == (120, "b", b"7")
    write_shard("cd" * 70)
    assert WebDataset("0.tar", "json.label").label(139) == "d"
    (index,) = own_cache.rglob("*.json")
    index.write_text("{")
    assert len(WebDataset("0.tar", "json.label")) == 140


def test_no_sample_is_lost_to_a_repeated_key_or_a_hard_link():
    for name, content in {"0.jpg": "first", "0.cls": "cat", "1.jpg": "second"}.items():
        Path(name).write_text(content)
    os.link("0.cls", "1.cls")
    with tarfile.open("0.tar", "w") as archive:
        for name in ("0.jpg", "0.cls", "1.jpg", "1.cls"):
            archive.add(name)
        archive.add("0.jpg", "1.jpg")
        archive.add("0.cls", "1.cls")
        assert sum(member.islnk() for member in archive.getmembers()) >= 2
    shard = WebDataset("0.tar", "cls")
    samples = [(shard.read(row), shard.label(row)) for row in range(len(shard))]
    assert samples == [(b"first", "cat"), (b"second", "cat"), (b"first", "cat")]


def test_an_lmdb_whose_last_pages_were_never_written_is_sound_and_one_that_is_cut_is_not(cli, packed, recogniser_run):
    file = shutil.copytree(packed[1], Path("db")) / "data.mdb"
    with lmdb.open("db", map_size=1 << 26) as database:
        with database.begin(write=True) as transaction:
            for number in range(300):
                transaction.put(b"spare%d" % number, bytes(1000))
            for number in range(300):
                transaction.delete(b"spare%d" % number)
        size = (database.info()["last_pgno"] + 1) * database.stat()["psize"]
    os.truncate(file, min(file.stat().st_size, size - 4096))
    assert cli("eval", recogniser_run, "db", "--json").json["num_samples"] == 12
    os.truncate(shutil.copytree(packed[1], Path("cut")) / "data.mdb", 4 * 4096)
    assert "cut short" in cli("eval", recogniser_run, "cut", status=2).err


def test_a_shard_that_is_cut_short_or_missing_is_named():
    write_shard("ab" * 20)
    with pytest.raises(UserError, match=r"1\.tar"):
        WebDataset("{0..1}.tar", "json.label")
    Path("0.tar").write_bytes(Path("0.tar").read_bytes()[:20_000])
    with pytest.raises(UserError, match=r"0\.tar is cut short"):
        WebDataset("0.tar", "json.label")


@pytest.mark.parametrize("name", ["data.zip", "data.tar", "data.parquet"])
def test_a_damaged_download_is_named(cli, name):
    Path(name).write_text("<html>Please sign in.</html>" * 50)
    assert name in cli("init", name, status=2).err


def test_parquet_without_pyarrow_gives_the_install_command(cli, monkeypatch):
    write_parquet("data.parquet", [b"x"], ["a"])
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    assert "pip install pyarrow" in cli("init", "data.parquet", status=2).err
