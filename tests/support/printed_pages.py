"""Made-up pages, with their ground truth."""

from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from xml.sax.saxutils import escape, quoteattr

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from ignite_cls.pages.strips import Strip
from tests.support.pp_ocr import real_pp_ocr

FONTS = Path(find_spec("matplotlib").origin).with_name("mpl-data") / "fonts" / "ttf"
LINES = ["The ferry leaves at seven", "and comes back by noon.", "Tickets: 12 for <all> & more"]


def detector_file():
    return real_pp_ocr("v6").with_name("PP-OCRv6_det_small.onnx")


@dataclass
class Printed:
    image: Image.Image
    texts: list
    boxes: list
    """Left, top, right and bottom."""

    def corners(self, scale=1):
        return [[(x * scale, y * scale) for x, y in ((a, b), (c, b), (c, d), (a, d))] for a, b, c, d in self.boxes]

    def alto(self, name="", version=4, unit="pixel", scale=1):
        lines = ""
        for text, (left, top, right, bottom) in zip(self.texts, self.boxes, strict=True):
            place = f'HPOS="{left * scale}" VPOS="{top * scale}" WIDTH="{(right - left) * scale}" '
            words = "<SP/>".join(f"<String CONTENT={quoteattr(word)}/>" for word in text.split())
            lines += f'<TextLine {place} HEIGHT="{(bottom - top) * scale}" BASELINE="{bottom}">{words}</TextLine>\n'
        return (
            f'<alto xmlns="http://www.loc.gov/standards/alto/ns-v{version}#"><Description><MeasurementUnit>{unit}'
            f"</MeasurementUnit><sourceImageInformation><fileName>{name}</fileName></sourceImageInformation>"
            f'</Description><!-- a note --><Layout><Page WIDTH="{self.image.width * scale}" '
            f'HEIGHT="{self.image.height * scale}"><PrintSpace><TextBlock ID="b" LANG="en">\n{lines}</TextBlock>'
            "</PrintSpace></Page></Layout></alto>"
        )

    def page_xml(self, name="", version="2019-07-15", scale=1):
        lines = ""
        for number, (text, corners) in enumerate(zip(self.texts, self.corners(scale), strict=True)):
            coords = '<Coords points="{}"/>'.format(" ".join(f"{x},{y}" for x, y in corners[2:] + corners[:2]))
            if version < "2013":
                coords = "<Coords>{}</Coords>".format("".join(f'<Point x="{x}" y="{y}"/>' for x, y in corners))
            reading = f"<TextEquiv><Unicode>{escape(text)}</Unicode></TextEquiv>" * bool(text)
            lines += f'<TextLine id="l{number}" custom="kept">{coords}{reading}<TextStyle bold="true"/></TextLine>\n'
        return (
            f'<PcGts xmlns="http://schema.primaresearch.org/PAGE/gts/pagecontent/{version}"><!-- a note -->'
            f'<Page imageFilename="{name}" imageWidth="{self.image.width * scale}" '
            f'imageHeight="{self.image.height * scale}"><TextRegion id="r">\n{lines}'
            "<TextEquiv><Unicode>old</Unicode></TextEquiv></TextRegion></Page></PcGts>"
        )

    def icdar(self, script=""):
        rows = zip(self.texts, self.corners(), strict=True)
        return "".join(",".join(f"{x},{y}" for x, y in corners) + f",{script}{text}\r\n" for text, corners in rows)


def printed(placed, size=(520, 220), font="DejaVuSans.ttf", points=24):
    """``placed`` has each text with its left and top, or only the texts."""
    image, face, boxes = Image.new("RGB", size, "white"), ImageFont.truetype(FONTS / font, points), []
    placed = [(each, 30, 30 + 50 * k) if isinstance(each, str) else each for k, each in enumerate(placed)]
    for text, left, top in placed:
        ImageDraw.Draw(image).text((left, top), text, "black", face)
        boxes.append((left - 4, top - 2, left + 4 + max(40, round(face.getlength(text))), top + round(1.3 * points)))
    return Printed(image, [text for text, _, _ in placed], boxes)


def strip_at(left, right, y):
    return Strip(np.array([(left, y), (right, y)], float), 30)
