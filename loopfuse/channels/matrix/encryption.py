"""This device's keys for encrypted rooms."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

import nio  # type: ignore[import-untyped]

from loopfuse.channels.matrix.client import call
from loopfuse.channels.matrix.settings import MatrixSettings
from loopfuse.sdk import Account, AccountError

EXTRA_MISSING = 'the e2e extra is missing: run `pip install ".[e2e]"` in the loopfuse checkout'


async def prepare_encryption(client: nio.AsyncClient, account: Account[MatrixSettings]) -> None:
    """After logging in, leave `client.olm` set if and only if this device can use encrypted rooms."""
    if not client.config.encryption_enabled:
        if account.settings.encryption:
            raise AccountError(f"encryption is true, but {EXTRA_MISSING}")
        return
    obstacle = await _load_keys(client, account) if client.device_id else "the access token has no device"
    if obstacle is None:
        return
    client.store = client.olm = None
    fix = "log in with a password and no deviceId, or with a new token that only loopfuse uses"
    if account.settings.encryption:
        raise AccountError(f"cannot use encryption: {obstacle}; {fix}")
    account.warn(f"cannot use encrypted rooms: {obstacle}; {fix}")


async def _load_keys(client: nio.AsyncClient, account: Account[MatrixSettings]) -> str | None:
    """Load or create this device's keys. Returns what prevents their use, if anything does."""
    if client.olm is None:
        client.store_path = str(account.state_dir)
        client.load_store()
        _contain_faults(client.olm)
        for room in client.rooms.values():
            room.members_synced = False  # so that a new device learns the members' keys before it sends
    client.olm.users_for_key_query.add(client.user_id)
    devices = (await call(client.keys_query())).device_keys.get(client.user_id, {})
    published = devices.get(client.device_id, {}).get("keys", {}).get(f"ed25519:{client.device_id}")
    if published is None:
        client.olm.account.shared = False
    elif published != client.olm.account.identity_keys["ed25519"]:
        # Publishing ours over them would break encryption for the client that the token was copied from.
        return f"device {client.device_id!r} has keys from another client or a lost state folder"
    return None


def _contain_faults(olm: Any) -> None:
    """nio raises on some malformed encrypted events, which would lose the rest of their sync."""
    decrypt, handle_to_device = olm.decrypt_megolm_event, olm.handle_to_device_event

    def decrypt_or_give_up(*arguments: object) -> object:
        try:
            return decrypt(*arguments)
        except Exception:
            raise nio.EncryptionError("malformed event") from None

    def handle_or_skip(event: object) -> object:
        with suppress(Exception):
            return handle_to_device(event)
        return None

    olm.decrypt_megolm_event, olm.handle_to_device_event = decrypt_or_give_up, handle_or_skip


async def exchange_keys(client: nio.AsyncClient) -> None:
    """What nio's `sync_forever` does for encryption between syncs. Without encryption, nothing."""
    if client.should_upload_keys:
        await call(client.keys_upload())
    if client.should_query_keys:
        await call(client.keys_query())
    if client.should_claim_keys:
        await call(client.keys_claim(client.get_users_for_key_claiming()))
    await call(client.send_to_device_messages())
