import contextlib
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from loopfuse import ConfigError
from tests.config.support import budget, channel, facts, load, problems


def matrix(**block):
    return {"channels": {"matrix": block}}


def limits(**keys):
    return matrix(botLoopProtection=keys)


@pytest.mark.parametrize(
    ("root", "expected"),
    [
        (limits(maxEvents=3), "botLoopProtection.maxEvents: unknown key; did you mean maxEventsPerWindow?"),
        (limits(zzz=3), "zzz: unknown key; the keys here are enabled, maxEventsPerWindow"),
        (limits(window_seconds=3), "did you mean windowSeconds?"),
        (limits(maxBotTurns=True), "maxBotTurns: must be a whole number above 0, or false"),
        (limits(maxEventsPerWindow=2.5), "must be a whole number"),
        (limits(enabled=0), "enabled: must be true or false"),
        (limits(exempt="feed"), "exempt: must be a list"),
        (limits(exempt=[1.5]), "exempt[0]: must be an id"),
        (limits(exempt=["*"]), "list the ids"),
        (limits(windowSeconds="${UNSET}"), "windowSeconds: the environment variable UNSET is unset"),
        (matrix(botLoopProtection=False), "botLoopProtection: must be an object"),
        (matrix(loopProtection={}), "did you mean botLoopProtection?"),
        (matrix(bot_loop_protection={}), "did you mean botLoopProtection?"),
        (matrix(maxEventsPerWindow=3), "write it as botLoopProtection: { maxEventsPerWindow"),
        (matrix(dryrun=True), "write it as botLoopProtection: { dryRun"),
        (matrix(limits={"maxBotTurns": 3}), "limits.maxBotTurns: has no effect here"),
        (matrix(guilds={"1": budget(2)}), "accounts.<id> or groups.<id>"),
        (matrix(groups=budget(2)), "stands where an id belongs"),
        (matrix(account={"a": {}}), "did you mean accounts?"),
        (matrix(groups={"!a": {"user": ["x"]}}), 'groups."!a".user: unknown key; did you mean users?'),
        (matrix(encrytion=True), "did you mean encryption?"),
        (matrix(dm={"polcy": "open"}), "did you mean policy?"),
        (matrix(allowBots="mention"), 'must be true, false or "mentions"'),
        (matrix(groupPolicy="closed"), 'must be "open"'),
        (matrix(allowFrom=["${UNSET}"]), "allowFrom[0]: the environment variable UNSET"),
        (matrix(responder={}), "exactly one of callable and url"),
        (matrix(responder={"callable": "bot.answer"}), '"module:function"'),
        (matrix(responder={"url": "localhost:80"}), "http://"),
        (matrix(responder={"url": "http://h", "timeout": 3}), "did you mean timeoutSeconds?"),
        (matrix(responder={"url": "http://h", "headers": {"A": "b\nC: d"}}), "one line"),
        ({"channels": {"slack": {"channels": ["C1"]}}}, 'write it as channels: { "<id>": {} }'),
        ({"channels": {"slack": {"channels": {"ops": "C1"}}}}, 'write it as channels: { "<id>": {} }'),
        ({"channels": {"default": {}}}, "did you mean defaults?"),
        ({"channels": {"Matrix": {}}}, "did you mean matrix?"),
        ({"channels": {"mine": {"botLoopProtecton": {}}}}, "did you mean botLoopProtection?"),
        ({"channels": {"defaults": {"groups": {"a": budget(2)}}}}, "has no effect here"),
        ({"channels": {"defaults": {"people": ["*"]}}}, "list the ids"),
        ({"channels": budget(2)}, "move it to channels.defaults.botLoopProtection"),
        ({"channels": []}, "must be an object"),
        ({"chanels": {}}, "did you mean channels?"),
        (budget(2), "move it to channels.defaults.botLoopProtection"),
        ({"windowSeconds": 2}, "move it to channels.defaults.botLoopProtection.windowSeconds"),
        ({"slack": {}}, "move it to channels.slack"),
        ({"store": {"uri": "redis://h"}}, "store.uri: unknown key"),
        ({"store": {"url": "http://h"}}, "store.url: must be a redis://"),
        ({"gateway": {"auth": {"rateLimit": {"attempts": 3}}}}, "did you mean maxAttempts?"),
        ({"gateway": {"auth": {"ratelimit": {}}}}, "did you mean rateLimit?"),
        ({"gateway": {"auth": {"rateLimit": {"lockoutMs": 0}}}}, "lockoutMs: must be a whole number above 0"),
        ({"gateway": {"rateLimit": {}}}, "move it to gateway.auth.rateLimit"),
        ({"gateway": {"port": 70000}}, "gateway.port: must be a port number"),
        ({"gateway": {"trustedProxies": ["proxy"]}}, "trustedProxies[0]: must be an IP address"),
        ({"hooks": {"enabled": True}}, "set hooks.token"),
        ({"hooks": {"path": "/"}}, "hooks.path: must name a path"),
        ({"$include": "a.json"}, "works only in a file"),
    ],
)
def test_a_mistake_is_named_with_its_fix(root, expected):
    assert expected in problems(**root)


