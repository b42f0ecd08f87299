import io
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pikepdf
import pypdfium2
import pytest
from lxml import etree

from ignite_cls.pages import pdf
from ignite_cls.pages.results import Line, Page, Word
from ignite_cls.pages.scans import Scan, scans_in
from tests.support.printed_pages import LINES, printed, strip_at

PAGE = printed(LINES)


def test_a_pdf_keeps_its_jpeg_and_gives_back_any_script_in_place():
    texts = ["Déjà vu (1930)", "μῆνιν ἄειδε θεὰ", "مرحبا بالعالم الجميل", "中文 𠀀 字"]
    lines = []
    for row, text in enumerate(texts):
        lefts = [40, 170, 300][:: -1 if row == 2 else 1]
        words = [Word(w, 1, strip_at(x, x + 120, 30 + 50 * row)) for w, x in zip(text.split(), lefts, strict=True)]
        lines.append(Line(text, 1, strip_at(40, 480, 30 + 50 * row), tuple(words)))
    PAGE.image.save(jpeg := io.BytesIO(), "JPEG", dpi=(72, 72))
    pdf.write([(Page("a", 0, PAGE.image.size, [lines]), next(scans_in(jpeg.getvalue())))], Path("a.pdf"))
    with pikepdf.open("a.pdf") as document:
        assert document.pages[0].Resources.XObject.Scan.read_raw_bytes() == jpeg.getvalue()
    text = pypdfium2.PdfDocument("a.pdf")[0].get_textpage()
    assert text.get_text_bounded(175, 130, 285, 150).strip() == "ἄειδε"
    if not shutil.which("pdftotext"):
        pytest.skip("needs Poppler's pdftotext")
    plain, placed = (subprocess.check_output(["pdftotext", x, "a.pdf", "-"], text=True) for x in ("-layout", "-bbox"))
    assert [
        " ".join(line.split()) for line in re.sub("[\u202a-\u202c]", "", plain).strip().split("\n") if line
    ] == texts
    for word in etree.fromstring(placed.encode()).iter("{*}word"):
        expected = next(w.strip for line in lines for w in line.words if word.text in (w.text, w.text[::-1]))
        assert [float(word.get(key)) for key in ("xMin", "xMax")] == pytest.approx(expected.spine[:, 0], abs=1)
        assert float(word.get("yMin")) < expected.spine[0, 1] < float(word.get("yMax"))


def test_a_turned_pdf_page_gets_its_text_in_place_and_only_once(read):
    PAGE.image.rotate(90, expand=True).save("flat.pdf")
    with pikepdf.open("flat.pdf") as document:
        document.pages[0].Rotate = 90
        document.save("a.pdf")
    read("a.pdf", "--format", "pdf")
    shutil.copy("out/a.pdf", "b.pdf")
    assert "have text already" in read("b.pdf", "--format", "pdf").text
    left, top, right, bottom = PAGE.boxes[1]
    assert pypdfium2.PdfDocument("out/b.pdf")[0].get_textpage().get_text_bounded(top, left, bottom, right) == LINES[1]


def test_a_stamp_on_a_scanned_pdf_neither_hides_its_text_nor_is_doubled(read):
    stamp = "Downloaded from the library of the old harbour town on a rainy Monday in May"
    page = printed([("Hello", 30, 30), (stamp, 30, 170)], (1100, 220))
    words = [Word(stamp, 1, strip_at(26, page.boxes[1][2], 185))]
    stamped = Page("a", 0, page.image.size, [[Line(stamp, 1, words[0].strip, tuple(words))]])
    pdf.write([(stamped, Scan(np.asarray(page.image), dpi=(200, 200)))], Path("a.pdf"))
    read("a.pdf", "--format", "pdf")
    text = pypdfium2.PdfDocument("out/a.pdf")[0].get_textpage().get_text_range()
    assert sorted(text.split()) == sorted(["Hello", *stamp.split()])


def test_a_pdf_scan_in_bands_is_rendered_at_its_resolution():
    document = pypdfium2.PdfDocument.new()
    page = document.new_page(260, 110)
    for top in range(0, 220, 44):
        band = pypdfium2.PdfImage.new(document)
        band.set_bitmap(pypdfium2.PdfBitmap.from_pil(PAGE.image.crop((0, top, 520, top + 44))))
        band.set_matrix(pypdfium2.PdfMatrix().scale(260, 22).translate(0, 88 - top / 2))
        page.insert_obj(band)
    page.gen_content()
    document.save("a.pdf")
    assert next(scans_in("a.pdf")).size == PAGE.image.size


def test_a_fax_keeps_its_shape_in_a_pdf(read):
    PAGE.image.save("fax.tif", dpi=(200, 100))
    read("fax.tif", "--format", "pdf")
    assert pypdfium2.PdfDocument("out/fax.pdf")[0].get_size() == pytest.approx((520 * 0.36, 220 * 0.72))
