import pytest
from hypothesis import given
from hypothesis import strategies as st

from loopfuse.channels.slack.events import EventReader
from loopfuse.channels.slack.text import escape
from tests.support.slack_server import (
    DIRECT,
    PERSON,
    ROOM,
    TEAM,
    TS,
    SlackApp,
    bot_event,
    edit_event,
    mention_event,
    person_event,
    webhook_event,
)

US, OTHER = SlackApp("us"), SlackApp("other")
LATER = "1800000009.000200"


def read(event, reader=None, **more):
    return (reader or EventReader("default")).read(event, US.user, US.bot_id, TEAM, **more)


def section(text):
    return {"type": "section", "text": {"type": "mrkdwn", "text": text}}


@pytest.mark.parametrize(
    ("event", "sender", "is_bot"),
    [
        (person_event("hi"), PERSON, False),
        (person_event("hi", subtype="file_share"), PERSON, False),
        (person_event("hi", subtype="me_message"), PERSON, False),
        (bot_event(OTHER, "hi"), OTHER.user, True),
        (bot_event(OTHER, "hi", bot_id="B0SECOND"), OTHER.user, True),
        (webhook_event("B0HOOK", "hi", workflow_id="Wf1"), "B0HOOK", True),
        (person_event("hi", bot_id="B0USERTOKEN", app_id=US.app_id), PERSON, True),
        (person_event("hi", user="USLACKBOT"), "USLACKBOT", True),
        (bot_event(US, "hi"), US.user, True),
        (webhook_event(US.bot_id, "under another name"), US.user, True),
    ],
)
def test_who_spoke(event, sender, is_bot):
    facts = read(event)
    assert (facts.sender, facts.sender_is_bot, facts.receiver) == (sender, is_bot, US.user)
    assert (facts.conversation, facts.parent, facts.id, facts.timestamp) == (ROOM, TEAM, TS, float(TS))


def test_a_bot_keeps_its_user_id_when_a_post_lacks_it():
    reader = EventReader("default")
    read(bot_event(OTHER, "hi"), reader)
    assert read(webhook_event(OTHER.bot_id, "hi"), reader).sender == OTHER.user


def test_an_app_that_posts_for_several_people_is_not_taken_for_one_of_them():
    reader = EventReader("default")
    for user in ("U0ANN", "U0BEN", "U0BEN"):
        assert read(person_event("hi", user=user, bot_id="B0RELAY"), reader).sender == user
    assert read(webhook_event("B0RELAY", "hi"), reader).sender == "B0RELAY"


@pytest.mark.parametrize(
    "event",
    [
        person_event("joined", user=OTHER.user, subtype="channel_join"),
        person_event("set the topic", subtype="channel_topic"),
        {"type": "message", "subtype": "message_deleted", "channel": ROOM, "ts": LATER, "deleted_ts": TS},
        edit_event(person_event("", subtype="tombstone"), "This message was deleted."),
        {"type": "reaction_added", "user": PERSON, "item": {"channel": ROOM, "ts": TS}},
    ],
)
def test_system_events_are_nobodys_words(event):
    assert read(event) is None


def test_both_copies_of_a_mention_are_one_post():
    event = bot_event(OTHER, f"<@{US.user}> hi", thread_ts="1799999999.000100")
    assert read(event) == read(mention_event(event))


@pytest.mark.parametrize(
    ("fields", "mentioned"),
    [
        ({"text": f"hi <@{US.user}>"}, True),
        ({"text": f"<@{US.user}|us> hi"}, True),
        ({"text": "Alert", "blocks": [section(f"<@{US.user}> look")]}, True),
        ({"attachments": [{"text": f"<@{US.user}> look"}]}, True),
        ({"attachments": [{"text": f"<@{US.user}> look", "is_share": True}]}, False),
        ({"text": f"&lt;@{US.user}&gt;"}, False),
        ({"text": f"<@{US.user}2> <!channel> <!here> <!subteam^S01>"}, False),
    ],
)
def test_mentions(fields, mentioned):
    assert read(person_event("hi") | fields).mentioned is mentioned


def test_threads_and_direct_messages():
    reply = read(person_event("hi", ts=LATER, thread_ts=TS, subtype="thread_broadcast"))
    assert (reply.conversation, reply.thread, reply.is_direct) == (ROOM, TS, False)
    assert read(person_event("a root with replies", thread_ts=TS)).thread is None
    assert read(person_event("hi", channel=DIRECT)).is_direct
    assert not read(person_event("hi", channel="C0GROUP", channel_type="mpim")).is_direct


def test_an_edit_has_its_originals_id_and_author():
    original = bot_event(OTHER, "thinking", thread_ts="1799999999.000100")
    refired = mention_event({**original, "text": "done", "edited": {"ts": LATER}})
    for event in (edit_event(original, "done", ts=LATER), refired):
        facts = read(event)
        assert (facts.is_edit, facts.id, facts.sender, facts.text) == (True, TS, OTHER.user, "done")
        assert (facts.thread, facts.timestamp) == (original["thread_ts"], float(LATER))


def test_an_exports_record_has_no_channel_and_its_final_text_is_no_edit():
    record = {"type": "message", "user": PERSON, "ts": TS, "text": "final", "edited": {"ts": LATER}}
    facts = read(record, conversation=ROOM)
    assert (facts.conversation, facts.is_edit, facts.text) == (ROOM, False, "final")


RICH = [
    {"type": "user", "user_id": PERSON},
    {"type": "text", "text": " a<b "},
    {"type": "emoji", "name": "x"},
]
BUTTON = {"type": "button", "text": {"type": "plain_text", "text": "Mute"}, "value": "mute-1"}


@pytest.mark.parametrize(
    ("fields", "text"),
    [
        (person_event("said once :tada:"), "said once :tada:"),
        ({"text": "Disk full", "blocks": [section("Disk full")]}, "Disk full"),
        ({"text": "Disk", "blocks": [section("Disk full")]}, "Disk full"),
        ({"text": "Disk full on db", "blocks": [section("Disk full"), section("on db")]}, "Disk full on db"),
        (
            {"text": "Alert", "blocks": [section("db"), {"type": "actions", "elements": [BUTTON]}]},
            "Alert\ndb",
        ),
        (
            {
                "blocks": [
                    {"type": "rich_text", "elements": [{"type": "rich_text_section", "elements": RICH}]}
                ]
            },
            f"<@{PERSON}> a<b :x:",
        ),
        (
            {
                "attachments": [
                    {"title": "CI", "fallback": "f", "fields": [{"title": "Job", "value": "lint"}]}
                ]
            },
            "CI\nJob\nlint",
        ),
        ({"attachments": [{"fallback": "Only this"}]}, "Only this"),
        ({"text": "see", "attachments": [{"text": "a page", "from_url": "https://x.test"}]}, "see\na page"),
        ({"text": "<https://x.test/?a=1&copy=2>"}, "<https://x.test/?a=1&copy=2>"),
        ({"files": [{"name": "a.png"}]}, ""),
    ],
)
def test_text_includes_blocks_and_attachments_once(fields, text):
    assert read({"type": "message", "user": PERSON, "channel": ROOM, "ts": TS, **fields}).text == text


@given(st.lists(st.sampled_from(["&", "<", ">", "amp;", "lt;", "gt;", f"<@{US.user}>", "é "])).map("".join))
def test_escaped_text_reads_back_as_written_and_mentions_nobody(text):
    facts = read(person_event(escape(text)))
    assert (facts.text, facts.mentioned) == (text, False)
