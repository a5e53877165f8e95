import re

import json5
import pytest

from tests.config.support import budget, channel, facts, load, problems


def admitted(config, *place, **more):
    return config.refusal(facts(*place, **more)) is None


@pytest.mark.parametrize("is_direct", [False, True])
def test_access_is_closed_unless_set_except_on_local(is_direct):
    assert not admitted(channel("matrix"), "matrix", is_direct=is_direct)
    assert not admitted(load(), "mine", is_direct=is_direct)
    assert admitted(load(), "local", is_direct=is_direct)


def test_a_list_of_senders_closes_even_local():
    config = channel("local", allowFrom=["A"])
    assert admitted(config, "local", is_direct=True)
    assert not admitted(config, "local", sender="X", is_direct=True)


@pytest.mark.parametrize(
    "place",
    [
        facts("matrix", '!a":example.org'),
        facts("slack", "C1"),
        facts("discord", "2", parent="1"),
        facts("discord", "2"),
        facts("matrix", sender='@a"\n:example.org', is_direct=True),
    ],
)
def test_the_line_in_a_refusal_admits_the_message_when_pasted(place):
    refusal = channel(place.channel).refusal(place)
    line = re.fullmatch(rf".*, add (.*) to channels\.{place.channel}\.", refusal)[1]
    assert channel(place.channel, **json5.loads(f"{{{line}}}")).refusal(place) is None


@pytest.mark.parametrize(
    ("block", "expected"),
    [
        ({"groupPolicy": "open"}, None),
        ({"groups": {"*": {}}}, None),
        ({"rooms": {"room:!a": {}}}, None),
        ({"groups": {"!b": {}}}, 'add groups: { "!a": {} }'),
        ({"groups": {"!a": {}}, "allowFrom": ["X"]}, None),
        ({"groups": {"!a": {}}, "groupPolicy": "disabled"}, 'set channels.matrix.groupPolicy: "allowlist"'),
        ({"groups": {"!a": {}}, "groupAllowFrom": ["X"]}, 'add "A" to channels.matrix.groupAllowFrom'),
        ({"groups": {"!a": {"users": ["A"]}}, "groupAllowFrom": ["X"]}, None),
        ({"groups": {"!a": {"users": ["*"]}}}, None),
        ({"groups": {"!a": {"users": []}}}, 'add "A" to channels.matrix.groups."!a".users'),
        ({"groups": {"!a": {"allowFrom": ["X"]}}}, 'groups."!a".allowFrom'),
        ({"groups": {"!a": {}, "*": {"users": ["X"]}}}, 'groups."*".users'),
        ({"groupPolicy": "open", "groups": {"!a": {"enabled": False}}}, 'groups."!a".enabled: true'),
        ({"rooms": {"!a": {"allow": False}}}, 'rooms."!a".allow: true'),
        ({"groups": {"!a": {"account": "other"}}}, "not on the allowlist"),
        ({"groups": {"!a": {"account": "default"}}}, None),
        ({"groupPolicy": "open", "allowlistOnly": True}, "not on the allowlist"),
        ({"groupPolicy": "open", "enabled": False}, "set channels.matrix.enabled: true"),
        ({"groups": {"!a": {"topics": {"1": {"enabled": False}}}}}, "cannot be enforced"),
        ({"groups": {"!a": {"topics": {"1": {"systemPrompt": "hi"}}}}}, None),
    ],
)
def test_room_access(block, expected):
    refusal = channel("matrix", **block).refusal(facts("matrix", "!a"))
    assert refusal is None if expected is None else expected in refusal


