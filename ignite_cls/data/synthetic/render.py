"""Turn a string into a picture. All chance comes from Python's ``random``, which the loader seeds per sample."""

from __future__ import annotations

import math
import random

import cv2
import numpy as np

from .fonts import Font
from .photograph import degrade, texture

_HEIGHT = 32


def render_plain(text: str, font: Font) -> np.ndarray:
    """Dark text on a light ground, as a scanner would see it."""
    mask = font.draw(text, spacing=random.uniform(0, 2))
    spare = max(2, font.size + 6 - mask.shape[0])
    top = random.randint(1, spare - 1)
    mask = cv2.copyMakeBorder(mask, top, spare - top, random.randint(1, 8), random.randint(1, 8), cv2.BORDER_CONSTANT)
    paper, ink = random.uniform(180, 255), random.uniform(0, 80)
    return cv2.convertScaleAbs(mask, alpha=(ink - paper) / 255, beta=paper)


def render_scene(text: str, font: Font, colour: bool, widest: int = 192) -> np.ndarray:
    """The text as a crop from a photograph."""
    spacing = random.uniform(-1, 2) if random.random() < 0.85 else random.uniform(2, 12)
    word = font.draw(text, spacing)
    mask, outline = _lay_out(word)
    if len(text) > 2 and random.random() < 0.12 and widest <= 400:  # a long line would leave the crop empty
        mask, outline = _bend(mask, outline)
    mask = _view(mask, outline, widest)
    image, contrast = _paint(_wobble(mask) if random.random() < 0.3 else mask)
    pixels = degrade(image, contrast)
    return _tint(pixels) if colour else pixels


