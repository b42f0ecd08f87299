from hypothesis import given
from hypothesis import strategies as st

from ignite_cls.config.yaml_text import dump_yaml, parse_yaml

scalars = st.none() | st.booleans() | st.integers(-(10**9), 10**9) | st.floats(allow_nan=False, allow_infinity=False)


texts = st.text(max_size=8) | st.sampled_from(["1e-4", "null", "True", "", "no", "1_000", "<<", "a: b", "#"])


@given(
    st.recursive(
        scalars | texts,
        lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text("abc", min_size=1), inner, max_size=3),
    )
)
def test_what_is_written_reads_back(value):
    assert parse_yaml(dump_yaml({"key": value}), str) == {"key": value}
    assert parse_yaml(f"key: {dump_yaml(value, inline=True)}", str) == {"key": value}
