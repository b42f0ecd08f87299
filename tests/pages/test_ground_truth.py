import io
import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from ignite_cls.data.layouts.choosing import dataset_at
from ignite_cls.data.layouts.reading import Hints
from ignite_cls.data.layouts.splits import splits_at
from ignite_cls.data.sources import pages as page_source
from ignite_cls.data.sources.pages import PageDataSet
from ignite_cls.errors import UserError
from ignite_cls.pages.quadrilaterals import read_icdar
from tests.support.printed_pages import LINES, printed
from tests.support.toy_jobs import random_words

PAGE = printed([*LINES, "###", ""], (520, 300))
BOXES = json.dumps([{"transcription": a, "points": b} for a, b in zip(PAGE.texts, PAGE.corners(), strict=True)])
SAVED = {
    "alto 4": {"p.xml": PAGE.alto("p.png")},
    "alto 2 in tenths of a millimetre": {"p.xml": PAGE.alto("C:\\scans\\old.tif", 2, "mm10", 0.85)},
    "alto in a folder, by the name in it": {"alto/0001.xml": PAGE.alto("p.jpg", 3, "inch1200", 4)},
    "alto in UTF-16": {"p.xml": f'<?xml version="1.0" encoding="UTF-16"?>{PAGE.alto()}'.encode("utf-16")},
    "page 2010": {"p.xml": PAGE.page_xml(version="2010-03-19")},
    "page for a larger scan": {"p.xml": PAGE.page_xml(scale=3)},
    "transkribus": {"page/p.xml": PAGE.page_xml("p.png"), "alto/p.xml": PAGE.alto(), "mets.xml": "<mets/>"},
    "icdar 2015": {"gt/gt_p.txt": f"\ufeff{PAGE.icdar()}"},
    "icdar with scripts": {"p.txt": PAGE.icdar("Latin,")},
    "ppocrlabel": {"Label.txt": f"book/p.png\t{BOXES}\n", "fileState.txt": "C:\\book\\p.png\t1\n"},
}


def save(files, folder="data/book", page=PAGE):
    for name, content in {"p.png": b"", **files}.items():
        (file := Path(folder, name)).parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content if isinstance(content, bytes) else content.encode())
    page.image.save(f"{folder}/p.png")


def source_at(place):
    options = dataset_at(Path(place), Hints())
    assert options.pop("name") == "PageDataSet"
    return PageDataSet(**options)


@pytest.mark.parametrize("kind", SAVED)
@pytest.mark.parametrize("place", ["data", "data.zip"])
def test_every_format_gives_the_same_lines(kind, place):
    save(SAVED[kind])
    shutil.make_archive("data", "zip", "data")
    source = source_at(place)
    assert [source.label(row) for row in range(len(source))] == LINES and not source.malformed
    for row, box in enumerate(PAGE.boxes[:3]):
        cut = Image.open(io.BytesIO(source.read(row)))
        expected = np.asarray(PAGE.image.crop(box).resize(cut.size), float)
        assert cut.height == 48 and np.abs(np.asarray(cut) - expected).mean() < 4


def test_each_manuscript_has_its_own_scans_and_each_page_is_decoded_once(monkeypatch):
    for folder in "ab":
        page = printed([folder * 9, folder * 5])
        save({"page/p.xml": page.page_xml()}, f"data/{folder}", page)
    opened, scan_at = [], page_source.scan_at
    monkeypatch.setattr(page_source, "scan_at", lambda *arguments: opened.append(arguments) or scan_at(*arguments))
    source = source_at("data")
    for row in (0, 2, 1, 3, 0):
        assert source.read_for_training(row).size == source.size(row)
    assert [(source.group(row), source.label(row)[0]) for row in (1, 2)] == [("a/p.png", "a"), ("b/p.png", "b")]
    assert len(opened) == 2


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("p.xml", PAGE.alto()[:-30], r"p.xml:7: this is not sound XML"),
        ("p.xml", f'<!DOCTYPE alto [<!ENTITY a SYSTEM "p.png">]>{PAGE.alto()}', "declares entities"),
        ("p.xml", PAGE.alto(unit="cubit"), "MeasurementUnit is 'cubit'"),
        ("p.xml", PAGE.page_xml().replace(',28"', ',nan"'), "p.xml:2: .* are no coordinates"),
        ("p.xml", PAGE.page_xml().replace('imageWidth="520"', 'imageWidth="300"'), "another shape: 520 x 300"),
        ("p.txt", f"{PAGE.icdar()}1,2,3,four", "p.txt:6: expected x1,y1"),
        ("Label.txt", f"p.png\t{BOXES[:-9]}", "Label.txt:1: expected an image's name"),
    ],
)
def test_faults_are_named(name, content, message):
    save({name: content})
    with pytest.raises(UserError, match=message):
        source_at("data").read(0)