def _lay_out(word: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Put the word on a larger sheet, among the neighbours that a loose crop cuts through. Also gives its outline."""
    height, width = word.shape
    pad = max(height, 16)
    sheet = np.zeros((height + 2 * pad, width + 2 * pad), np.uint8)
    sheet[pad:-pad, pad:-pad] = word
    for top in (pad - height - random.randint(2, 7), pad + height + random.randint(2, 7)):
        if random.random() < 0.25:
            # Mirrored and shifted, the word stands in for another line without being readable as the label.
            line = np.roll(word[:, ::-1], random.randrange(width), axis=1)[max(0, -top) : sheet.shape[0] - top]
            sheet[max(0, top) : max(0, top) + line.shape[0], pad:-pad] = line
        elif random.random() < 0.08:
            edge = top + height if top < pad else top
            sheet[max(0, edge - random.randint(1, 3)) : edge] = 255
    reach = min(width, pad - random.randint(3, 8))
    if random.random() < 0.12:
        sheet[pad:-pad, :reach] = word[:, -reach:]
    if random.random() < 0.12:
        sheet[pad:-pad, -reach:] = word[:, :reach]
    if random.random() < 0.3:
        sheet = cv2.dilate(sheet, np.ones((random.randint(1, 3), random.randint(2, 3)), np.uint8))
    columns = [pad + width * k / 4 for k in range(5)]
    return sheet, np.array([(x, y) for y in (pad, pad + height) for x in columns], np.float32)


def _bend(sheet: np.ndarray, outline: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Wrap the sheet round a circle, as on a badge."""
    height, width = sheet.shape
    text_width, text_height = outline[-1] - outline[0]
    radius = float(max(text_width / random.uniform(0.3, 1.7), 1.5 * text_height)) * random.choice((1, 1, -1))
    sign, margin = math.copysign(1, radius), int(text_width / 5)
    centre_x, centre_y = width / 2, height / 2 + radius
    x = np.arange(width, dtype=np.float32)[None] - centre_x
    y = centre_y - np.arange(-margin, height + margin, dtype=np.float32)[:, None]
    source_x = centre_x + radius * np.arctan2(sign * x, sign * y)
    source_y = centre_y - sign * np.sqrt(x * x + y * y)
    angle, distance = (outline[:, 0] - centre_x) / radius, centre_y - outline[:, 1]
    bent = np.stack([centre_x + distance * np.sin(angle), margin + centre_y - distance * np.cos(angle)], axis=1)
    return cv2.remap(sheet, source_x, source_y, cv2.INTER_LINEAR), bent


def _view(sheet: np.ndarray, outline: np.ndarray, widest: int) -> np.ndarray:
    """Look at the sheet from an angle and crop round the word, as a detector would."""
    (centre_x, centre_y), (width, height) = outline.mean(axis=0).tolist(), np.ptp(outline, axis=0).tolist()
    strength = 1.0 if random.random() < 0.3 else 0.25
    angle = random.gauss(0, 0.13) * strength * min(1.0, 5 * height / width)
    shear = random.gauss(0, 0.15) * strength
    depth = random.uniform(-0.45, 0.45) * strength / width
    cos, sin = math.cos(angle), math.sin(angle)
    view = np.array([[cos, shear - sin, 0], [sin, cos, 0], [depth, 0, 1]]) @ _shift(-centre_x, -centre_y)
    seen = cv2.perspectiveTransform(outline[None], view)[0]
    (left, top), (right, bottom) = seen.min(axis=0).tolist(), seen.max(axis=0).tolist()
    slack = min(height, 30) * random.choice((0.08, 0.15, 0.2, 0.3, 0.45, 0.65))
    left, top = left - slack * random.uniform(-0.15, 1), top - slack * random.uniform(-0.15, 1)
    right, bottom = right + slack * random.uniform(-0.15, 1), bottom + slack * random.uniform(-0.15, 1)
    scale_y = _HEIGHT / (bottom - top)
    out_width = min(widest, max(12, round((right - left) * scale_y * random.uniform(0.7, 1.3))))
    crop = np.diag([out_width / (right - left), scale_y, 1]) @ _shift(-left, -top)
    return cv2.warpPerspective(sheet, crop @ view, (out_width, _HEIGHT))


def _wobble(mask: np.ndarray) -> np.ndarray:
    """Push the strokes about a little, which makes letter shapes that no installed font has."""
    height, width = mask.shape
    reach = random.uniform(0.4, 1.3)
    x = np.arange(width, dtype=np.float32) + texture(height, width, sheet=random.choice((3, 4))) * reach
    y = np.arange(height, dtype=np.float32)[:, None] + texture(height, width, sheet=4) * (1.5 * reach)
    return cv2.remap(mask, x, y, cv2.INTER_LINEAR)


def _shift(x: float, y: float) -> np.ndarray:
    return np.array([[1, 0, x], [0, 1, y], [0, 0, 1]])


def _paint(mask: np.ndarray) -> tuple[np.ndarray, float]:
    """Give ink and ground their grey levels, textures, and sometimes a border or a shadow."""
    height, width = mask.shape
    contrast = random.uniform(35, 230)
    ground = random.uniform(0, 255 - contrast)
    ink = ground + contrast
    if random.random() < 0.5:
        ground, ink = ink, ground
    alpha = mask.astype(np.float32) * (1 / 255)
    image = ground + texture(height, width) * (contrast * random.choice((0.01, 0.03, 0.08, 0.2)) * random.random())
    effect = random.random()
    if effect < 0.12:
        border = cv2.dilate(alpha, np.ones((random.choice((3, 3, 5)),) * 2, np.uint8))
        image += border * (random.uniform(0, 255) - image)
        if effect < 0.03:  # hollow letters
            image += border * (ink - image)
            ink = ground
    elif effect < 0.24:
        shadow = cv2.warpAffine(alpha, _shift(random.uniform(-3, 3), random.uniform(-2, 3))[:2], (width, height))
        image += shadow * ((ground - ink) * random.uniform(-0.6, 0.8))
    image += alpha * (ink + texture(height, width) * (contrast * 0.2 * random.random() ** 3) - image)
    if random.random() < 0.3:  # uneven light
        image += texture(height, width, sheet=6) * (contrast * random.uniform(0, 0.3))
    return image, contrast


def _tint(grey: np.ndarray) -> np.ndarray:
    """Map the grey levels onto a ramp between a random dark and a random light colour."""
    dark, light = ([random.uniform(low, low + 110) for _ in range(3)] for low in (0, 145))
    return np.linspace(dark, light, 256).astype(np.uint8)[grey]
