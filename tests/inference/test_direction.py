import unicodedata

import pytest
from bidi import get_display
from hypothesis import given, settings
from hypothesis import strategies as st

from ignite_cls.inference.text.direction import mirrored, page_order, reading_order

PRICE, COFFEE, PEACE = "السعر", "قهوة", "שלום"
LINES = [
    f"{PRICE} 1,250",
    f"{COFFEE} café",
    f"{PRICE} 50%",
    f"{PRICE} ١٬٢٥٠٫٥ {COFFEE}",
    f"{PRICE} ۱۲۳ ۴۵",
    f"{PRICE} 2020-01-05 {COFFEE} iPhone 12",
    f"{PEACE} 2020-01-05 $3.50",
    f"{COFFEE} (café au lait) [{PRICE}]",
    f"{COFFEE} f(x) {PRICE} 12:30.",
    f"café {COFFEE}",
    "مُحَمَّد 12",
    "١٢ ٣٤",
    "Hello, 12 (a)!",
    "",
]


@pytest.mark.parametrize("text", LINES)
def test_a_line_comes_back_from_the_page(text):
    back, positions = reading_order(page_order(text))
    assert back == text and sorted(positions) == list(range(len(text)))


def test_numbers_and_latin_words_keep_their_order_and_brackets_their_shape():
    assert page_order(f"{PRICE} 1,250") == f"1,250 {PRICE[::-1]}"
    assert page_order(f"{COFFEE} café") == f"café {COFFEE[::-1]}"
    assert page_order(f"({COFFEE})") == f"({COFFEE[::-1]})"
    assert reading_order(f"12 {PEACE[::-1]}")[1] == [6, 5, 4, 3, 2, 0, 1]


TOKENS = [
    PRICE,
    PEACE,
    "مُحَمَّد",
    "café",
    "USB",
    "A4",
    "f(x)",
    "1,250",
    "50%",
    "-5",
    "3-4",
    "١٢",
    "۱۲",
    "$7",
    "(ab)",
    "-",
    "!",
]
lines = st.lists(st.sampled_from(TOKENS), max_size=7).map(lambda tokens: " ".join([COFFEE, *tokens]))


@settings(max_examples=300)
@given(lines | st.text(max_size=12).map(lambda text: COFFEE + text))
def test_the_page_is_the_librarys_but_for_mirrored_glyphs(text):
    if not any(unicodedata.bidirectional(character) in ("B", "S", "") for character in text):
        # The library's versions differ on which side of its letter a mark stands.
        pages = page_order(text), get_display(text, base_dir="R")
        pairs = zip(*([each for each in page if unicodedata.category(each)[0] != "M"] for page in pages), strict=True)
        assert all(ours in (theirs, mirrored(theirs)) for ours, theirs in pairs)


@settings(max_examples=300)
@given(lines)
def test_what_is_read_from_a_page_looks_like_that_page(text):
    assert page_order(reading_order(page_order(text))[0]) == page_order(text)
