"""Logging in, with a token or a password."""

from __future__ import annotations

import hashlib
from pathlib import Path

import nio  # type: ignore[import-untyped]

from loopfuse.channels.matrix.client import HomeserverError, call
from loopfuse.channels.matrix.settings import MatrixSettings, is_user_id
from loopfuse.sdk import Account, AccountError


async def log_in(client: nio.AsyncClient, account: Account[MatrixSettings]) -> None:
    """Leave the client with a working token, or raise. Called again on each reconnect."""
    settings = account.settings
    if settings.access_token:
        if not await _try_token(client, settings.access_token.get_secret_value()):
            raise AccountError(
                "the homeserver rejected accessToken: it is wrong or logged out; set a new one"
            )
        if settings.user_id and is_user_id(settings.user_id) and settings.user_id != client.user_id:
            raise AccountError(
                f"accessToken belongs to {client.user_id!r}, but userId is {settings.user_id!r}; correct one"
            )
    else:
        await _use_password(client, account)


async def _try_token(client: nio.AsyncClient, token: str) -> bool:
    client.access_token = token
    try:
        await call(client.whoami())  # this tells the client its user and device
    except HomeserverError as error:
        # Without a Matrix error code, a refusal may be a proxy's while the homeserver is down.
        if error.status in (401, 403) and error.code:
            return False
        raise
    return True


async def _use_password(client: nio.AsyncClient, account: Account[MatrixSettings]) -> None:
    """Reuse the last login: each new one is another device with other keys, and logins are rate limited."""
    settings = account.settings
    assert settings.password
    saved = _token_file(account)
    if saved.exists() and await _try_token(client, saved.read_text()):
        return
    client.access_token, client.device_id = "", settings.device_id
    client.store = client.olm = None  # they belong to the device that was logged out
    client.store_path = None  # or nio would load keys itself, ahead of `prepare_encryption`
    try:
        await call(client.login(settings.password.get_secret_value(), settings.device_name))
    except HomeserverError as error:
        if error.status in (400, 401, 403) and error.code:
            raise AccountError(
                f"cannot log in as {settings.user_id!r}: {error}; check userId and password"
            ) from None
        raise
    saved.touch(mode=0o600)
    saved.write_text(client.access_token)


def _token_file(account: Account[MatrixSettings]) -> Path:
    # Named after what it is for, so that a changed config never sends it to another server.
    settings = account.settings
    owner = repr((settings.homeserver, settings.user_id, settings.device_id))
    return account.state_dir / f"{hashlib.sha256(owner.encode()).hexdigest()[:16]}.token"