def test_lines_whose_scan_is_missing_count_as_lost():
    save({"p.xml": PAGE.alto(), "q.xml": PAGE.alto("q.png")})
    source = source_at("data")
    assert len(source) == 3 and source.malformed[0][0].endswith("q.xml:2") and len(source.malformed) == 3


def saying(text):
    return printed([text], PAGE.image.size)


@pytest.mark.parametrize("b_has_its_own", [False, True])
def test_a_file_without_its_scan_does_not_take_another_manuscripts(b_has_its_own):
    save({"p.xml": saying("of a").alto(), "q.xml": saying("also of a").alto()}, "data/a")
    Path("data/a/p.png").rename("data/a/q.png")
    save({"p.xml": saying("of b").alto()} if b_has_its_own else {}, "data/b")
    source = PageDataSet("data")
    assert [*map(source.label, range(len(source)))] == ["also of a", *["of b"] * b_has_its_own]
    assert [where for where, _ in source.malformed] == ["data/a/p.xml:2"]


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ({"p.xml": saying("right").alto()}, {"page/p.xml": saying("old").page_xml()}),
        ({"page/p.xml": saying("right").page_xml()}, {"out/p.xml": saying("machine").page_xml()}),
        ({"alto/p.xml": saying("right").alto()}, {"page/p.xml": saying("").page_xml()}),
        ({"p.xml": saying("right").alto()}, {"../aside/p.xml": saying("of another book").page_xml()}),
    ],
)
def test_the_nearest_file_with_text_counts_and_init_names_the_other(right, wrong):
    save(right | wrong)
    save({"p.xml": PAGE.alto()}, "data/other")
    for suffix in ("xml", "png"):
        Path(f"data/other/p.{suffix}").rename(f"data/other/q.{suffix}")
    found = splits_at(Path("data"), Hints())
    assert found.train.labels == ["right", *LINES]
    assert any("passed over" in note and next(iter(wrong)).strip(".") in note for note in found.notes)


def test_files_that_are_equally_near_must_agree():
    save({"first/p.xml": saying("one").alto(), "second/p.xml": saying("one").page_xml()})
    assert len(PageDataSet("data")) == 1
    save({"second/p.xml": saying("two").page_xml()})
    with pytest.raises(UserError, match=r"second/p.xml:2 and .*first/p.xml:2 give different texts"):
        PageDataSet("data")


def test_init_names_the_pages_that_it_does_not_use():
    for folder in ("train", "test", "more"):
        save({"p.xml": PAGE.alto()}, f"data/{folder}")
    save({"q.xml": b"", "q.png": Path("data/train/p.png").read_bytes()}, "data/train")
    notes = "\n".join(splits_at(Path("data"), Hints()).notes)
    assert re.search(r"in no split: .*more/p.xml", notes) and re.search(r"1 scans have no ground .*q.png", notes)


def test_a_year_in_a_name_is_no_page_number():
    save({"p-1923.xml": PAGE.alto("p.tif")})
    Path("data/book/p.png").unlink()
    PAGE.image.save("data/book/p.tif")
    assert PageDataSet("data").size(0)[1] == 48


@pytest.mark.parametrize(("word", "sign"), [("exam", "173"), ("exam", "&#173;"), ("exam-", "-"), ("exam", "")])
def test_a_hyphen_at_a_lines_end_is_one_visible_sign(word, sign):
    save({"p.xml": saying(word).alto().replace("</TextLine>", f'<HYP CONTENT="{sign}"/></TextLine>')})
    assert PageDataSet("data").label(0) == "exam-"


