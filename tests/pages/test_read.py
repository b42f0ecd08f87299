import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pypdfium2
import pytest
from lxml import etree
from PIL import Image
from pypxml import PageType, PageXML
from rapidfuzz.distance import Levenshtein

from ignite_cls import Predictor
from ignite_cls.data.sources.pages import PageDataSet
from ignite_cls.inference.results import Prediction
from ignite_cls.pages.quadrilaterals import read_icdar
from ignite_cls.pages.reader import PageReader
from ignite_cls.pages.results import Line, Page, Word
from ignite_cls.pages.scans import Scan, scans_in
from ignite_cls.pages.scoring import PageScores
from tests.support.paths import PYTHON
from tests.support.pp_ocr import real_pp_ocr
from tests.support.printed_pages import LINES, detector_file, printed, strip_at
from tests.support.servers import serving

PAGE, OTHER = printed(LINES), printed(["Another page"])


def test_skewed_turned_and_large_pages(read):
    Path("in/deep").mkdir(parents=True)
    for degrees in (7, 90, 180):
        PAGE.image.rotate(degrees, Image.Resampling.BICUBIC, True, fillcolor="white").save(f"in/deep/{degrees}.png")
    PAGE.image.resize((3120, 1320)).save("in/large.png")
    Image.new("L", (60, 40), 255).save("in/blank.png")
    read("in")
    texts = {file.relative_to("out").as_posix(): file.read_text().splitlines() for file in Path("out").rglob("*.txt")}
    assert texts == dict.fromkeys(["deep/7.txt", "deep/90.txt", "deep/180.txt", "large.txt"], LINES) | {"blank.txt": []}


def test_words_have_their_places_and_far_fragments_are_joined(read):
    page = printed([("Green tea", 20, 30), ("4.50", 420, 30), ("Total", 20, 80), ("9.00", 420, 80)])
    page.image.save("receipt.png")
    read("receipt.png", "--format", "json")
    (record,) = json.loads(Path("out/receipt.json").read_text())
    assert record["text"] == "Green tea 4.50\nTotal 9.00"
    price = record["lines"][0]["words"][2]
    assert price["box"] == pytest.approx(page.boxes[1], abs=9) and price["confidence"] > 0.9
    read("receipt.png", "--pattern", r"[a-zA-Z ]+|\d\d\d")
    assert Path("out/receipt.txt").read_text().split("\n") == ["Green tea", "450", "Total", "900", ""]


@pytest.mark.parametrize("name", ["book.tif", "book.pdf"])
def test_several_pages_in_every_format(read, name):
    PAGE.image.save(name, save_all=True, append_images=[OTHER.image.copy()])
    read(name)
    assert Path("out/book.txt").read_text() == "\n".join(LINES) + "\n\fAnother page\n"
    for format in ("alto", "page"):
        read(name, "--format", format, "--force")
        files = sorted(Path("out").glob("*.xml"))
        source = PageDataSet(".", ["out"])
        assert [source.label(row) for row in range(len(source))] == [*LINES, "Another page"]
        assert Predictor(real_pp_ocr("v6"))(source.read(3)).text == "Another page"
        assert [file.name for file in files] == (
            ["book.xml"] if format == "alto" else ["book-0001.xml", "book-0002.xml"]
        )
        for file in files:
            file.unlink()
    read(name, "--format", "pdf")
    assert [page.get_textpage().get_text_range().split() for page in pypdfium2.PdfDocument("out/book.pdf")] == [
        " ".join(LINES).split(),
        ["Another", "page"],
    ]
    for before, after in zip(scans_in(name), pypdfium2.PdfDocument("out/book.pdf"), strict=True):
        (picture,) = after.get_objects([pypdfium2.raw.FPDF_PAGEOBJ_IMAGE])
        assert np.array_equal(picture.get_bitmap().to_pil().convert("RGB"), before.pixels)


def test_other_libraries_read_the_xml(read):
    read("p.jpg", "--format", "alto")
    command = [PYTHON, "-c", "from alto_tools.alto_tools import main; main()", "out/p.xml", "-t"]
    assert subprocess.check_output(command, text=True).split() == " ".join(LINES).split()
    read("p.jpg", "--format", "page", "--force")
    lines = PageXML.open("out/p.xml").find_all(pagetype=PageType.TextLine, depth=-1)
    assert [line.find(pagetype=PageType.TextEquiv).find(pagetype=PageType.Unicode).text for line in lines] == LINES
    read("p.jpg", "--format", "hocr")
    lines = etree.parse("out/p.hocr").iterfind(".//*[@class='ocr_line']")
    assert ["".join(line.itertext()).strip() for line in lines] == LINES


