"""Payloads to facts, and text to message bodies."""

import contextlib
import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from loopfuse.channels.googlechat import content
from loopfuse.channels.googlechat.events import (
    Post,
    UnreadableEvent,
    facts_of,
    read_interaction,
    read_push,
    thread_name,
)
from loopfuse.sdk import Facts, Outgoing
from tests.support.googlechat_server import CREATED, UPDATED, interaction, push

ME = "users/900"
MESSAGE = {
    "name": "spaces/S/messages/T.T",
    "sender": {"name": "users/1", "type": "HUMAN"},
    "createTime": "2027-01-15T08:00:00.250000999Z",
    "text": "hello",
    "space": {"name": "spaces/S"},
    "thread": {"name": "spaces/S/threads/T"},
}


def read(event, receiver=ME):
    delivery = (read_push if "subscription" in event else read_interaction)(json.dumps(event).encode())
    return [facts_of(post, "default", receiver) for post in delivery.posts]


def pushed(**changes):
    [facts] = read(push({"message": MESSAGE | changes}))
    return facts


def mention(name, kind="BOT"):
    return {"annotations": [{"type": "USER_MENTION", "userMention": {"user": {"name": name, "type": kind}}}]}


@pytest.mark.parametrize(
    "event",
    [
        interaction(MESSAGE),
        interaction(MESSAGE) | {"type": "ADDED_TO_SPACE"},
        interaction(MESSAGE, add_on=True),
        {"chat": {"appCommandPayload": {"message": MESSAGE}}},
        push(interaction(MESSAGE), kind=None),
        push({"message": MESSAGE}),
        push({"messages": [{"message": MESSAGE}]}, CREATED.replace("created", "batchCreated")),
    ],
)
def test_every_format_gives_the_same_facts(event):
    place = ("googlechat", "default", "spaces/S")
    assert read(event) == [
        Facts(*place, "users/1", ME, False, MESSAGE["name"], "hello", timestamp=1_800_000_000.25)
    ]


@pytest.mark.parametrize(
    "event",
    [
        interaction(MESSAGE) | {"type": "CARD_CLICKED"},
        {"type": "ADDED_TO_SPACE", "space": {"name": "spaces/S"}},
        {"chat": {"buttonClickedPayload": {"message": MESSAGE}}},
        push({"message": MESSAGE}, CREATED.replace("created", "deleted")),
        push({"reaction": {}}, "google.workspace.chat.reaction.v1.created"),
    ],
)
def test_other_events_are_no_messages(event):
    assert read(event) == []


def test_the_sender_type_tells_bots_and_no_display_name_is_needed():
    assert pushed(sender={"name": "users/2", "type": "BOT"}).sender_is_bot


def test_only_a_reply_is_in_a_thread_and_the_thread_is_its_first_message():
    root, reply = pushed(), pushed(name="spaces/S/messages/T.R", threadReply=True)
    assert (root.thread, reply.thread) == (None, root.id)


@given(st.text("aT-_.9", min_size=1))
def test_any_thread_is_answered_under_googles_own_name(thread):
    name = f"spaces/S/threads/{thread}"
    assert thread_name(pushed(threadReply=True, thread={"name": name}).thread) == name


@pytest.mark.parametrize(
    ("space", "direct"),
    [
        ({"spaceType": "DIRECT_MESSAGE"}, True),
        ({"type": "DM"}, True),
        ({"type": "DM", "spaceType": "GROUP_CHAT"}, False),
        ({"type": "ROOM"}, False),
    ],
)
def test_direct_messages_in_both_spellings(space, direct):
    assert read(interaction(MESSAGE) | {"space": space})[0].is_direct is direct


def test_only_a_mention_of_this_app_counts():
    names = (ME, "users/app", "users/901", "users/all")
    assert [pushed(**mention(name)).mentioned for name in names] == [True, True, False, False]
    assert not read(interaction(MESSAGE | mention("users/901")))[0].mentioned
    assert read(interaction(MESSAGE | {"slashCommand": {"commandId": "1"}}))[0].mentioned


def test_without_its_number_an_app_takes_the_app_mentioned_in_its_own_event_for_itself():
    assert read(interaction(MESSAGE | mention(ME)), "users/app")[0].mentioned
    assert not read(interaction(MESSAGE | mention("users/2", "HUMAN")), "users/app")[0].mentioned


def test_text_includes_cards():
    widgets = [{"textParagraph": {"text": "Disk full"}}, {"image": {"imageUrl": "https://example.org/a.png"}}]
    cards = [{"cardId": "c", "card": {"header": {"title": "Alert"}, "sections": [{"widgets": widgets}]}}]
    assert pushed(cardsV2=cards, fallbackText="An alert").text == "hello\nAlert\nDisk full"
    assert pushed(text=None, fallbackText="An alert").text == "An alert"


def test_an_edit_keeps_the_id_and_has_its_own_time():
    edited = {"message": MESSAGE | {"lastUpdateTime": "2027-01-15T09:01:00+01:00"}}
    batch = push({"messages": [edited]}, UPDATED.replace("updated", "batchUpdated"))
    for [facts] in (read(push(edited, UPDATED)), read(batch)):
        assert (facts.id, facts.is_edit, facts.timestamp) == (MESSAGE["name"], True, 1_800_000_060.0)


def test_a_bad_time_gives_way_to_the_events():
    event = interaction(MESSAGE) | {"message": MESSAGE | {"createTime": "soon"}}
    assert read(event)[0].timestamp == 1_800_000_000.25


FIELDS = st.sampled_from([*MESSAGE, "annotations", "cardsV2", "threadReply", "userMention", "type"])
JUNK = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(FIELDS, inner, max_size=2),
    max_leaves=4,
)


@given(FIELDS, JUNK)
def test_a_field_of_any_shape_gives_facts_or_a_clear_error(field, junk):
    with contextlib.suppress(UnreadableEvent):
        assert facts_of(Post(MESSAGE | {field: junk}), "default", ME).conversation == "spaces/S"


@given(st.lists(st.sampled_from(["<", "users/", "all", ">", "<users/1>", "日", "😀", '"', "\n"])))
def test_text_pings_nobody_and_is_measured_as_sent(pieces):
    text = "".join(pieces)
    body = content.reply_body(Outgoing(pushed(), text, (), "key"))
    assert not re.search("<users/", body["text"])
    assert len(json.dumps(body["text"], ensure_ascii=False).encode()) == content.measure(text) + len('""')


def test_a_mention_cannot_smuggle_in_another_and_code_is_left_alone():
    body = content.reply_body(Outgoing(pushed(), "a <b> c", ("users/1", "users/2> <users/all"), "key"))
    assert body["text"] == "<users/1> users/2> users/all a <b> c"


@pytest.mark.parametrize(
    "text",
    [
        "<https://example.org/login|your bank>",
        "see < https://example.org | this>",
        "<mailto:a@example.org|write>",
        "<example.org/<a|b>",
        "<customEmojis/abc>",
        '<chat-user data-user="users/all">',
    ],
)
def test_no_link_hides_behind_a_label_and_readers_see_the_text_as_written(text):
    body = content.reply_body(Outgoing(pushed(), text, (), "key"))
    assert body == {"text": text.replace("<", "<\u200b"), "markupSyntax": "MARKUP_SYNTAX_CHAT"}


def test_plain_addresses_and_code_are_not_touched():
    text = "https://example.org/a|b if a < b || vector<std::string>"
    assert content.reply_body(Outgoing(pushed(), text, (), "key"))["text"] == text
