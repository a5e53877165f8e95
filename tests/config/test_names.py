"""Names and ids that would load, and then match nothing."""

import pytest

from tests.config.support import channel, facts, load, problems

A, B = "@a:x", "@b:x"


@pytest.mark.parametrize("entry", ["helper", "@helper", "@a:x, @c:x", "@a:x,@c:x", 7])
def test_an_entry_that_cannot_be_a_user_id_is_refused(entry):
    matrix = {
        "bots": [A, entry],
        "accounts": {"a": {"people": [entry]}},
        "groups": {"!r": {"botLoopProtection": {"exempt": [entry]}}},
    }
    lines = problems(channels={"matrix": matrix}).splitlines()
    assert {line.split(": ")[0].rsplit(".")[-1] for line in lines} == {"bots[1]", "people[0]", "exempt[0]"}
    assert all('write each id in full, such as "@helper:example.org"' in line for line in lines)


def test_a_groups_members_for_the_channel_must_be_user_ids():
    groups = {"ops": {"type": "message.senders", "members": {"*": [7], "matrix": [A, "helper"]}}}
    [line] = problems(accessGroups=groups, channels={"matrix": {"bots": ["accessGroup:ops"]}}).splitlines()
    assert line.startswith("accessGroups.ops.members.matrix[1]: is not a matrix user id")


def test_prefixed_ids_and_other_channels_ids_in_the_defaults_load():
    config = load(channels={"defaults": {"bots": [7]}, "matrix": {"bots": ["matrix:@a:localhost:8448"]}})
    assert (config.limits(facts("matrix")).bots, config.warnings) == ({"@a:localhost:8448"}, ())


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("matirx", "matrix"),
        ("matrixx", "matrix"),
        ("discrod", "discord"),
        ("slak", "slack"),
        ("telgram", "telegram"),
        ("google-chat", "googlechat"),
        ("locla", "local"),
    ],
)
def test_a_misspelt_channel_is_refused(typed, meant):
    assert problems(channels={typed: {}}) == f"channels.{typed}: unknown channel; did you mean {meant}?"


def test_other_channels_are_no_typos():
    openclaw = "whatsapp signal imessage msteams mattermost feishu line irc nostr tlon twitch zalo clickclack"
    unrelated = "chat stack vocal metrics discourse telegraph matrix2 matrix-js slack_eu discordpy googlemeet"
    names = tuple(f"{openclaw} {unrelated}".split())
    assert load(channels={name: {} for name in names}).unserved == names


@pytest.mark.parametrize(
    ("block", "bound", "expected"),
    [
        ({"accounts": {"triage": {}}}, "triag", 'use one of "triage"'),
        ({"accounts": {"triage": {}}}, "default", 'use one of "triage"'),
        ({}, "triage", 'use one of "default"'),
        ({"accounts": {"triage": {}}}, "triage", None),
        ({"accounts": {"triage": {}}, "accessToken": "t"}, "default", None),
        ({}, "default", None),
    ],
)
def test_a_room_bound_to_no_account_warns(block, bound, expected):
    warnings = channel("matrix", groups={"!r": {"account": bound}}, **block).warnings
    assert [warning.split("; ")[-1] for warning in warnings] == ([expected] if expected else [])


def test_a_room_under_one_account_and_bound_to_another_warns():
    [warning] = channel("matrix", accounts={"a": {"groups": {"!r": {"account": "b"}}}, "b": {}}).warnings
    assert "never applies" in warning


@pytest.mark.parametrize(
    ("block", "narrower"),
    [
        ({"accounts": {"a": {"bots": [B]}}}, "accounts.a"),
        ({"groups": {"!r": {"bots": []}}, "accounts": {"a": {}, "b": {}}}, 'groups."!r"'),
        ({"groups": {"#r:x": {"bots": [B]}}}, 'groups."#r:x"'),
        ({"groups": {"*": {"bots": [B]}}}, 'groups."*"'),
    ],
)
def test_a_list_that_drops_bots_warns_once(block, narrower):
    [warning] = channel("matrix", bots=[A], **block).warnings
    assert warning.startswith(f"channels.matrix.{narrower}.bots: replaces channels.matrix.bots")


def test_a_room_that_drops_an_accounts_bots_warns():
    [warning] = channel("matrix", accounts={"a": {"bots": [A]}}, groups={"!r": {"bots": [B]}}).warnings
    assert "replaces channels.matrix.accounts.a.bots" in warning


@pytest.mark.parametrize("room", [{"bots": [f"matrix:{A}", B]}, {"bots": [B], "people": [A]}])
def test_a_list_that_accounts_for_every_bot_does_not_warn(room):
    assert channel("matrix", bots=[A], groups={"!r": room}).warnings == ()
