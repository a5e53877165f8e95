"""The transport's outgoing half, against real Synapse."""

import nio
import pytest

from loopfuse.channels.matrix import MatrixChannel
from loopfuse.sdk import SendError


async def test_a_reply_is_plain_text_and_pings_only_whom_it_names(connect, person, bot, room):
    account = await connect(bot)
    text = f"@room {person.id} <b>&\nbye"
    await account.say(room, text)
    await account.say(room, text, mentions=(person.id,))
    quiet, pinging = (event["content"] for event in person.messages(room))
    assert quiet == {"msgtype": "m.text", "body": text, "m.mentions": {}, "loopfuse.bot": True}
    assert (pinging["body"], pinging["m.mentions"]) == (text, {"user_ids": [person.id]})
    assert pinging["formatted_body"] == (
        f'<a href="https://matrix.to/#/{person.id}">{person.id}</a> @room {person.id} &lt;b&gt;&amp;<br>bye'
    )


async def test_a_reply_stays_in_its_thread_and_is_echoed_as_a_bots(connect, person, bot, room):
    account = await connect(bot)
    root = person.say(room, "root")
    question = await account.hears(person.say(room, "question", thread=root))
    echo = await account.hears(await account.say(question, "answer"))
    assert (echo.thread, echo.sender, echo.sender_is_bot) == (root, bot.id, True)
    assert person.messages(room, bot)[0]["content"]["m.relates_to"]["m.in_reply_to"] == {
        "event_id": question.id
    }


async def test_a_lost_answer_does_not_double_the_reply(connect, person, bot, room, monkeypatch):
    account = await connect(bot)
    room_send = nio.AsyncClient.room_send

    async def posted_but_unanswered(*arguments, **options):
        monkeypatch.setattr(nio.AsyncClient, "room_send", room_send)
        await room_send(*arguments, **options)
        raise ConnectionResetError

    monkeypatch.setattr(nio.AsyncClient, "room_send", posted_but_unanswered)
    first = await account.say(room, "same", key="a/b")
    second = await account.say(room, "same", key="a/c")
    assert [event["event_id"] for event in person.messages(room)] == [first, second]


async def test_a_rate_limit_is_waited_out(connect, synapse, person, bot, room, caplog):
    synapse.limit_rate(bot, per_second=2, burst=1)
    account = await connect(bot)
    for text in "ab":
        await account.say(room, text)
    assert person.texts(room) == ["a", "b"]
    assert "Got 429 response" in caplog.text


async def test_a_refusal_is_raised_with_its_cause(connect, bot, room):
    account = await connect(bot)
    with pytest.raises(SendError, match="413 'M_TOO_LARGE'"):
        await account.say(room, "x" * 66_000)
    with pytest.raises(SendError, match="not in that room"):
        await account.say("!elsewhere:localhost", "hi")
    bot.leave(room)
    with pytest.raises(SendError, match="403 'M_FORBIDDEN'"):
        await account.say(room, "hi")


@pytest.mark.parametrize("encrypted", [False, True])
async def test_the_largest_reply_fits_whatever_it_is_made_of(connect, person, bot, encrypted):
    room = person.create_room(bot, encrypted=encrypted)
    account = await connect(bot)
    channel = MatrixChannel()
    question = await account.hears(person.say(room, "question", thread=person.say(room, "root")))
    crowd = tuple(f"@colleague-{number}:chat.example.org" for number in range(30))
    for character in 'a&"\n\x01я😀':
        text = character * (channel.max_message_size // channel.measure(character))
        assert channel.measure(text) <= channel.max_message_size
        assert (await account.hears(await account.say(question, text, crowd))).text == text