@pytest.mark.parametrize("old", [["old words", "old", ""], ["", "", ""]])
@pytest.mark.parametrize("kind", ["alto", "page_xml"])
def test_a_given_file_comes_back_filled_in(read, kind, old):
    blank = printed(LINES)
    blank.texts = old
    Path("p.xml").write_text(content := getattr(blank, kind)(scale=2))
    read("p.jpg", "--lines")
    source, written = PageDataSet(".", ["out"]), Path("out/p.xml").read_text()
    assert [source.label(row) for row in range(3)] == LINES and "old" not in written.replace("bold", "")

    def rest_of(xml):
        root = etree.fromstring(xml.encode())
        etree.strip_elements(root, "{*}String", "{*}SP", "{*}TextEquiv")
        return etree.tostring(root)

    assert rest_of(written) == rest_of(content) and Path("p.xml").read_text() == content
    assert 'bold="true"/><TextEquiv' not in written


def test_nothing_is_overwritten_and_a_bad_file_harms_no_other(read, cli, classifier_run):
    Path("bad.pdf").write_bytes(b"%PDF-1.4 and no more")
    assert "bad.pdf: it is damaged" in read("bad.pdf", "p.jpg", status=2).text
    assert [file.name for file in Path("out").iterdir()] == ["p.txt"]
    assert "--force" in read("p.jpg", status=2).text
    shutil.copy("p.jpg", "p.jpeg")
    assert "would both be written" in read("p.jpg", "p.jpeg", "--force", status=2).text
    assert "no ALTO or PAGE file" in read("p.jpg", "--lines", status=2).text
    shutil.copy("p.jpg", "out")
    Path("out/p.xml").write_text(PAGE.alto())
    assert "is an input" in read("out/p.jpg", "--lines", "--force", status=2).text
    assert "a classifier" in cli("read", classifier_run, "p.jpg", "--lines", "--out", "b", status=2).text
    model = real_pp_ocr("v6")
    assert "no PP-OCR detector" in cli("read", model, "p.jpg", "--detector", model, "--out", "b", status=2).text


def test_the_file_of_the_format_asked_for_is_filled_in_and_never_replaced(read, cli):
    for folder, content in (("page", PAGE.page_xml()), ("alto", PAGE.alto())):
        Path(folder).mkdir()
        Path(folder, "p.xml").write_text(content)
    read("p.jpg", "--lines", "--format", "alto")
    assert 'ID="b" LANG="en"' in Path("out/p.xml").read_text()
    options = "--lines", "--format", "alto", "--out", "alto", "--force"
    assert "is an input" in cli("read", real_pp_ocr("v6"), "p.jpg", *options, status=2).text


@pytest.mark.parametrize("file", ["scans/0001_p.xml", "scans/PAGE/p.xml", "page/p.jpg.xml"])
def test_lines_are_found_where_training_finds_them(read, file):
    for path in (Path(file), Path("scans/p.jpg")):
        path.parent.mkdir(parents=True, exist_ok=True)
    shutil.move("p.jpg", "scans")
    Path(file).write_text(PAGE.page_xml("p.jpg"))
    read("scans/p.jpg", "--lines", "--format", "text")
    assert Path("out/p.txt").read_text().splitlines() == LINES


def test_a_books_numbered_files_are_filled_in_and_clash_with_nothing(read):
    PAGE.image.save("book.tif", save_all=True, append_images=[OTHER.image.copy()])
    Path("book-0001.xml").write_text(PAGE.page_xml("book.tif"))
    Path("book-0002.xml").write_text(printed([]).page_xml("book.tif"))
    read("book.tif", "--lines")
    assert all("a note" in Path(f"out/book-000{number}.xml").read_text() for number in (1, 2))
    OTHER.image.save("book-0001.png")
    assert "would both be written" in read("book.tif", "book-0001.png", "--format", "page", "--force", status=2).text


