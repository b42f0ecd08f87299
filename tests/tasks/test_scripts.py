from hypothesis import given
from hypothesis import strategies as st

from ignite_cls.tasks.recognition.scripts import dictionary_for

KNOWN = list("aZÉß09.€αЖ中文あ，★ ")


def test_a_script_is_kept_whole_with_digits_and_punctuation():
    assert "".join(dictionary_for(KNOWN, set("ab"))) == "aZÉß09.€b "
    assert "".join(dictionary_for(KNOWN, set("中"))) == "09.€中文， "
    assert "".join(dictionary_for(KNOWN, set("7"))) == "09.€7 "


@given(st.sets(st.characters()))
def test_every_character_in_use_has_one_entry(used):
    dictionary = dictionary_for(KNOWN, used)
    assert used <= set(dictionary) <= used | set(KNOWN) and len(set(dictionary)) == len(dictionary)
