import pytest

from loopfuse import ConfigError, load_config
from loopfuse.channels.discord import DiscordChannel
from tests.config.support import DISCORD_ROOMS, facts
from tests.config.test_levels import SAMPLE


@pytest.mark.parametrize(
    ("place", "expected"),
    [
        (facts("discord"), (8, 60, 60)),
        (facts("discord", "333", "relay", parent="111"), (5, 60, 90)),
        (facts("discord", "222", "relay", parent="111"), (3, 60, 90)),
        (facts("discord", "222", "relay", parent="111", thread="999"), (3, 60, 90)),
    ],
)
def test_each_level_resolves_through_the_installed_plugin(tmp_path, place, expected):
    (tmp_path / "sample.json5").write_text(SAMPLE)
    limits = load_config(tmp_path / "sample.json5").limits(place)
    assert (limits.max_events_per_window, limits.window_seconds, limits.cooldown_seconds) == expected
    assert DiscordChannel.rooms == DISCORD_ROOMS


def tokens(tmp_path, block):
    (tmp_path / "c.json5").write_text(f"{{channels: {{discord: {block}}}}}")
    accounts = load_config(tmp_path / "c.json5").accounts()
    return {account.id: account.settings().token.get_secret_value() for account in accounts}


def test_the_variable_serves_the_default_account_and_the_config_wins(tmp_path, monkeypatch):
    monkeypatch.setenv("DISCORD_BOT_TOKEN", "from.the.environment\n")
    assert tokens(tmp_path, "{}") == {"default": "from.the.environment"}
    assert tokens(tmp_path, "{token: 'Bot as.it.is.written'}") == {"default": "as.it.is.written"}
    with pytest.raises(ConfigError, match=r"relay\.token"):
        tokens(tmp_path, "{accounts: {relay: {}}}")


def test_a_mangled_token_is_refused_and_not_shown(tmp_path):
    with pytest.raises(ConfigError, match="copy it again") as caught:
        tokens(tmp_path, "{token: 'first.half second.half'}")
    assert "half" not in str(caught.value)
