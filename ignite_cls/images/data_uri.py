"""A picture for a web page that loads nothing."""

from __future__ import annotations

import base64
import io

from PIL import Image


def as_data_uri(picture: Image.Image, most_size: tuple[int, int]) -> str:
    """It scales the picture down in place."""
    picture.thumbnail(most_size)
    picture.save(file := io.BytesIO(), "JPEG", quality=88)
    return f"data:image/jpeg;base64,{base64.b64encode(file.getvalue()).decode()}"
