from pathlib import Path

import pytest

from loopfuse import ConfigError, Facts, load_config
from loopfuse.core.config import Config
from loopfuse.sdk.discovery import installed

TOKENS = {"botToken": "xoxb-hush", "appToken": "xapp-hush"}


def accounts(block, environ=None):
    return Config.from_mapping({"channels": {"slack": block}}, installed.shape, environ or {}).accounts()


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"botToken": "xapp-hush"}, "xoxb-"),
        ({"botToken": "xoxp-hush"}, "xoxb-"),
        ({"botToken": "xoxb-hush more"}, "nothing around it"),
        ({"appToken": "xoxb-hush"}, "xapp-"),
        ({"appToken": None}, "needs appToken"),
        ({"mode": "http"}, "needs signingSecret"),
        ({"mode": "relay"}, "socket"),
        ({"apiUrl": "http://slack.example/api/"}, "https"),
    ],
)
def test_a_mistake_is_named_and_no_token_shown(keys, cause):
    with pytest.raises(ConfigError, match=cause) as caught:
        accounts(TOKENS | keys)[0].settings()
    assert "hush" not in str(caught.value)


def test_variables_serve_the_default_account_only_and_the_config_wins():
    environ = {"SLACK_BOT_TOKEN": "xoxb-variable", "SLACK_APP_TOKEN": " xapp-variable\n"}
    default, named = accounts({"botToken": "xoxb-file", "accounts": {"ops": {"botToken": "xoxb-o"}}}, environ)
    assert default.settings().bot_token.get_secret_value() == "xoxb-file"
    assert default.settings().app_token.get_secret_value() == "xapp-variable"
    with pytest.raises(ConfigError, match="needs appToken"):
        named.settings()


def test_grid_keys_and_bot_ids_are_read():
    room = {"botLoopProtection": {"maxEventsPerWindow": 2, "exempt": ["team:T01:user:W01", "B01"]}}
    block = {"channels": {"team:T01:channel:C01": room}}
    config = Config.from_mapping({"channels": {"slack": block}}, installed.shape, {})
    limits = config.limits(Facts("slack", "default", "C01", "U01", "U02", True, parent="T01"))
    assert (limits.max_events_per_window, limits.exempt) == (2, {"W01", "B01"})


def test_the_sample_config_gives_a_socket_and_an_http_account(monkeypatch):
    for name in ("PLANNER_BOT_TOKEN", "REVIEWER_BOT_TOKEN"):
        monkeypatch.setenv(name, f"xoxb-{name}")
    monkeypatch.setenv("PLANNER_APP_TOKEN", "xapp-1")
    monkeypatch.setenv("REVIEWER_SIGNING_SECRET", "abc")
    config = load_config(Path(__file__).parents[2] / "sample_configs" / "slack.json5")
    assert [account.settings().mode for account in config.accounts()] == ["socket", "http"]
