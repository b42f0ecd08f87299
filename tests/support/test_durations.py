import pytest
from hypothesis import given
from hypothesis import strategies as st

from ignite_cls import UserError
from ignite_cls.support.durations import seconds_of, spelt


@pytest.mark.parametrize(("text", "seconds"), [("10ms", 0.01), ("2 min", 120), ("1H30m", 5400), ("1.5s", 1.5), (7, 7)])
def test_units(text, seconds):
    assert seconds_of(text, "--time") == seconds


@pytest.mark.parametrize("text", ["", "5", "0s", "-1m", "1,5m", "2 weeks", float("nan")])
def test_what_is_no_length_of_time_is_refused(text):
    with pytest.raises(UserError, match=r"--time: .* with its unit"):
        seconds_of(text, "--time")


@given(st.integers(1, 10**6))
def test_what_is_spelt_reads_back(seconds):
    assert seconds_of(spelt(seconds), "") == seconds
