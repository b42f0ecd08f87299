from pathlib import Path

import torch


def test_a_model_file_cannot_run_code_through_pickle(cli):
    torch.save({"state_dict": {}, "trap": Path("x")}, "evil.pth")
    assert "could run code" in cli("predict", "evil.pth", "x.png", status=2).err
