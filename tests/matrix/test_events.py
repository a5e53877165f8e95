"""The half of the channel that needs neither nio nor a server."""

import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from loopfuse.channels.matrix import MatrixChannel
from loopfuse.channels.matrix.events import EventReader

ME = "@relay:example.org"
IN_REPLY = {"m.relates_to": {"m.in_reply_to": {"event_id": "$0"}}}
PILL = '<a href="https://matrix.to/#/%40relay%3Aexample.org?via=example.org">it</a>'


def event(content, **fields):
    return {
        "type": "m.room.message",
        "sender": "@ann:example.org",
        "event_id": "$1",
        "content": content,
    } | fields


def read(content, **fields):
    return EventReader("default").read(event(content, **fields), "!room", ME, display_name="Night (Owl)")


def test_it_loads_without_nio():
    program = "import sys, loopfuse.channels.matrix.events; sys.exit('nio' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0


@pytest.mark.parametrize(
    ("content", "mentioned"),
    [
        ({"body": "hi", "m.mentions": {"user_ids": [ME]}}, True),
        ({"body": f"relay {ME}", "formatted_body": PILL, "m.mentions": {}}, False),
        ({"body": "@room", "m.mentions": {"room": True}}, False),
        ({"body": f"ask {ME}."}, True),
        ({"body": "Relay: go"}, True),
        ({"body": "@relay go"}, True),
        ({"body": "hey night (owl)!"}, True),
        ({"body": "it", "formatted_body": PILL}, True),
        ({"body": "relayed by relay-2"}, False),
        ({"body": "@relay:example.org.uk and @relay:other.org"}, False),
        (
            {"body": f"> <{ME}> hi\n\nok", "formatted_body": f"<mx-reply>{PILL}</mx-reply>ok", **IN_REPLY},
            False,
        ),
        ({"body": "> <@bob:example.org> hi\n\nrelay?", **IN_REPLY}, True),
    ],
)
def test_mentions(content, mentioned):
    assert read(content).mentioned is mentioned


def test_a_reply_loses_its_fallback_but_not_a_typed_quote():
    assert read({"body": f"> <{ME}> one\n> two\n\nthanks", **IN_REPLY}).text == "thanks"
    assert read({"body": "> one\n\nwhy?", **IN_REPLY}).text == "> one\n\nwhy?"


def test_undecrypted_text_is_unknown():
    assert read({"msgtype": "m.bad.encrypted", "body": "** Unable to decrypt: relay **"}).text is None
    in_thread = {"ciphertext": "x", "m.relates_to": {"rel_type": "m.thread", "event_id": "$0"}}
    facts = read(in_thread, type="m.room.encrypted")
    assert (facts.text, facts.thread) == (None, "$0")


@pytest.mark.parametrize(
    ("content", "fields"),
    [
        ({}, {}),
        ({"body": "x"}, {"state_key": ""}),
        ({"body": "x"}, {"type": "m.sticker"}),
        ({"body": "x", "msgtype": "m.key.verification.request"}, {}),
        ({"m.relates_to": {"rel_type": "m.annotation"}}, {"type": "m.room.encrypted"}),
    ],
)
def test_what_is_no_message(content, fields):
    assert read(content, **fields) is None


def test_an_edit_is_placed_only_within_its_own_room():
    reader = EventReader("default")
    reader.read(event({"body": "old"}), "!a", ME)
    relation = {"rel_type": "m.replace", "event_id": "$1"}
    edit = event({"body": "* new", "m.new_content": {"body": "new"}, "m.relates_to": relation}, event_id="$2")
    assert (reader.missing_original(edit, "!a"), reader.read(edit, "!a", ME).text) == (None, "new")
    assert (reader.missing_original(edit, "!b"), reader.read(edit, "!b", ME)) == ("$1", None)


KEYS = st.sampled_from(["body", "msgtype", "formatted_body", "m.mentions", "user_ids"]) | st.sampled_from(
    ["m.relates_to", "rel_type", "event_id", "m.new_content", "m.in_reply_to"]
)
WORDS = st.sampled_from(["m.replace", "m.thread", "m.notice", "$0", ME, "> <@"])
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | WORDS | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner),
    max_leaves=10,
)


@given(st.dictionaries(KEYS, JSON, min_size=1), JSON)
def test_any_content_is_a_message_or_an_unplaced_edit(content, time):
    reader, odd = EventReader("default"), event(content, origin_server_ts=time)
    facts = reader.read(odd, "!room", ME)
    assert facts.id == "$1" if facts else reader.missing_original(odd, "!room")


@given(st.text(), st.text())
def test_sizes_add_up(first, second):
    measure = MatrixChannel().measure
    assert measure(first + second) == measure(first) + measure(second) >= len((first + second).encode())


def test_environment_variables_are_openclaws():
    assert MatrixChannel().environment("default")["accessToken"] == "MATRIX_ACCESS_TOKEN"
    assert MatrixChannel().environment("ops-bot")["userId"] == "MATRIX_OPS_X2D_BOT_USER_ID"


def test_only_a_full_user_id_names_a_bot():
    assert [MatrixChannel().user_id({"userId": value}) for value in (ME, "relay", 7)] == [ME, None, None]


def test_pasted_settings_are_tidied():
    settings = MatrixChannel.settings.model_validate(
        {"homeserver": "http://127.0.0.1/ ", "accessToken": "t\n"}
    )
    assert (settings.homeserver, settings.access_token.get_secret_value()) == ("http://127.0.0.1", "t")


@pytest.mark.parametrize(
    ("keys", "fix"),
    [
        ({"homeserver": "example.org"}, "such as https://"),
        ({"homeserver": "https://ann:secret@example.org"}, "without a login"),
        ({"accessToken": "Bearer secret"}, "copy it again"),
        ({"accessToken": "", "password": "secret"}, "or userId and password"),
    ],
)
def test_bad_settings_name_the_fix(keys, fix):
    with pytest.raises(ValidationError, match=fix) as raised:
        MatrixChannel.settings.model_validate(
            {"homeserver": "https://example.org", "accessToken": "t"} | keys
        )
    assert "secret" not in str(raised.value)
