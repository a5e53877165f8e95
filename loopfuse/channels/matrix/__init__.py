"""Matrix, on matrix-nio. This module, `settings`, `events`, `export` and `content` work without nio."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from loopfuse.channels.matrix import content
from loopfuse.channels.matrix.export import ElementExport
from loopfuse.channels.matrix.settings import USER_ID, MatrixSettings, is_user_id
from loopfuse.sdk import Account, Channel, Gate, Rooms, Transport

_VARIABLES = {
    "homeserver": "HOMESERVER",
    "userId": "USER_ID",
    "accessToken": "ACCESS_TOKEN",
    "password": "PASSWORD",
    "deviceId": "DEVICE_ID",
    "deviceName": "DEVICE_NAME",
}


class MatrixChannel(Channel[MatrixSettings]):
    settings = MatrixSettings
    rooms = Rooms(
        key="groups",
        other_keys=("rooms",),
        id_pattern=r"!\S+",  # from room version 12 on, an id has no ":server"
        prefix_pattern=r"(?:matrix:)?(?:room:|channel:|user:)?",
        user_pattern=USER_ID.pattern,
        user_example="@helper:example.org",
    )
    credential_keys = ("accessToken", "password")
    requires = ("nio",)
    extra = "matrix"
    max_message_size = content.MAX_SIZE
    bot_types = ("nio:AsyncClient",)
    export_reader = ElementExport

    def transport(self, account: Account[MatrixSettings]) -> Transport:
        from loopfuse.channels.matrix.transport import MatrixTransport

        return MatrixTransport(account)

    def protect(self, bot: Any, gate: Gate) -> None:
        from loopfuse.channels.matrix.protection import attach

        attach(bot, gate)

    def environment(self, account: str) -> Mapping[str, str]:
        escaped = re.sub(r"[^A-Za-z0-9]", lambda found: f"_X{ord(found[0]):X}_", account).upper()
        prefix = "MATRIX_" if account == "default" else f"MATRIX_{escaped}_"
        return {key: prefix + suffix for key, suffix in _VARIABLES.items()}

    def user_id(self, configured: Mapping[str, object]) -> str | None:
        stated = configured.get("userId")
        return stated.strip() if isinstance(stated, str) and is_user_id(stated.strip()) else None

    def measure(self, text: str) -> int:
        return content.measure(text)
