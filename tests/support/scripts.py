"""Lines in other scripts, drawn by Pillow alone."""

import random
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

FONTS = Path("/usr/share/fonts/truetype")
DEJAVU, NOTO_DEVANAGARI = FONTS / "dejavu/DejaVuSans.ttf", FONTS / "noto/NotoSansDevanagari-Regular.ttf"


def write_lines(folder, text_of, font_file, counts, direction="ltr"):
    """A label file for each split in ``counts``. ``text_of`` draws a line from a ``random.Random``."""
    rng, fonts = random.Random(0), [ImageFont.truetype(font_file, size) for size in (22, 24, 26)]
    for split, count in counts.items():
        (folder / split).mkdir()
        texts = [text_of(rng) for _ in range(count)]
        for number, text in enumerate(texts):
            font = rng.choice(fonts)
            image = Image.new("L", (int(font.getlength(text, direction=direction)) + 10, 40), rng.randint(200, 255))
            ImageDraw.Draw(image).text((5, 27), text, rng.randint(0, 60), font, "ls", direction=direction)
            image.save(folder / split / f"{number}.png")
        lines = (f"{split}/{number}.png\t{text}\n" for number, text in enumerate(texts))
        (folder / f"{split}.txt").write_text("".join(lines), encoding="utf-8")
    return folder
