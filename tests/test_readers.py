import csv
import io
import json
import os
import unicodedata
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from PIL import Image

from ignite_cls.data.readers.class_list import read_class_list
from ignite_cls.data.readers.dictionary import read_dictionary
from ignite_cls.data.sources.files import ImageFolder, LabelFile
from ignite_cls.errors import UserError
from ignite_cls.findings import Findings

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
    assert (rows, malformed) == ([("a.jpg", "x")], [("labels.txt:1", "it is not valid JSON")])


def test_bad_lines_are_kept_with_their_numbers():
    rows, malformed = read("a.jpg\tx\nb.jpg\ty\n\nc.jpg\nd.jpg\tz\n")
    assert len(rows) == 3 and [where for where, _ in malformed] == ["labels.txt:4"]


def test_three_unnamed_columns_are_ambiguous():
    with pytest.raises(UserError, match=r"labels.txt:1: every row has 3 fields.*label_column"):
        read("a.jpg,1,50\nb.jpg,2,75\n")
    assert read("a.jpg,1,50\nb.jpg,2,75\n", label_column=2)[0] == [("a.jpg", "1"), ("b.jpg", "2")]


@pytest.mark.parametrize("encoding, text", [("cp1252", "café"), ("gb18030", "我们的图像里有很多中文文字需要识别")])
def test_a_legacy_encoding_is_named_and_can_be_set(encoding, text):
    content = f"a.jpg\tplain\nb.jpg\t{text}\n"
    with pytest.raises(UserError, match=f"labels.txt:2: .*{encoding}.*{text}"):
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


@pytest.mark.parametrize(
    "content",
    [
        "sea lion\nant\n\n007\n",
        "\ufeffclass\r\nsea lion \r\nant\r\n007",
        "sea lion,0.0\nant,1.0\n007,2.0",
        "ant 1\nsea lion 0\n007 2\n",
        'name,index\n"sea lion",0\nant,1\n007,2\n,\n',
        "Classes\n\nid;name\n1;sea lion\n2;ant\n3;007\n",
    ],
)
def test_class_lists(content):
    Path("classes.txt").write_bytes(content.encode())
    assert read_class_list("classes.txt").names == ["sea lion", "ant", "007"]


def test_numbers_in_class_names_stay_and_faults_are_located():
    for names in (["grade 1", "grade 2"], ["class_0", "class_1"], ["Boeing 747", "Airbus 320"]):
        Path("classes.txt").write_text("\n".join(names))
        assert read_class_list("classes.txt").names == names
    for content, message in (
        ("a\nb\na", "classes.txt:3: 'a' is also on line 1"),
        ("a 0\nb 2", "classes.txt:2: index 2"),
        ("name,id,note\na,0,x\nb,1,y", "classes.txt:2: .* two columns"),
    ):
        Path("classes.txt").write_text(content)
        with pytest.raises(UserError, match=message):
            read_class_list("classes.txt")


def test_dictionaries_keep_every_line_and_name_the_odd_ones():
    Path("dict.txt").write_bytes("a\r\n\u3000\r\n\r\na".encode("utf-16"))
    findings = Findings()
    assert read_dictionary("dict.txt", True, findings) == ["a", "\u3000", "", "a", " "]
    assert "dict.txt:4" in findings.found[0].message and "dict.txt:3" in findings.found[1].message


def test_real_dictionaries(real_data):
    folder = real_data("text_formats") / "dicts/openocr"
    built_in = read_dictionary("./tools/utils/EN_symbol_dict.txt", False, Findings())
    assert built_in == read_dictionary(str(folder / "EN_symbol_dict.txt"), False, Findings())
    assert len(read_dictionary(str(folder / "ppocr_keys_v1.txt"), True, Findings())) == 6624


def test_folders_follow_links_and_ignore_litter():
    names = ["d/cat/A.JPG", "d/cat/deep/b.png", "elsewhere/c.jpeg"]
    names += ["d/cat/._A.JPG", "d/__MACOSX/cat/x.jpg", "d/.ipynb_checkpoints/x.jpg", "d/cat/.ipynb_checkpoints/x.jpg"]
    for name in names:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (2, 2)).save(name, "PNG")
    for name in ("d/.DS_Store", "d/cat/Thumbs.db"):
        Path(name).touch()
    os.symlink("../elsewhere", "d/dog")
    os.symlink("..", "d/cat/loop")
    source = ImageFolder("d")
    found = [(source.key(row), source.label(row)) for row in range(len(source))]
    assert (found, source.malformed) == ([("cat/A.JPG", "cat"), ("cat/deep/b.png", "cat"), ("dog/c.jpeg", "dog")], [])
