import zipfile
from pathlib import Path

import pytest

from ignite_cls.errors import UserError
from ignite_cls.support.text_files import read_lines

LINES = ["a.png\tcafé", "中文 😀", " "]


@pytest.mark.parametrize("form", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
@pytest.mark.parametrize("mark", ["", "\ufeff"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_every_unicode_form_reads_alike(form, mark, newline):
    Path("a.txt").write_bytes((mark + newline.join(LINES)).encode(form))
    assert list(read_lines("a.txt")) == LINES


def test_a_byte_order_mark_outranks_the_setting():
    Path("a.txt").write_text("é", encoding="utf-8-sig")
    assert list(read_lines("a.txt", "cp1252")) == ["é"]


def test_what_is_not_text_names_the_file_and_the_setting():
    with zipfile.ZipFile("labels.xlsx", "w") as workbook:
        workbook.writestr("sheet.xml", "a.png")
    Path("unmarked.txt").write_bytes("中\n文\n".encode("utf-16-le"))
    Path("cut.txt").write_bytes("abc".encode("utf-16")[:-1])
    for name in ("labels.xlsx", "unmarked.txt", "cut.txt"):
        with pytest.raises(UserError, match=f"{name}.*Global.encoding"):
            list(read_lines(name))
    assert list(read_lines("unmarked.txt", "utf-16-le")) == ["中", "文"]


@pytest.mark.parametrize("name", ["hex", "klingon"])
def test_an_unknown_encoding_is_refused(name):
    Path("a.txt").write_text("a")
    with pytest.raises(UserError, match=f"'{name}' is not an encoding"):
        list(read_lines("a.txt", name))
