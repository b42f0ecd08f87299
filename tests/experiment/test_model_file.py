import sys
import zipfile
from pathlib import Path

import pytest
import torch
import torchvision

from ignite_cls import train
from tests.support.configs import with_mishap
from tests.support.runs import peak_of


def test_a_model_file_cannot_run_code_through_pickle(cli):
    torch.save({"state_dict": {}, "trap": Path("x")}, "evil.pth")
    assert "could run code" in cli("predict", "evil.pth", "x.png", status=2).err


def test_a_flipped_bit_is_noticed_wherever_weights_are_read(cli, classifier, classifier_run, pictures):
    content = bytearray((classifier_run / "best.pth").read_bytes())
    content[content.index(torch.load(classifier_run / "best.pth")["state_dict"]["head.bias"].numpy().tobytes())] ^= 1
    Path("flipped.pth").write_bytes(content)
    assert "flipped.pth is damaged" in cli("predict", "flipped.pth", pictures / "val", status=2).err
    assert "is damaged" in cli("train", classifier, "-o", "Global.pretrained_model=flipped.pth", status=2).err


def test_a_file_without_checksums_still_opens(cli, classifier_run):
    stored = torch.load(classifier_run / "best.pth")
    torch.save(stored, "legacy.pth", _use_new_zipfile_serialization=False)
    torch.serialization.set_crc32_options(False)
    try:
        torch.save(stored, "unsummed.pth")
    finally:
        torch.serialization.set_crc32_options(True)
    for name in ("legacy.pth", "unsummed.pth"):
        assert cli("eval", name, "--json").json["loss"] == stored["evaluation"]["loss"]


def tampered(run, change):
    stored = torch.load(run / "best.pth")
    change(stored)
    torch.save(stored, "theirs.pth")
    return "theirs.pth"


@pytest.fixture
def marker(monkeypatch):
    """A module that leaves a file when it is imported."""
    Path("marker.py").write_text("open('ran', 'w').close()\ndef same(image): return image\n")
    monkeypatch.syspath_prepend(Path.cwd())
    yield Path("ran")
    sys.modules.pop("marker", None)


@pytest.mark.parametrize("nested", [False, True])
def test_a_resume_imports_only_what_its_config_lists(cli, classifier, marker, nested):
    classifier["Train"]["dataset"]["transforms"] = [{"RandomApply": {"transforms": ["tests.plugins.Invert"]}}]
    config = with_mishap(classifier, 3, "SIGTERM")
    cli("train", config, status=143)
    original = Path("run/latest.pth").read_bytes()
    stored = torch.load("run/latest.pth")
    operations = stored["training_preprocessing"]["transforms"]
    (operations[1]["RandomApply"]["transforms"] if nested else operations).insert(1, {"marker.same": {}})
    torch.save(stored, "run/latest.pth")
    assert "asks to import" in cli("train", config, status=2).err and not marker.exists()
    Path("run/latest.pth").write_bytes(original)
    assert "Resuming" in cli("train", config).out


def test_a_users_own_override_needs_no_trust_and_lends_none(cli, classifier, classifier_run, pictures, marker):
    own_metric = "Metric.name=ignite.metrics.Accuracy"
    assert "Accuracy" in cli("eval", classifier_run, "--json", "-o", own_metric).json
    train(classifier | {"Architecture": {"name": "tests.plugins.Net"}})
    cli("predict", "run", pictures / "val", "-o", "Architecture.name=tests.plugins.Net")
    file = tampered(classifier_run, lambda stored: stored["config"]["Metric"].update(name="marker.same"))
    assert "--trust-code" in cli("eval", file, "-o", "Metric.every_batches=2", status=2).err and not marker.exists()


def test_a_model_file_fetches_nothing(cli, classifier_run, monkeypatch):
    timm, asked = pytest.importorskip("timm"), []
    monkeypatch.setattr(torchvision.datasets, "CIFAR10", lambda *args, **options: asked.append(args))
    monkeypatch.setattr(timm, "create_model", lambda *args, **options: asked.append(args))
    dataset = {"name": "CIFAR10", "download": True, "data_dir": "theirs"}
    file = tampered(classifier_run, lambda stored: stored["config"]["Eval"].update(dataset=dataset))
    assert "CIFAR10 is not in theirs" in cli("eval", file, status=2).err
    file = tampered(classifier_run, lambda stored: stored["config"].update(Architecture={"name": "timm:hf-hub:a/b"}))
    assert "--trust-code" in cli("eval", file, status=2).err and not asked and not Path("theirs").exists()


def with_views(stored):
    """Weights of the right shapes for a huge model, each a view of one number."""
    stored["config"]["Architecture"].update(widths=[20000], depth=2)
    stored["state_dict"]["features.4.weight"] = torch.zeros(1).expand(20000, 20000, 3, 3)


@pytest.mark.parametrize(
    "change, message",
    [
        (lambda stored: stored["config"]["Architecture"].update(widths=[12000, 12000]), "far larger"),
        (lambda stored: stored["config"]["Architecture"].update(widths=[1] * 5000, depth=1000), "far larger"),
        (lambda stored: stored["config"].update(Architecture={"name": "torchvision:vit_h_14"}), "far larger"),
        (with_views, "far larger"),
        (lambda stored: stored["preprocessing"]["transforms"][1]["Resize"].update(size=[60000, 60000]), "limit"),
        (lambda stored: stored["preprocessing"].update(transforms=[]), "damaged"),
        (lambda stored: stored.update(task=5), "damaged"),
    ],
)
def test_a_small_file_cannot_ask_for_gigabytes(classifier_run, pictures, change, message):
    status, output, extra_mb = peak_of("predict", tampered(classifier_run, change), pictures / "val/a/0.png")
    assert (status, message in output, extra_mb < 500) == (2, True, True), (output, extra_mb)


def test_nor_can_one_that_unpacks_to_much_more(cli):
    with zipfile.ZipFile("packed.pth", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("archive/data/0", bytes(100 << 20))
    assert "would unpack to 100 MB" in cli("eval", "packed.pth", status=2).err
