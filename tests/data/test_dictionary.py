from pathlib import Path

from ignite_cls.data.readers.dictionary import read_dictionary
from ignite_cls.support.findings import Findings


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