@pytest.mark.parametrize("numbering", ['index="{}"', 'custom="readingOrder {{index:{};}}"'])
def test_numbered_lines_come_in_their_order(numbering):
    content = printed(LINES, PAGE.image.size).page_xml()
    for number in (2, 0, 1):
        content = content.replace('custom="kept"', numbering.format(number), 1)
    save({"p.xml": content})
    assert [*map(PageDataSet("data").label, range(3))] == [LINES[1], LINES[2], LINES[0]]


@pytest.mark.parametrize(
    ("line", "corners", "text"),
    [("9,9,7,7,hello", 6, "hello"), ("9,9,7,7,1,000", 6, "1,000"), ("1,000,000", 4, "1,000,000"), ("Latin,a", 4, "a")],
)
def test_what_may_stand_before_a_quadrilaterals_text(line, corners, text):
    (read,) = read_icdar([f"1,2,3,4,5,6,7,8,{line}"], "a.txt").lines
    assert (len(read.polygon), read.text) == (corners, text)


@given(st.lists(st.text('ab ,"1é', min_size=1).map(lambda text: f"x{text}y"), min_size=1, max_size=4))
def test_a_quadrilaterals_text_may_hold_anything(texts):
    page = read_icdar([f"1,2,3,4,5,6,7,8,{text}" for text in texts], "a.txt")
    assert [line.text for line in page.lines] == texts


def test_pages_go_through_init_train_eval_and_audit_as_groups(cli, tiny_pp_ocr):
    words = iter(random_words(150))
    for split, count in (("train", 8), ("test", 2)):
        for number in range(count):
            page = printed([f"{next(words)} {next(words)}" for _ in range(4)], (300, 250))
            save({"p.xml": page.alto()}, f"data/{split}/manuscript{number}", page)
    assert "as ALTO" in cli("init", "data", "--pretrained", tiny_pp_ocr, "--out", "c.yml").text
    assert yaml.safe_load(Path("c.yml").read_text())["Test"]["dataset"]["name"] == "PageDataSet"
    cli("train", "c.yml", "-o", "Global.epoch_num=1", "Train.loader.num_workers=1")
    assert cli("eval", "output/c", "--json").json["num_samples"] in (4, 8)
    assert cli("eval", "output/c", "data/test", "--json").json["num_samples"] == 8
    assert "32" in cli("audit", "c.yml", "--out", "audit").text


def test_a_single_page_is_enough_to_start(cli, tiny_pp_ocr):
    page = printed(random_words(20), (200, 1050))
    save({"p.xml": page.page_xml()}, page=page)
    assert "Eval: 2 of those" in cli("init", "data", "--pretrained", tiny_pp_ocr).out


def test_cut_lines_are_not_taken_for_pages(cli):
    Path("lines").mkdir()
    for number, text in enumerate([*random_words(9), "1,2,3,4,5,6,7,8"]):
        printed([(text, 2, 2)], (200, 32)).image.save(f"lines/{number}.png")
        Path(f"lines/{number}.gt.txt").write_text(text)
    assert dataset_at(Path("lines"), Hints())["name"] == "SidecarDataSet"
    save({"p.xml": PAGE.alto()}, "lines/whole")
    assert "--layout pages" in cli("init", "lines", status=2).text


@pytest.mark.parametrize("folders", [("ch4_{}_images", "ch4_{}_gt"), ("images/{}", "labels/{}"), ("{}/img", "{}/box")])
def test_splits_whose_scans_and_ground_truth_lie_apart(folders):
    for split in ("training", "test"):
        page, (scans, truths) = printed([f"{split} one", f"{split} 2"]), (f"data/{x.format(split)}" for x in folders)
        save({}, scans, page)
        Path(truths).mkdir(parents=True)
        Path(truths, "gt_p.txt").write_text(page.icdar())
    options = dataset_at(Path("data"), Hints(), "test")
    source = PageDataSet(options["data_dir"], options.get("label_files", ()))
    assert [source.label(row) for row in range(len(source))] == ["test one", "test 2"] and "test" in source.name(0)
