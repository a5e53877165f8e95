"""The config keys of a Discord account."""

from __future__ import annotations

import re

from pydantic import SecretStr, field_validator

from loopfuse.sdk import Settings


class Intents(Settings):
    message_content: bool = True


class DiscordSettings(Settings):
    token: SecretStr
    intents: Intents = Intents()

    @field_validator("token")
    @classmethod
    def _bare_token(cls, value: SecretStr) -> SecretStr:
        # Discord's examples show the token after "Bot ", which discord.py adds itself.
        token = re.sub(r"(?i)^bot\s+", "", value.get_secret_value().strip())
        if not re.fullmatch(r"[!-~]+", token):
            raise ValueError("the token is empty, or holds a character that no token has; copy it again")
        return SecretStr(token)