@pytest.mark.parametrize("value", [0, 0.0, -1, math.inf, -math.inf, math.nan, None, True, "0", "inf", []])
@pytest.mark.parametrize(
    "key", ["maxEventsPerWindow", "windowSeconds", "cooldownSeconds", "maxBotTurns", "maxStaleTurns"]
)
def test_a_limit_must_be_positive_and_finite(key, value):
    assert problems(**limits(**{key: value})).startswith(f"channels.matrix.botLoopProtection.{key}: must be")


def test_all_problems_are_reported_at_once():
    root = matrix(
        botLoopProtection={"windowSeconds": 0, "bogus": 1}, allowBot=True, groups={"!a": budget(-1)}
    )
    assert len(problems(**root, store={"url": 5}).splitlines()) == 5


@st.composite
def slips(draw):
    key = draw(st.sampled_from(["botLoopProtection", "allowBots", "requireMention", "groupPolicy", "people"]))
    at = draw(st.integers(0, len(key) - 2))
    head, first, second, tail = key[:at], key[at], key[at + 1], key[at + 2 :]
    middle = draw(st.sampled_from([second, second + first, first * 2 + second, "x" + second, first.upper()]))
    return key, head + middle + tail


@given(slips().filter(lambda pair: pair[0] != pair[1]))
def test_any_one_slip_in_a_key_is_caught(pair):
    key, typed = pair
    assert f"did you mean {key}?" in problems(**matrix(groups={"!a": {typed: {}}}))


def test_real_openclaw_keys_are_never_typos():
    room = {"account": "a", "allow": True, "groupAllowFrom": ["x"], "tools": {}, "skills": [], "_note": "hi"}
    block = {
        "defaultAccount": "a",
        "accounts": {"a": {}},
        "dms": {},
        "responsePrefix": ">",
        "deviceName": "d",
        "groups": {"!a": room},
    }
    config = load(
        channels={
            "matrix": block,
            "signal": {"account": "+1", "accountUuid": "u", "accountSid": "s"},
            "modelByChannel": {"matrix": {"!a": "m"}},
        },
        gateway={
            "mode": "local",
            "bind": "lan",
            "tailscale": {},
            "controlUi": {},
            "nodes": {},
            "portals": {},
        },
        hooks={"internal": {"enabled": True}},
        models={"key": "${UNSET}"},
        tools={},
        security={},
    )
    assert (config.warnings, config.unserved, config.gateway.bind) == ((), ("signal",), "lan")


@pytest.mark.parametrize("name", ["feishu", "matrix"])
def test_access_keys_of_a_channel_that_will_not_run_only_warn_and_deny(name):
    config = channel(name, enabled=name == "feishu", groupPolicy="allowall", allowFrom=["${UNSET}"])
    assert len(config.warnings) == 2
    assert config.refusal(facts(name)) is not None


@pytest.mark.parametrize(
    ("root", "expected"),
    [
        (limits(enabled=False), "false switches every loop rule off"),
        ({"bindings": [{"agentId": "a"}]}, "bindings: is not read"),
        ({"channels": {"mine": {"teams": {"1": budget(2)}}}}, "no plugin says where"),
        ({"agents": budget(2)}, "has no effect here"),
    ],
)
def test_warnings(root, expected):
    [warning] = load(**root).warnings
    assert expected in warning


def test_variables_can_give_numbers_and_flags():
    config = load({"N": "5", "ON": "true"}, **limits(maxEventsPerWindow="${N}", dryRun="${ON}"))
    assert config.limits(facts("matrix")).max_events_per_window == 5
    assert config.limits(facts("matrix")).dry_run is True


def test_the_service_blocks_have_safe_defaults():
    config = load(gateway={"auth": {"rateLimit": {"maxAttempts": 3}}})
    limit = config.gateway.auth.rate_limit
    assert (limit.max_attempts, limit.window_ms, limit.lockout_ms) == (3, 60_000, 300_000)
    assert (config.gateway.bind, config.hooks.enabled, config.store.url) == ("loopback", False, None)


KEYS = st.sampled_from(
    [
        *("accounts", "groups", "guilds", "channels", "*", "1", "", "botLoopProtection", "exempt", "users"),
        *(
            "responder",
            "url",
            "headers",
            "dm",
            "enabled",
            "account",
            "topics",
            "source",
            "id",
            "token",
            "auth",
        ),
    ]
)
VALUES = st.recursive(
    st.sampled_from([None, True, False, 0, 3, 1.5, "", "a", "env", "file", "${UNSET}", "accessGroup:1"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=8,
)


@given(st.sampled_from(["matrix", "discord", "mine", "defaults"]), VALUES, VALUES)
def test_any_tree_loads_or_gives_a_config_error(name, block, other):
    shared = dict.fromkeys(("accessGroups", "secrets", "gateway"), other)
    for root in ({"channels": {name: block}}, {"channels": {name: block}, **shared}):
        with contextlib.suppress(ConfigError):
            config = load(**root)
            assert config.limits(facts(name, "1", "1")).max_events_per_window > 0
            config.refusal(facts(name, "1", "1"))
            for account in config.accounts():
                account.settings()
