"""The config keys of a Telegram account."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Self
from urllib.parse import urlsplit

from pydantic import SecretStr, field_validator, model_validator

from loopfuse.sdk import AccountError, Settings

# It becomes part of a URL, so nothing else may be in it.
_TOKEN = re.compile(r"\d+:[\w-]+", re.ASCII)
_TOKEN_FORM = "a token from BotFather is digits, a colon, then letters and digits"
_TOKEN_FILE_CHARACTERS = 4096


class TelegramSettings(Settings):
    bot_token: SecretStr | None = None
    token_file: str | None = None
    api_root: str = "https://api.telegram.org"
    proxy: SecretStr | None = None  # its URL may hold a login

    @field_validator("api_root")
    @classmethod
    def _base_url(cls, value: str) -> str:
        url = value.strip().rstrip("/")
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.query or parts.fragment:
            raise ValueError("write the Bot API server's URL, such as https://api.telegram.org")
        if re.search(r"/bot(\d+:.*)?$", parts.path):
            raise ValueError("write the Bot API server's URL without /bot and the token")
        return url

    @model_validator(mode="after")
    def _has_token(self) -> Self:
        if self.token_file:
            return self
        if not self.bot_token:
            raise ValueError("set botToken or tokenFile")
        if not _TOKEN.fullmatch(self.bot_token.get_secret_value().strip()):
            raise ValueError(f"botToken is not a token: {_TOKEN_FORM}; copy it again")
        return self

    def token(self) -> str:
        """The file wins, or TELEGRAM_BOT_TOKEN would override the config. Raises `AccountError`."""
        if self.token_file:
            return _read_token(self.token_file)
        assert self.bot_token
        return self.bot_token.get_secret_value().strip()


def _read_token(path: str) -> str:
    # The path is never quoted: a token is easily pasted in its place.
    try:
        with Path(path).expanduser().open(encoding="utf-8-sig") as file:
            token = file.read(_TOKEN_FILE_CHARACTERS).strip()
    except OSError as error:
        raise AccountError(f"cannot read tokenFile: {error.strerror}") from None
    except UnicodeDecodeError:
        raise AccountError("tokenFile is not UTF-8; save it as UTF-8") from None
    if not _TOKEN.fullmatch(token):
        raise AccountError(f"tokenFile must hold the token and nothing else: {_TOKEN_FORM}")
    return token
