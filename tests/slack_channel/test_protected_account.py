"""Which settings `protect()` gives a bot. Every library shares this; a Bolt app stands for them."""

import pytest

from loopfuse import Guard, protect
from loopfuse.sdk import ProtectError
from tests.slack_channel.test_protect import OTHER, Rig
from tests.support.slack_server import ROOM, bot_event

EXEMPT = {"botLoopProtection": {"exempt": [OTHER.user]}}


def config(**slack):
    return {"channels": {"slack": {"botLoopProtection": {"maxEventsPerWindow": 1}, **slack}}}


@pytest.fixture
def rig(slack):
    rig = Rig(slack)
    rig.watch("seen")
    return rig


def is_exempt(rig):
    rig.app.client.chat_postMessage(channel=ROOM, text="hello")
    return all(rig.offer(rig.fresh(bot_event(OTHER, "disk full"))) for _ in range(3))


@pytest.mark.parametrize("token_in_environment", [False, True])
@pytest.mark.parametrize(
    ("keys", "account"),
    [
        ({"accounts": {"relay": EXEMPT, "other": {}}, "defaultAccount": "other"}, "relay"),
        ({"accounts": {"relay": EXEMPT, "other": {}}, "defaultAccount": "relay"}, None),
        ({"accounts": {"relay": EXEMPT, "other": {}}, "defaultAccount": "${WHO}"}, None),
        ({"accounts": {"relay": EXEMPT}}, None),
        ({"accounts": {"relay": {}, "default": EXEMPT}}, None),
        (
            {"accounts": {"relay": {"botLoopProtection": {"exempt": []}}}, "botToken": "xoxb-1", **EXEMPT},
            None,
        ),
        ({"channels": {ROOM: EXEMPT}}, "any name"),
    ],
)
def test_the_bot_gets_the_settings_that_were_meant(
    rig, monkeypatch, caplog, keys, account, token_in_environment
):
    monkeypatch.setenv("WHO", "relay")
    if token_in_environment:
        monkeypatch.setenv("SLACK_BOT_TOKEN", rig.us.bot_token)
    protect(rig.app, config(**keys), account=account)
    assert caplog.messages == []
    assert is_exempt(rig)


@pytest.mark.parametrize(
    ("keys", "account"), [({}, "realy"), ({}, "Relay"), ({}, "relays"), ({"defaultAccount": "realy"}, None)]
)
def test_a_near_miss_is_refused_and_can_be_corrected(rig, keys, account):
    guard = Guard(config(accounts={"relay": EXEMPT, "other": {}}, **keys))
    with pytest.raises(ProtectError, match="only 'relay', 'other'; write 'relay'"):
        protect(rig.app, guard, account=account)
    protect(rig.app, guard, account="relay")
    assert is_exempt(rig)


@pytest.mark.parametrize("account", ["greeter", "relay2", "worker2", None])
def test_a_bot_that_the_config_does_not_name_is_guarded_with_a_warning(rig, caplog, account):
    protect(rig.app, Guard(config(accounts={"relay": EXEMPT, "worker1": EXEMPT})), account=account)
    [warning] = caplog.messages
    assert f"no account {account or 'default'!r}, only 'relay', 'worker1'" in warning
    assert not is_exempt(rig)


def test_its_rooms_that_are_keyed_by_name_are_reported_with_the_fix(rig, caplog):
    accounts = {"relay": {"channels": {"alerts": EXEMPT}}, "other": {"channels": {"#theirs": {}}}}
    named = config(channels={"#ops": EXEMPT, ROOM: {}}, accounts=accounts)
    named["channels"]["matrix"] = {"groups": {"#elsewhere:example.org": {}}}
    protect(rig.app, named, account="relay")
    assert [message.partition(": ")[0] for message in caplog.messages] == [
        'channels.slack.channels."#ops"',
        "channels.slack.accounts.relay.channels.alerts",
    ]
    assert all("key the entry by id" in message for message in caplog.messages)
