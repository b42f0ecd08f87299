"""An ONNX file as a module, so that it is evaluated as any model is."""

from __future__ import annotations

from pathlib import Path

import torch
from torch import Tensor, nn

from ..inference.onnx_backend import OnnxFile


class OnnxModel(nn.Module):
    def __init__(self, path: Path) -> None:
        super().__init__()
        self.file = OnnxFile(path)

    def forward(self, images: Tensor) -> Tensor:
        """On the CPU, wherever the images are."""
        return torch.from_numpy(self.file.session.run(images.cpu().contiguous().numpy())).to(images.device)
