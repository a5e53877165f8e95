"""The config keys of a Matrix account."""

from __future__ import annotations

import re
from typing import Literal, Self
from urllib.parse import urlsplit

from pydantic import SecretStr, field_validator, model_validator

from loopfuse.sdk import Settings

USER_ID = re.compile(r"@[^\s:@]{1,255}:[\w.:\[\]-]*[\w\]]")


def is_user_id(text: str) -> bool:
    return USER_ID.fullmatch(text) is not None


class MatrixSettings(Settings):
    homeserver: str
    user_id: str | None = None  # with a password, the localpart is enough
    access_token: SecretStr | None = None
    password: SecretStr | None = None
    device_id: str | None = None
    device_name: str = "loopfuse"
    encryption: bool | None = None  # None: on wherever it can work
    auto_join: Literal["off", "allowlist", "always"] = "off"
    auto_join_allowlist: tuple[str, ...] = ()

    @field_validator("homeserver")
    @classmethod
    def _base_url(cls, value: str) -> str:
        url = value.strip().rstrip("/")
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname:
            raise ValueError("write the homeserver's URL, such as https://matrix.example.org")
        if "@" in parts.netloc or parts.query or parts.fragment:
            raise ValueError("write the homeserver's URL without a login, a query or a fragment")
        return url

    @field_validator("user_id", "device_id")
    @classmethod
    def _trimmed(cls, value: str | None) -> str | None:
        return (value or "").strip() or None

    @field_validator("access_token")
    @classmethod
    def _header_safe(cls, value: SecretStr | None) -> SecretStr | None:
        token = value.get_secret_value().strip() if value else ""
        if not re.fullmatch(r"[!-~]*", token):
            raise ValueError("the token holds a space or a character that no token has; copy it again")
        return SecretStr(token) if token else None

    @model_validator(mode="after")
    def _can_log_in(self) -> Self:
        if not self.access_token and not (self.password and self.user_id):
            raise ValueError("set accessToken, or userId and password")
        return self
