import random

import cv2
import numpy as np
import torch

from ignite_cls.data.synthetic import render
from ignite_cls.data.synthetic.fonts import Font
from ignite_cls.models.recognition.small import SmallTextEncoder


def test_unified_polarity_makes_nearly_all_scenes_dark_on_light(monkeypatch):
    masks, paint = [], render._paint
    monkeypatch.setattr(render, "_paint", lambda mask: masks.append(mask) or paint(mask))
    encoder, font = SmallTextEncoder(1, unify_polarity=True), Font(None, 28)
    encoder.layers = torch.nn.Identity()
    random.seed(0)
    dark_ink = 0
    for _ in range(200):
        scene = cv2.resize(render.render_scene("Bakery", font, colour=False), (96, 32))
        image = torch.from_numpy(scene)[None, None] / 127.5 - 1
        seen = encoder(image)
        assert torch.equal(seen, encoder(-image))
        dark_ink += np.dot(seen.numpy().ravel(), cv2.resize(masks[-1], (96, 32)).flatten()) < 0
    assert dark_ink >= 190
