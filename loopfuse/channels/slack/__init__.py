"""Slack, on slack-bolt. This module, `settings`, `events`, `export` and `text` work without it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from loopfuse.channels.slack.export import SlackExport
from loopfuse.channels.slack.settings import SlackSettings
from loopfuse.channels.slack.text import escape
from loopfuse.sdk import Account, Channel, Gate, Rooms, Transport

_VARIABLES = {
    "botToken": "SLACK_BOT_TOKEN",
    "appToken": "SLACK_APP_TOKEN",
    "signingSecret": "SLACK_SIGNING_SECRET",
}


class SlackChannel(Channel[SlackSettings]):
    settings = SlackSettings
    rooms = Rooms(
        key="channels",
        id_pattern="[CDG][A-Z0-9]+",
        # Enterprise Grid writes "team:T1:channel:C1". The team can go, as an account has one workspace.
        prefix_pattern="slack:|team:T[A-Z0-9]+:|user:|channel:",
        user_pattern="[UWB][A-Z0-9]+",
        user_example="U0123ABCDEF",
    )
    credential_keys = ("botToken", "appToken")
    requires = ("slack_bolt", "slack_sdk")
    extra = "slack"
    max_message_size = 4000  # Slack may split a longer text itself
    bot_types = ("slack_bolt.app.app:App", "slack_bolt.app.async_app:AsyncApp")
    export_reader = SlackExport

    def transport(self, account: Account[SlackSettings]) -> Transport:
        from loopfuse.channels.slack.transport import SlackTransport

        return SlackTransport(account)

    def protect(self, bot: Any, gate: Gate) -> None:
        from loopfuse.channels.slack.protection import attach

        attach(bot, gate)

    def environment(self, account: str) -> Mapping[str, str]:
        return _VARIABLES if account == "default" else {}

    def measure(self, text: str) -> int:
        return len(escape(text))