@pytest.mark.parametrize(
    ("block", "expected"),
    [
        ({"dmPolicy": "open"}, None),
        ({"dmPolicy": "pairing"}, 'add allowFrom: ["A"]'),
        ({"dmPolicy": "pairing", "allowFrom": ["A"]}, None),
        ({"allowFrom": ["*"]}, None),
        ({"dmPolicy": "disabled", "allowFrom": ["A"]}, "channels.matrix.dmPolicy"),
        ({"dm": {"policy": "open"}}, None),
        ({"dm": {"allowFrom": ["X"]}}, 'add "A" to channels.matrix.dm.allowFrom'),
        ({"dm": {"enabled": False, "policy": "open"}}, "set channels.matrix.dm.enabled: true"),
        ({"groupPolicy": "open", "groups": {"*": {}, "!a": {}}, "groupAllowFrom": ["A"]}, "allowFrom"),
        ({"dmPolicy": "open", "groupPolicy": "disabled", "groups": {"*": {"enabled": False}}}, None),
        ({"dmPolicy": "open", "groups": {"!a": {"enabled": False}}}, 'groups."!a".enabled'),
        ({"dmPolicy": "open", "direct": {"7": {"enabled": False}}}, "cannot be enforced"),
    ],
)
def test_direct_access(block, expected):
    refusal = channel("matrix", **block).refusal(facts("matrix", "!a", is_direct=True))
    assert refusal is None if expected is None else expected in refusal


def test_a_guild_without_channels_covers_them_all_and_one_with_channels_only_those():
    guilds = {"1": {"requireMention": False, "users": ["A"]}, "5": {"channels": {"6": {}}}, "*": {}}
    config = channel("discord", guilds=guilds)
    assert admitted(config, "discord", "2", parent="1")
    assert not admitted(config, "discord", "2", parent="1", sender="X")
    assert config.policy(facts("discord", "2", parent="1")).require_mention is False
    assert [admitted(config, "discord", room, parent="5") for room in "67"] == [True, False]
    assert admitted(config, "discord", "7", parent="9")


def test_a_guild_is_not_opened_by_rooms_that_belong_to_another_account():
    config = channel("discord", guilds={"1": {"channels": {"2": {"account": "other"}}}})
    assert not admitted(config, "discord", "3", parent="1")


def test_roles_admit_nobody_and_say_so():
    guilds = {"1": {"roles": ["9"]}, "2": {"roles": ["9"], "users": ["A"]}}
    config = channel("discord", guilds=guilds, groupAllowFrom=["*"])
    assert "Roles cannot be checked" in config.refusal(facts("discord", "5", parent="1"))
    assert [admitted(config, "discord", "5", parent="2", sender=sender) for sender in "AX"] == [True, False]
    assert 'guilds."1".roles: roles cannot be checked' in config.warnings[0]


def test_auto_reply_is_the_opposite_of_require_mention():
    config = channel("matrix", rooms={"!a": {"autoReply": True, "requireMention": True}})
    assert config.policy(facts("matrix", "!a")).require_mention is False


@pytest.mark.parametrize(
    ("name", "written", "sender"),
    [
        ("slack", "slack:${OWNER}", "U1"),
        ("telegram", "TG:12", "12"),
        ("telegram", 12, "12"),
        ("discord", 123456789012345678901, "123456789012345678901"),
        ("matrix", " matrix:user:@a:b ", "@a:b"),
        ("mine", "mine:a", "a"),
    ],
)
def test_ids_are_normalised(name, written, sender):
    assert admitted(channel(name, {"OWNER": "U1"}, allowFrom=[written]), name, sender=sender, is_direct=True)


def test_access_groups_expand_for_their_channel():
    groups = {"ops": {"type": "message.senders", "members": {"*": [1], "telegram": ["tg:2"], "slack": ["3"]}}}
    config = load(accessGroups=groups, channels={"telegram": {"allowFrom": ["accessGroup:ops"]}})
    assert [admitted(config, "telegram", sender=s, is_direct=True) for s in "123"] == [True, True, False]


