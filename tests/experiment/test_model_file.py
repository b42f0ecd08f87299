from pathlib import Path

import torch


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
