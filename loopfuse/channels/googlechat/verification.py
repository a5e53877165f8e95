"""Whether a request comes from Google, and is meant for this account."""

from __future__ import annotations

import asyncio
import math
import time
from collections.abc import Awaitable, Callable, Mapping
from enum import Enum
from typing import Any

from google.auth import jwt

from loopfuse.channels.googlechat.client import GoogleError
from loopfuse.channels.googlechat.settings import GoogleChatSettings

_CHAT = "chat@system.gserviceaccount.com"
_GOOGLE = ("accounts.google.com", "https://accounts.google.com")
_ADD_ON_DOMAIN = "@gcp-sa-gsuiteaddons.iam.gserviceaccount.com"

_CLOCK_SKEW_SECONDS = 30
_KEEP_SECONDS = 3600.0
# Anyone can send a token that names an unknown key, so that cannot cost a fetch each time.
_FETCH_GAP_SECONDS = 10.0

Fetch = Callable[[str], Awaitable[dict[str, str]]]


class Caller(Enum):
    CHAT = "chat"
    PUBSUB = "pubsub"


class Refused(Exception):
    """Says why, in fixed words: nothing in a refused request is fit for the log."""


class Certificates:
    """One of Google's sets of signing keys. The library's own check fetches them for every token."""

    def __init__(self, url: str, fetch: Fetch, clock: Callable[[], float]) -> None:
        self._url = url
        self._fetch = fetch
        self._clock = clock
        self._keys: dict[str, str] = {}
        self._fetched_at = self._tried_at = -math.inf
        self._fetching = asyncio.Lock()

    async def find(self, key_id: str) -> str | None:
        """Raises `GoogleError` if it cannot be known now."""
        if key_id in self._keys and self._clock() - self._fetched_at < _KEEP_SECONDS:
            return self._keys[key_id]
        async with self._fetching:
            if self._clock() - self._tried_at >= _FETCH_GAP_SECONDS:
                try:
                    self._keys = await self._fetch(self._url)
                finally:
                    self._tried_at = self._clock()
                self._fetched_at = self._tried_at
            elif self._fetched_at < self._tried_at:
                raise GoogleError("Google's certificates could not be fetched", temporary=True)
        return self._keys.get(key_id)


class Verifier:
    def __init__(
        self, settings: GoogleChatSettings, fetch: Fetch, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._settings = settings
        base = settings.certificates_url
        self._google_keys = Certificates(f"{base}/oauth2/v1/certs", fetch, clock)
        self._chat_keys = Certificates(f"{base}/service_accounts/v1/metadata/x509/{_CHAT}", fetch, clock)

    async def caller(self, authorization: str) -> Caller:
        """Who sent this Authorization header. Raises `Refused` or `GoogleError`."""
        scheme, _, token = authorization.partition(" ")
        if scheme.lower() != "bearer":
            raise Refused("it has no bearer token; a proxy in front must pass Authorization on")
        claims = await self._signed_claims(token.strip())
        settings, email = self._settings, claims.get("email")
        if claims["iss"] == _CHAT:
            self._require_audience(claims, "project-number")
            return Caller.CHAT
        # Google signs a token for any audience that any of its customers asks for. Only the address tells.
        if claims.get("email_verified") is not True or not isinstance(email, str):
            raise Refused("its token has no verified address")
        if email == settings.push_service_account:
            if claims.get("aud") != settings.audience_of_pushes:
                raise Refused("its token is for another audience; check pushAudience")
            return Caller.PUBSUB
        if email.endswith(_ADD_ON_DOMAIN):
            if not settings.app_principal or settings.app_principal not in (email, claims.get("sub")):
                raise Refused("it is from an add-on that appPrincipal does not name")
        elif email != _CHAT:
            raise Refused("it is neither from Chat nor from pushServiceAccount")
        self._require_audience(claims, "app-url")
        return Caller.CHAT

    def _require_audience(self, claims: Mapping[str, Any], kind: str) -> None:
        if self._settings.audience_type != kind:
            raise Refused(f'its token is of the kind "{kind}", and audienceType is not')
        if claims.get("aud") != self._settings.audience:
            raise Refused("its token is for another audience; check audience")

    async def _signed_claims(self, token: str) -> Mapping[str, Any]:
        try:
            key_id = str(jwt.decode_header(token).get("kid"))  # type: ignore[no-untyped-call]
            issuer = jwt.decode(token, verify=False).get("iss")  # type: ignore[no-untyped-call]
        except (ValueError, RecursionError):
            raise Refused("its bearer token is not a JWT") from None
        if issuer != _CHAT and issuer not in _GOOGLE:
            raise Refused("its token was not issued by Google")
        key = await (self._chat_keys if issuer == _CHAT else self._google_keys).find(key_id)
        if key is None:
            raise Refused("its token was not signed by Google")
        try:
            claims: Mapping[str, Any] = jwt.decode(  # type: ignore[no-untyped-call]
                token, certs=key, clock_skew_in_seconds=_CLOCK_SKEW_SECONDS
            )
        except (ValueError, TypeError):
            raise Refused("its token is forged or out of date; check this machine's clock") from None
        return claims
