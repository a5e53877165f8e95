"""Channel layouts and shorthands for the config tests."""

import pytest
from pydantic import SecretStr

from loopfuse import ConfigError, Facts
from loopfuse.core.config import Config
from loopfuse.core.shape import ChannelShape, Rooms
from loopfuse.sdk import Settings
from loopfuse.sdk.discovery import installed


class TokenSettings(Settings):
    token: SecretStr


LAYOUTS = {
    "discord": ChannelShape(
        Rooms(
            key="channels", parent_key="guilds", id_pattern=r"\d+", prefix_pattern="discord:|user:|channel:"
        ),
        settings=TokenSettings,
        credential_keys=("token",),
        environment=lambda account: {"token": "DISCORD_BOT_TOKEN"} if account == "default" else {},
    ),
    "slack": ChannelShape(
        Rooms(key="channels", id_pattern="[CDG][A-Z0-9]+", prefix_pattern="slack:|user:|channel:"),
        credential_keys=("botToken", "appToken"),
    ),
    "googlechat": ChannelShape(
        Rooms(id_pattern=r"spaces/[\w-]+", prefix_pattern="googlechat:"), credential_keys=("serviceAccount",)
    ),
    "telegram": ChannelShape(
        Rooms(id_pattern=r"-?\d+", prefix_pattern="telegram:|tg:"), credential_keys=("botToken",)
    ),
    "sms": ChannelShape(identifies_bots=False),
}


def shapes(name):
    return LAYOUTS.get(name) or installed.shape(name)


def load(environ=None, **root):
    return Config.from_mapping(root, shapes, environ or {})


def channel(name, environ=None, **block):
    return load(environ, channels={name: block})


def problems(environ=None, **root):
    with pytest.raises(ConfigError) as caught:
        load(environ, **root)
    return str(caught.value)


def facts(channel, conversation="room", account="default", sender="A", **more):
    return Facts(channel, account, conversation, sender, "B", True, **more)


def budget(events):
    return {"botLoopProtection": {"maxEventsPerWindow": events}}
