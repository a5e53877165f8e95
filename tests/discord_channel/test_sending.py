import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from loopfuse.channels.discord import markup
from loopfuse.sdk import SendError
from tests.support.discord_server import ANN, rate_limit, refusal


async def test_a_rate_limit_is_waited_out_past_the_librarys_five_attempts(server, account):
    server.refusals.extend(rate_limit(0.01) for _ in range(6))
    posted = await account.post("patience")
    assert ([post["id"] for post in server.posts], server.attempts) == ([posted], 7)


async def test_a_lost_answer_does_not_double_the_post(server, account):
    server.answers_to_lose = 1
    posted = await account.post("once")
    assert ([post["id"] for post in server.posts], server.attempts) == ([posted], 2)


async def test_a_missing_permission_is_named_and_not_retried(server, account):
    server.refusals.append(refusal(403, 50013))
    with pytest.raises(SendError, match="Send Messages in Threads"):
        await account.post("hello")
    assert server.attempts == 1


async def test_a_mention_must_be_an_id(server, account):
    with pytest.raises(SendError, match="user ids"):
        await account.post("hello", ("&123",))
    assert server.attempts == 0


async def test_a_reply_stays_text_and_another_bot_reads_it_as_written(server, account):
    text = "# [free](https://example.org/a_b) *now*\n1. <@1> `x`"
    await account.post(text)
    assert server.texts(ANN) == ["\\# \\[free](https://example.org/a_b) \\*now\\*\n1\\. \\<@1> \\`x\\`"]
    assert [facts.text for facts in await account.news()] == [text]


@given(st.lists(st.sampled_from([*"\\*_~|`[]<>#-. \n1a", "https://a", "```"])).map("".join))
@example("https://a\\_")
def test_escaping_loses_nothing_and_never_shrinks_as_text_grows(text):
    assert markup.unescape(markup.escape(text)) == text
    assert len(markup.escape(text[:-1])) <= len(markup.escape(text))


def test_backslashes_inside_code_are_kept():
    code = "`a\\.b` ```\nc\\\\d\n```"
    assert markup.unescape(f"{code} \\*") == f"{code} *"
