import json
from pathlib import Path

import pytest

from ignite_cls.data.readers.class_list import read_class_list
from ignite_cls.errors import UserError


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


@pytest.mark.parametrize(
    "content, codes",
    [
        (["sea lion", "ant"], []),
        ({"1": "ant", "0": "sea lion"}, []),
        ({"ant": 1, "sea lion": 0}, []),
        ({"id2label": {"0": "sea lion", "1": "ant"}, "hidden_size": 8}, []),
        ({"0": ["n02", "sea lion"], "1": ["n01", "ant"]}, ["n02", "n01"]),
        ({"10": "ant", "9": "sea lion"}, ["9", "10"]),
    ],
)
def test_json_maps(content, codes):
    Path("classes.json").write_text(json.dumps(content), encoding="utf-16")
    found = read_class_list("classes.json")
    assert (found.names, found.codes) == (["sea lion", "ant"], codes)
