"""The config keys of a Slack account."""

from __future__ import annotations

import re
from typing import Literal, Self
from urllib.parse import urlsplit

from pydantic import SecretStr, field_validator, model_validator

from loopfuse.sdk import Settings

_LOOPBACK = ("127.0.0.1", "::1", "localhost")


class SlackSettings(Settings):
    bot_token: SecretStr
    mode: Literal["socket", "http"] = "socket"
    app_token: SecretStr | None = None
    signing_secret: SecretStr | None = None
    webhook_path: str = "/slack/events"
    api_url: str = "https://slack.com/api/"

    @field_validator("bot_token")
    @classmethod
    def _is_bot_token(cls, value: SecretStr) -> SecretStr:
        return _trimmed(value, r"(?:xoxe\.)?xoxb-[!-~]+", "the app's Bot User OAuth Token (xoxb-...)")

    @field_validator("app_token")
    @classmethod
    def _is_app_token(cls, value: SecretStr | None) -> SecretStr | None:
        return _trimmed(value, r"xapp-[!-~]+", "an app-level token (xapp-...)") if value else None

    @field_validator("signing_secret")
    @classmethod
    def _is_signing_secret(cls, value: SecretStr | None) -> SecretStr | None:
        return _trimmed(value, r"[!-~]+", "the app's Signing Secret") if value else None

    @field_validator("api_url")
    @classmethod
    def _keeps_tokens_private(cls, value: str) -> str:
        url = value.strip()
        parts = urlsplit(url)
        is_private = parts.scheme == "https" or (parts.scheme == "http" and parts.hostname in _LOOPBACK)
        if not (is_private and parts.hostname) or "@" in parts.netloc or parts.query or parts.fragment:
            raise ValueError("write a plain https URL, such as https://slack.com/api/")
        return url

    @model_validator(mode="after")
    def _can_receive(self) -> Self:
        if self.mode == "socket" and not self.app_token:
            raise ValueError('Socket Mode needs appToken; or set mode: "http" and signingSecret')
        if self.mode == "http" and not self.signing_secret:
            raise ValueError('mode "http" needs signingSecret')
        return self


def _trimmed(secret: SecretStr, pattern: str, wanted: str) -> SecretStr:
    text = secret.get_secret_value().strip()
    if not re.fullmatch(pattern, text):
        raise ValueError(f"copy {wanted} here, with nothing around it")
    return SecretStr(text)
