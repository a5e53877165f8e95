"""Payloads, parsed by the real library, to facts."""

import pytest
from telegram import Bot, Update

from loopfuse import Facts
from loopfuse.channels.telegram.events import UpdateReader
from tests.support.telegram_server import (
    ANN,
    BOB,
    GROUP,
    PERSON,
    PHOTO,
    in_topic,
    message,
    private_chat,
    token,
    update,
    user,
)

CHANNEL = {"id": -1009, "type": "channel", "title": "News"}
TOPIC_ROOT = message(ANN, None, message_id=9, forum_topic_created={"name": "Plans", "icon_color": 1})


@pytest.fixture
async def read(server):
    async with Bot(token(ANN), base_url=f"{server.url}/bot") as bot:
        reader = UpdateReader(bot, "main")
        yield lambda posted, kind="message": reader.read(Update.de_json(update(posted, kind), bot))


def test_a_bots_message_in_a_topic(read):
    facts = read(message(BOB, "hi @ann_bot", message_id=12, **in_topic(9)))
    assert facts == Facts(
        "telegram", "main", "-1001234567890", "7002", "7001", True, "12", "hi @ann_bot", "9", True, 1.7e9
    )


@pytest.mark.parametrize(
    ("posted", "kind", "sender"),
    [
        (
            message(user(1087968824, "GroupAnonymousBot", is_bot=True), "hi", sender_chat=GROUP),
            "message",
            GROUP,
        ),
        (message(user(136817688, "Channel_Bot", is_bot=True), "hi", sender_chat=CHANNEL), "message", CHANNEL),
        (message(None, "hi", chat=CHANNEL, sender_chat=CHANNEL), "channel_post", CHANNEL),
        (message(None, "hi", chat=CHANNEL), "channel_post", CHANNEL),
        (message(PERSON, "hi", via_bot=BOB), "message", PERSON),
    ],
)
def test_anonymous_admins_channels_and_users_of_inline_bots_are_people(read, posted, kind, sender):
    facts = read(posted, kind)
    assert (facts.sender, facts.sender_is_bot) == (str(sender["id"]), False)


def test_a_chain_of_replies_is_no_topic(read):
    assert read(message(BOB, "hi", message_thread_id=4)).thread is None


def test_an_ephemeral_post_has_no_id(read):
    assert read(message(BOB, "hi", message_id=0)).id is None


def test_an_edit_has_its_originals_id_and_its_own_time(read):
    facts = read(message(BOB, "new", message_id=3, edit_date=1_700_000_060), "edited_message")
    assert (facts.is_edit, facts.id, facts.text, facts.timestamp) == (True, "3", "new", 1_700_000_060)


def test_a_business_chat_is_apart_from_the_bots_own_and_names_the_bot_that_wrote(read):
    chat = private_chat(PERSON)
    posted = message(PERSON, "hi", chat=chat, business_connection_id="shop", sender_business_bot=BOB)
    facts = read(posted, "business_message")
    assert (facts.conversation, facts.sender, facts.sender_is_bot) == ("shop:501", "7002", True)


@pytest.mark.parametrize(
    "fields",
    [{"new_chat_members": [PERSON]}, {"left_chat_member": BOB}, {"pinned_message": message(BOB, "hi")}],
)
def test_a_service_message_is_nobodys(read, fields):
    assert read(message(PERSON, None, **fields)) is None


def test_a_button_press_is_not_the_message_under_it(read):
    press = {"id": "1", "from": PERSON, "chat_instance": "1", "message": message(BOB, "Choose")}
    assert read(press, "callback_query") is None


@pytest.mark.parametrize(
    ("fields", "text"),
    [
        ({"photo": [PHOTO], "caption": "The chart"}, "The chart"),
        ({"photo": [PHOTO]}, None),
        ({"checklist": {"title": "Today", "tasks": [{"id": 1, "text": "Ship"}]}}, "Today\nShip"),
        ({"a_kind_added_later": {}}, None),
    ],
)
def test_text_outside_the_text_field(read, fields, text):
    assert read(message(BOB, None, **fields)).text == text


@pytest.mark.parametrize(
    ("text", "fields", "mentioned"),
    [
        ("😀😀 @Ann_Bot hi", {}, True),
        ("/status@ann_bot", {}, True),
        ("Ann", {"entities": [{"type": "text_mention", "offset": 0, "length": 3, "user": ANN}]}, True),
        ("yes", {"reply_to_message": message(ANN, "Ready?")}, True),
        (
            None,
            {
                "photo": [PHOTO],
                "caption": "@ann_bot",
                "caption_entities": [{"type": "mention", "offset": 0, "length": 8}],
            },
            True,
        ),
        ("@ann_bot2 @joann_bot me@ann_bot.org", {}, False),
        ("/status /status@bob_bot", {}, False),
        ("@ann_bot", {"entities": [{"type": "code", "offset": 0, "length": 8}]}, False),
        ("yes", {"reply_to_message": message(BOB, "Ready?")}, False),
        ("in the bot's topic", {"reply_to_message": TOPIC_ROOT, **in_topic(9)}, False),
    ],
)
def test_mentions(read, text, fields, mentioned):
    assert read(message(PERSON, text, **fields)).mentioned is mentioned
