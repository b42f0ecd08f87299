import csv
import io
import json
import unicodedata
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from ignite_cls.data.readers.columns import Columns
from ignite_cls.data.sources.label_files import LabelFile
from ignite_cls.errors import UserError

ROWS = [("a.jpg", "007"), ("sub/my é.PNG", 'say "hi", ok'), ("c.jpg", "two  words"), ("d.jpg", "x;y")]


def as_csv(rows, **dialect):
    file = io.StringIO()
    csv.writer(file, **dialect).writerows(rows)
    return file.getvalue()


def read(content, encoding="utf-8", **options):
    Path("labels.txt").write_bytes(content.encode(encoding))
    source = LabelFile(Path("labels.txt"), **options)
    return [(source.key(row), source.label(row)) for row in range(len(source))], source.malformed


TABS = "".join(f"{name}\t{label}\n" for name, label in ROWS)


DIALECTS = {
    "tabs": TABS,
    "more columns": TABS.replace("\n", "\tignored\n"),
    "backslashes": TABS.replace("/", "\\"),
    "blank rows": "\n\t\n" + TABS.replace("\n", "\n  \n,,\n").rstrip("\n, "),
    "header": "path\tlabel\n" + TABS,
    "title": "Labels, March 2024\n\nBild\tText\n" + TABS,
    "quoted tabs": as_csv(ROWS, delimiter="\t", quoting=csv.QUOTE_ALL),
    "commas": as_csv(ROWS),
    "all quoted": as_csv([("filename", "words"), *ROWS, ("", "")], quoting=csv.QUOTE_ALL),
    "semicolons": "sep=;\n" + as_csv(ROWS, delimiter=";"),
    "unquoted commas": TABS.replace("\t", ","),
    "pandas index": as_csv([("", "file", "text"), *((k, *row) for k, row in enumerate(ROWS))]),
    "label first": as_csv([("label", "image", "split"), *((label, name, "train") for name, label in ROWS)]),
    "spaces": TABS.replace("\t", " "),
    "icdar": "".join(f"{name}, {json.dumps(label)}\n" for name, label in ROWS),
    "json lines": "".join(json.dumps({"filename": name, "text": label}) + "\n" for name, label in ROWS),
}


@pytest.mark.parametrize("dialect", DIALECTS)
def test_dialects(dialect):
    for encoding, newline in (("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("utf-16-le", "\r")):
        assert read(DIALECTS[dialect].replace("\r\n", "\n").replace("\n", newline), encoding) == (ROWS, [])


labels = st.text(st.characters(exclude_categories=["Cs", "Cc"]), min_size=1, max_size=12)


tables = st.lists(
    st.tuples(st.from_regex(r"[a-z][a-z 0-9]{0,5}\.(jpg|PNG)", fullmatch=True), labels), min_size=1, max_size=6
)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(tables)
def test_any_label_survives(rows):
    assert read("".join(f"{name}\t{label}\n" for name, label in rows))[0] == rows
    assert read(as_csv(rows, quoting=csv.QUOTE_ALL))[0] == rows
    assert read("".join(json.dumps({"path": name, "label": label}) + "\n" for name, label in rows))[0] == rows


def test_tabs_have_no_quoting():
    assert read('a.jpg\t"quoted" \nb.jpg\t"\n')[0] == [("a.jpg", '"quoted" '), ("b.jpg", '"')]


def test_one_odd_row_does_not_change_how_the_others_are_read():
    assert read('a.png, "x"\nb.png,"y"\nc.png, "z"\n')[0] == [("a.png", "x"), ("b.png", "y"), ("c.png", "z")]


def test_a_comment_does_not_hide_json_lines():
    rows, malformed = read('# exported\n{"filename": "a.jpg", "text": "x"}\n')
    assert (rows, malformed) == ([("a.jpg", "x")], [])


def test_bad_lines_are_kept_with_their_numbers():
    rows, malformed = read("a.jpg\tx\nb.jpg\ty\n\nc.jpg\nd.jpg\tz\n")
    assert len(rows) == 3 and [where for where, _ in malformed] == ["labels.txt:4"]


def test_three_unnamed_columns_are_ambiguous():
    with pytest.raises(UserError, match=r"labels.txt:1: every row has 3 fields.*label_column"):
        read("a.jpg,1,50\nb.jpg,2,75\n")
    assert read("a.jpg,1,50\nb.jpg,2,75\n", columns=Columns(label=2))[0] == [("a.jpg", "1"), ("b.jpg", "2")]


@pytest.mark.parametrize("encoding, text", [("cp1252", "café"), ("gb18030", "我们的图像里有很多中文文字需要识别")])
def test_a_legacy_encoding_is_refused_until_it_is_named(encoding, text):
    content = f"a.jpg\tplain\nb.jpg\t{text}\n"
    with pytest.raises(UserError, match=r"labels.txt:2: .*Global.encoding"):
        read(content, encoding)
    assert LabelFile(Path("labels.txt"), encoding=encoding).label(1) == text


def test_an_endless_line_is_refused():
    with pytest.raises(UserError, match=r"labels.txt:2: the line is longer than 100,000"):
        read("a.jpg\tx\n" + "y" * 3_000_000)


@pytest.mark.parametrize("on_disk, in_file", [("NFC", "NFD"), ("NFD", "NFC")])
def test_accents_match_in_either_form(on_disk, in_file):
    Path(unicodedata.normalize(on_disk, "é.jpg")).write_bytes(b"picture")
    read(unicodedata.normalize(in_file, "é.jpg\tx"))
    assert LabelFile(Path("labels.txt")).read(0) == b"picture"


FIELD = st.text(st.sampled_from("ab 1,;\"'é"), min_size=1, max_size=8).filter(lambda text: text.strip() == text)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.tuples(FIELD, FIELD), min_size=1, max_size=6), st.permutations(range(3)), st.sampled_from(",;"))
def test_named_columns_read_back_in_any_order(values, order, separator):
    rows = [("picture", "answer", "note"), *((f"{n}.png", *pair) for n, pair in enumerate(values))]
    content = as_csv([[row[k] for k in order] for row in rows], delimiter=separator)
    found, malformed = read(content, columns=Columns("picture", "answer"))
    assert (found, malformed) == ([row[:2] for row in rows[1:]], [])


def test_a_positional_guess_says_which_column_it_took(caplog):
    with caplog.at_level("INFO", "ignite_cls"):
        rows, _ = read("filename\tspecies\tcolour\na.jpg\tcat\tred\nb.jpg\tdog\tred\n")
    assert rows == [("a.jpg", "cat"), ("b.jpg", "dog")] and "the labels are column species" in caplog.text


@pytest.mark.parametrize(
    "heading, value",
    [("split", lambda n: ["train", "val"][n % 2]), ("id", str), ("mask", "m/{}.png".format), ("width", "6{}".format)],
)
def test_and_stops_where_that_column_is_evidently_no_label(heading, value):
    rows = [f"{n}.jpg,{value(n)},{['cat', 'dog'][n % 2]}\n" for n in range(12)]
    with pytest.raises(UserError, match=r"label_column(.|\n)*species: 'cat', 'dog'"):
        read(f"filename,{heading},species\n" + "".join(rows))


def test_a_row_of_units_below_the_header_is_passed_over():
    rows, _ = read("filename,cat,dog\n,(0/1),(0/1)\na.jpg,0,1\nb.jpg,1,0\n", columns=Columns(label=["cat", "dog"]))
    assert rows == [("a.jpg", "dog"), ("b.jpg", "cat")]
