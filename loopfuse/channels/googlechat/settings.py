"""The config keys of a Google Chat account."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from typing import Literal, Self
from urllib.parse import urlsplit

from pydantic import AliasChoices, Field, SecretStr, field_validator, model_validator

from loopfuse.sdk import Settings

APP_ALIAS = "users/app"  # in a request, the calling app; Google's own events give its number

_KEY_FIELDS = ("client_email", "private_key", "token_uri")
_DOWNLOAD = "download a JSON key of the app's service account from the Google Cloud console"
_EMAIL = r"[\w.-]+@[\w.-]+\.gserviceaccount\.com"


def numbered_user(written: object) -> str | None:
    found = re.fullmatch(r"(?:users/)?([0-9]+)", str(written).strip())
    return found and f"users/{found[1]}"


def parse_key(written: str | bytes) -> dict[str, str]:
    """The fields of a service account key that signing in needs. Errors never quote it."""
    try:
        key = json.loads(written)
    except (ValueError, RecursionError):
        raise ValueError(f"is not JSON; {_DOWNLOAD}") from None
    for name in _KEY_FIELDS:
        if not isinstance(key, dict) or not isinstance(key.get(name), str) or not key[name]:
            raise ValueError(f"has no {name}; {_DOWNLOAD}")
    if not _is_private_url(key["token_uri"]):
        raise ValueError(f"has a token_uri that is not an https URL; {_DOWNLOAD}")
    return {name: str(key[name]) for name in (*_KEY_FIELDS, "private_key_id") if key.get(name)}


def _is_private_url(url: str) -> bool:
    parts = urlsplit(url)
    is_local = parts.hostname in ("localhost", "127.0.0.1", "::1")
    return bool(parts.hostname) and (parts.scheme == "https" or (parts.scheme == "http" and is_local))


class GoogleChatSettings(Settings):
    service_account: SecretStr | None = Field(
        default=None, validation_alias=AliasChoices("serviceAccountRef", "serviceAccount")
    )
    service_account_file: str | None = None
    bot_user: str | None = None
    webhook_path: str | None = None
    webhook_url: str | None = None
    audience_type: Literal["app-url", "project-number"] | None = None
    audience: str | None = None
    app_principal: str | None = None  # an add-on's service account, by address or by number
    push_service_account: str | None = None
    push_audience: str | None = None
    api_url: str = "https://chat.googleapis.com"
    certificates_url: str = "https://www.googleapis.com"

    @property
    def path(self) -> str:
        return self.webhook_path or (urlsplit(self.webhook_url).path if self.webhook_url else "/googlechat")

    @property
    def audience_of_pushes(self) -> str | None:
        # Unless told otherwise, Pub/Sub names the endpoint's URL, as Chat does for "app-url".
        return self.push_audience or (self.audience if self.audience_type == "app-url" else None)

    @field_validator("service_account", mode="before")
    @classmethod
    def _key(cls, value: object) -> str:
        if isinstance(value, Mapping):
            value = json.dumps(dict(value))
        if not isinstance(value, str) or not value.lstrip("\ufeff \t\r\n").startswith("{"):
            raise ValueError("must be the key's JSON; for a path, use serviceAccountFile")
        return json.dumps(parse_key(value.encode(errors="replace")))

    @field_validator("audience", "app_principal", "push_service_account", "push_audience", mode="before")
    @classmethod
    def _trimmed_text(cls, value: object) -> object:
        # People type a project number without quotes, and tokens carry it as a string.
        return (str(value).strip() or None) if type(value) in (str, int) else value

    @field_validator("bot_user", mode="before")
    @classmethod
    def _own_id(cls, value: object) -> str | None:
        if (user := numbered_user(value)) is None and value != APP_ALIAS:
            raise ValueError('write the app\'s user id, such as "users/123456789"')
        return user

    @field_validator("app_principal")
    @classmethod
    def _principal(cls, value: str | None) -> str | None:
        if value and not re.fullmatch(rf"[0-9]+|{_EMAIL}", value):
            raise ValueError("write the address or the numeric id of the add-on's service account")
        return value

    @field_validator("push_service_account")
    @classmethod
    def _address(cls, value: str | None) -> str | None:
        if value and not re.fullmatch(_EMAIL, value):
            raise ValueError("write an address, such as push@PROJECT.iam.gserviceaccount.com")
        return value

    @field_validator("webhook_path")
    @classmethod
    def _path(cls, value: str) -> str:
        if not re.fullmatch(r"[^\s:?#]+", value.strip()):
            raise ValueError('write only the path, such as "/googlechat"')
        return value.strip()

    @field_validator("api_url", "certificates_url", "webhook_url")
    @classmethod
    def _base_url(cls, value: str) -> str:
        if not _is_private_url(value.strip()):
            raise ValueError("write an https URL; plain http is only for loopback")
        return value.strip().rstrip("/")

    @model_validator(mode="after")
    def _has_one_key(self) -> Self:
        if not self.service_account and not self.service_account_file:
            raise ValueError("set serviceAccountFile or serviceAccount")
        if self.service_account and self.service_account_file:
            # One may come from the environment, and choosing it would post as another app.
            raise ValueError(
                "both serviceAccount and serviceAccountFile are set, here or by a"
                " GOOGLE_CHAT_SERVICE_ACCOUNT variable; keep one"
            )
        return self

    @model_validator(mode="after")
    def _can_verify_events(self) -> Self:
        only_pushes = self.push_service_account and not (self.audience_type or self.audience)
        if not only_pushes and not (self.audience_type and self.audience):
            raise ValueError(
                'set audienceType ("app-url" or "project-number") and audience, as in the app\'s'
                " Chat API configuration; without them no event can be verified"
            )
        if self.audience_type == "project-number" and not (self.audience or "").isdecimal():
            raise ValueError('with "project-number", audience is the project\'s number, not its id or a URL')
        if self.audience_type == "app-url" and not _is_private_url(self.audience or ""):
            raise ValueError('with "app-url", audience is the https URL that Google posts events to')
        if self.app_principal and self.audience_type != "app-url":
            raise ValueError('appPrincipal is for add-ons, which need audienceType: "app-url"')
        if self.push_service_account and not self.audience_of_pushes:
            raise ValueError("set pushAudience to the audience of the Pub/Sub push subscription")
        if self.push_service_account and not self.bot_user:
            raise ValueError(
                'set botUser to the app\'s id, such as "users/123456789": a subscription also delivers'
                " the app's own posts, which it would answer"
            )
        return self