@pytest.mark.parametrize("groups", [{}, {"ops": {"type": "discord.channelAudience"}}])
def test_a_group_that_cannot_be_expanded_admits_nobody(groups):
    config = load(accessGroups=groups, channels={"local": {"groupAllowFrom": ["accessGroup:ops"]}})
    assert not admitted(config, "local", sender="accessGroup:ops")
    assert "accessGroups.ops matches nobody" in config.warnings[0]
    assert "matches nobody" in problems(
        accessGroups=groups, channels={"local": {"bots": ["accessGroup:ops"]}}
    )


def test_a_named_room_is_unmatched_until_its_account_resolves_it():
    config = channel("matrix", groups={"#ops:x": budget(2), "!b": {}}, accounts={"a": {}, "b": {}})
    assert config.accounts()[0].named_rooms == ("#ops:x",)
    assert 'groups."#ops:x": is a name' in config.unmatched[0]
    assert config.warnings == ()
    assert not admitted(config, "matrix", "!ops", "a")

    config.resolve_room("matrix", "a", "#ops:x", "!ops")
    assert config.unmatched == ()
    assert config.limits(facts("matrix", "!ops", "a")).max_events_per_window == 2
    assert [admitted(config, "matrix", "!ops", account) for account in "ab"] == [True, False]


def test_a_restriction_by_name_denies_every_room_it_could_mean_until_resolved():
    config = channel("matrix", groupPolicy="open", groups={"#ops:x": {"users": ["A"]}, "!b": {}})
    assert '"#ops:x" restricts by name' in config.refusal(facts("matrix", "!any", sender="X"))
    assert admitted(config, "matrix", "!any", sender="A")
    assert admitted(config, "matrix", "!b", sender="X")

    config.resolve_room("matrix", "default", "#ops:x", "!ops")
    assert [admitted(config, "matrix", room, sender="X") for room in ("!any", "!ops")] == [True, False]


def test_the_same_room_name_in_two_guilds_is_two_rooms():
    guilds = {"1": {"channels": {"general": budget(2)}}, "home": {"channels": {"general": budget(3)}}}
    config = channel("discord", token="t", guilds=guilds)
    assert config.accounts()[0].named_rooms == ("1/general", "home", "home/general")
    for name, found in {"1/general": "10", "home": "2", "home/general": "20"}.items():
        config.resolve_room("discord", "default", name, found)
    assert [config.limits(facts("discord", room)).max_events_per_window for room in ("10", "20")] == [2, 3]


def test_a_room_by_id_keeps_the_restriction_of_its_named_guild():
    config = channel("discord", guilds={"home": {"users": ["A"], "channels": {"2": {}}}, "7": {}})
    assert [admitted(config, "discord", "2", parent="1", sender=sender) for sender in "AX"] == [True, False]
    assert admitted(config, "discord", "8", parent="7", sender="X")


@pytest.mark.parametrize(
    ("block", "room", "senders"),
    [
        ({}, {}, "1"),
        ({"groupAllowFrom": [2]}, {}, "2"),
        ({}, {"allowFrom": [2]}, "2"),
        ({}, {"groupPolicy": "open"}, "12"),
        ({"groupPolicy": "open", "allowlistOnly": True}, {}, "1"),
    ],
)
def test_telegram_room_senders_fall_back_to_allow_from(block, room, senders):
    config = channel("telegram", allowFrom=["tg:1"], groups={"-5": room}, **block)
    assert "".join(s for s in "12" if admitted(config, "telegram", "-5", sender=s)) == senders
    assert [admitted(config, "telegram", "9", sender=s, is_direct=True) for s in "12"] == [True, False]


def test_slack_grid_keys_read_as_ids():
    config = channel("slack", channels={"team:T1:channel:C1": {**budget(2), "users": ["team:T1:user:U1"]}})
    assert config.unmatched == ()
    assert config.limits(facts("slack", "C1", parent="T1")).max_events_per_window == 2
    assert [admitted(config, "slack", "C1", sender=s, parent="T1") for s in ("U1", "U2")] == [True, False]
