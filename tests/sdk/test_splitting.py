import html

import pytest
from hypothesis import given
from hypothesis import strategies as st

from loopfuse import Facts, Reply
from loopfuse.channels.local import LocalChannel
from loopfuse.sdk import SendError
from loopfuse.sdk.splitting import CUT_SHORT, MAX_PARTS, outgoing_parts, split_text

ASKED = Facts("local", "ada", "lobby", "maya", "ada", False)
MEASURES = [len, lambda text: len(text.encode()), lambda text: len(html.escape(text))]


class Narrow(LocalChannel):
    max_message_size = 30


@given(st.text("ab &.\n\r\t。é\u0301\u200d😀", max_size=200), st.integers(12, 60), st.sampled_from(MEASURES))
def test_parts_fit_and_only_spacing_is_lost(text, limit, measure):
    parts = split_text(text, limit, measure, reserved=5)
    assert all(part.strip() and measure(part) <= limit for part in parts)
    assert all(measure(part) <= limit - 5 for part in parts[:1])
    kept, given_text = ("".join(whole.split()) for whole in ("".join(parts), text))
    assert kept == given_text or (len(parts) > MAX_PARTS and given_text.startswith(kept))


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        ("  fits as it is \n", ["  fits as it is \n"]),
        ("first paragraph\n\nab\ncd ef gh", ["first paragraph", "ab\ncd ef gh"]),
        ("One sentence. Then two more", ["One sentence.", "Then two more"]),
        ("exactly twenty chars and on", ["exactly twenty chars", "and on"]),
        ("for item in items:\n    print(item)", ["for item in items:", "    print(item)"]),
        (
            "第一句话有十二个字符那么长。第二句话也不算太短",
            ["第一句话有十二个字符那么长。", "第二句话也不算太短"],
        ),
        ("x" * 19 + "e\u0301x", ["x" * 19, "e\u0301x"]),
        ("x" * 18 + "👩\u200d💻", ["x" * 18, "👩\u200d💻"]),
        (" " * 100 + "late", ["late"]),
        (" \n ", []),
    ],
)
def test_cuts_fall_at_the_best_break(text, parts):
    assert split_text(text, 20) == parts


def test_a_runaway_reply_is_measured_no_more_than_a_long_one():
    def work(length):
        measured = []
        split_text("&" * length, 100, lambda text: measured.append(len(text)) or 5 * len(text))
        return sum(measured)

    assert work(1_000_000) == work(10_000)


def test_a_reply_past_the_cap_says_so_in_the_room():
    parts = outgoing_parts(Narrow(), ASKED, Reply("private " * 1000))
    assert [part.text for part in parts[MAX_PARTS:]] == [CUT_SHORT]


def test_half_a_surrogate_pair_reaches_no_channel():
    assert [part.text for part in outgoing_parts(Narrow(), ASKED, Reply("half: \ud83d"))] == ["half: ?"]


def test_only_the_first_part_pings_and_it_leaves_room_for_that():
    first, *rest = outgoing_parts(Narrow(), ASKED, Reply("x" * 60, ("maya", "maya")))
    assert (first.mentions, len(first.text)) == (("maya",), 30 - len("<@maya> "))
    assert [part.mentions for part in rest] == [(), ()]


def test_no_two_messages_share_a_key():
    parts = [part for _ in range(2) for part in outgoing_parts(Narrow(), ASKED, Reply("x" * 60))]
    assert len({part.key for part in parts}) == 4


def test_mentions_that_fill_the_message_are_refused():
    with pytest.raises(SendError, match="no room"):
        outgoing_parts(Narrow(), ASKED, Reply("hello", ("m" * 40,)))
