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


DISCORD_ROOMS = Rooms(
    key="channels", parent_key="guilds", id_pattern=r"\d+", prefix_pattern="discord:|user:|channel:"
)
# Enterprise Grid writes "team:T1:channel:C1" and "team:T1:user:U1".
SLACK_ROOMS = Rooms(
    key="channels", id_pattern="[CDG][A-Z0-9]+", prefix_pattern="slack:|team:T[A-Z0-9]+:|user:|channel:"
)
GOOGLE_CHAT_ROOMS = Rooms(key="groups", id_pattern=r"spaces/[\w-]+", prefix_pattern="googlechat:")
TELEGRAM_ROOMS = Rooms(
    key="groups", id_pattern=r"-?\d+", prefix_pattern="telegram:|tg:", allow_from_covers_rooms=True
)

LAYOUTS = {
    "discord": ChannelShape(
        DISCORD_ROOMS,
        settings=TokenSettings,
        credential_keys=("token",),
        environment=lambda account: {"token": "DISCORD_BOT_TOKEN"} if account == "default" else {},
    ),
    "slack": ChannelShape(SLACK_ROOMS, credential_keys=("botToken", "appToken")),
    "googlechat": ChannelShape(GOOGLE_CHAT_ROOMS, credential_keys=("serviceAccount",)),
    "telegram": ChannelShape(TELEGRAM_ROOMS, credential_keys=("botToken",)),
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