@pytest.mark.parametrize("format", ["alto", "page"])
def test_new_xml_names_its_schema(read, format):
    read("p.jpg", "--format", format)
    root = etree.parse("out/p.xml").getroot()
    namespace, schema = root.get("{http://www.w3.org/2001/XMLSchema-instance}schemaLocation").split()
    assert namespace == etree.QName(root).namespace and schema.endswith(".xsd")


def test_right_to_left_quadrilaterals_are_scored_from_the_right():
    marked = read_icdar(["0,0,9,0,9,9,0,9,שתיים", "0,0,9,0,9,9,0,9,אחד"], "a.txt")
    left, right = Word("שתיים", 1, strip_at(20, 200, 30)), Word("אחד", 1, strip_at(230, 400, 30))
    along = Page("a", 0, (500, 60), [[Line(word.text, 1, word.strip, (word,)) for word in (left, right)]])
    found = Page("a", 0, (500, 60), [[Line("אחד שתיים", 1, strip_at(20, 400, 30), (right, left))]])
    scores = PageScores(Levenshtein.distance)
    scores.add(marked, along, found)
    assert scores.result()["cer"] == 0


def test_right_to_left_lines_and_columns(tiny_pp_ocr):
    """Each fragment's grey level says which word stands there."""
    words, pixels = ["אחד", "שתיים", "שלוש", "ארבע", "חמש", "שש", "שבע", "שמונה"], np.zeros((300, 900), np.uint8)
    places = [(600, 860, 30), (40, 500, 30), *((x, x + 380, y) for x in (480, 40) for y in (100, 150, 200))]
    for level, (left, right, y) in enumerate(places):
        pixels[y - 20 : y + 20, left - 9 : right + 9] = level

    predictor = Predictor(tiny_pp_ocr)

    class Reader:
        model, prepare = predictor.model, predictor.prepare

        def answer(self, prepared):
            return [Prediction(words[view.loaded[0][24, 99, 0]], 1.0) for ((view,),) in prepared]

        def find(self, pixels):
            return [strip_at(*place) for place in sorted(places)]

    page = PageReader(Reader()).with_detector(Reader(), Scan(pixels), None)
    assert page.text.split("\n") == [" ".join(words[:2]), *words[2:]]


def test_eval_tells_the_detectors_errors_from_the_recognisers(cli):
    Path("data").mkdir()
    page = printed([*LINES, "###"], (520, 250))
    page.image.save("data/p.png")
    page.texts[0], page.boxes[1] = "The ferry leaves at sevem", (300, 200, 500, 240)  # a wrong label, and a blank place
    Path("data/p.xml").write_text(page.page_xml())
    scores = cli("eval", real_pp_ocr("v6"), "data", "--detector", detector_file(), "--json").json
    characters, moved = sum(map(len, LINES)), len(LINES[1])
    assert (scores["missed_lines"], scores["extra_words"], scores["lines"]) == (1, 5, 3)
    assert scores["cer"] == pytest.approx(1 / (characters + 2))
    assert scores["cer_given_lines"] == pytest.approx((1 + moved) / characters)
    assert scores["cer_by_place"] == pytest.approx((1 + 2 * moved) / characters)


def test_the_server_reads_pages(read):
    read("p.jpg", "--format", "json")
    blank = Image.new("1", (9, 9))
    blank.save("long.tif", save_all=True, append_images=[blank] * 50)
    with serving(real_pp_ocr("v6"), "--detector", detector_file()) as server:
        status, records = server.send_form("/read", {"p.jpg": Path("p.jpg").read_bytes(), "b.png": b"none"})
        assert server.ask("/read", Path("long.tif").read_bytes())[0] == 413
    assert status == 200 and records[0] == json.loads(Path("out/p.json").read_text())[0]
    assert records[1] == {"path": "b.png", "error": "it is not an image"}


def test_it_needs_no_torch():
    PAGE.image.save("p.png")
    absent = "import sys; sys.modules.update(dict.fromkeys(['torch', 'ignite', 'scipy', 'cv2', 'rapidfuzz']))"
    command = f"{absent}; from ignite_cls.commands import main; sys.exit(main())"
    options = ["p.png", "--detector", detector_file(), "--format", "pdf", "--out", "."]
    subprocess.run([PYTHON, "-c", command, "read", real_pp_ocr("v6"), *options], check=True)
    assert LINES[0] in pypdfium2.PdfDocument("p.pdf")[0].get_textpage().get_text_range()
