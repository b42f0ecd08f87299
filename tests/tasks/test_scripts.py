from hypothesis import given
from hypothesis import strategies as st

from ignite_cls.tasks.recognition.scripts import characters_to_train

KNOWN = list("aZÉß09.€αЖ中文あ，★ ")


def test_a_script_is_kept_whole_with_digits_and_punctuation():
    assert "".join(characters_to_train(KNOWN, set("ab"))) == "aZÉß09.€b "
    assert "".join(characters_to_train(KNOWN, set("中"))) == "09.€中文， "
    assert "".join(characters_to_train(KNOWN, set("7"))) == "09.€7 "


@given(st.sets(st.characters()))
def test_every_character_in_use_has_one_entry(used):
    dictionary = characters_to_train(KNOWN, used)
    assert used <= set(dictionary) <= used | set(KNOWN) and len(set(dictionary)) == len(dictionary)
