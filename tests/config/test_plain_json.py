import json
from pathlib import Path

import json5
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from loopfuse.core.config.plain_json import as_plain_json

SAMPLES = sorted((Path(__file__).parents[2] / "sample_configs").rglob("*.json5"))

TRICKY = [
    "//",
    "/*",
    "*/",
    ",]",
    ",}",
    "a:",
    "'",
    '"',
    "\\",
    "\n",
    "\r",
    "\u2028",
    " ",
    "é",
    "1",
    "[",
    "{",
    ",",
]
tricky = st.lists(st.sampled_from(TRICKY), max_size=4).map("".join)
values = st.recursive(
    st.none() | st.integers(-2, 20) | tricky,
    lambda inner: (
        st.lists(inner) | st.dictionaries(st.sampled_from(["a", "$b", "true", "1"]) | tricky, inner)
    ),
    max_leaves=5,
)


def assert_same_or_left_to_json5(text):
    try:
        quick = json.loads(as_plain_json(text), object_pairs_hook=list)
    except ValueError:
        return
    assert quick == json5.loads(text, object_pairs_hook=list)


@given(values)
def test_everyday_json5_needs_no_slow_parser(value):
    text = json5.dumps(value, indent=1).replace("\n", " // it's \"a\", ]\r\n/* b: ' // */")
    assert json.loads(as_plain_json(text)) == value


@settings(max_examples=500)
@given(values, st.lists(st.tuples(st.integers(0, 200), tricky), max_size=3))
def test_a_damaged_file_is_never_read_otherwise_than_json5_would(value, slips):
    text = json5.dumps(value, indent=1)
    for place, slip in slips:
        place %= len(text) + 1
        text = text[:place] + slip + text[place:]
    assert_same_or_left_to_json5(text)


@pytest.mark.parametrize(
    "text",
    ["[,]", "{/**/,}", "[1,,]", "[1/**/2]", "{a/**/b:1}", "{1a:1}", "[1]/*", "[1]/*/", "['a\"]", "['\",\"']"],
)
def test_near_misses_are_not_let_through(text):
    with pytest.raises(ValueError):
        json.loads(as_plain_json(text))


@pytest.mark.parametrize("text", ["{a: 'http://b', c: '',}", *map(Path.read_text, SAMPLES)], ids=len)
def test_the_samples_take_the_quick_way(text):
    assert json.loads(as_plain_json(text)) == json5.loads(text)
