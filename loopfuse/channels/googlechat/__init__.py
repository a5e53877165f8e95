"""Google Chat. This module, `settings`, `events` and `content` work without Google's libraries."""

from __future__ import annotations

from collections.abc import Mapping

from loopfuse.channels.googlechat import content
from loopfuse.channels.googlechat.settings import GoogleChatSettings, numbered_user
from loopfuse.sdk import Account, Channel, Rooms, Transport

_VARIABLES = {
    "serviceAccount": "GOOGLE_CHAT_SERVICE_ACCOUNT",
    "serviceAccountFile": "GOOGLE_CHAT_SERVICE_ACCOUNT_FILE",
}


class GoogleChatChannel(Channel[GoogleChatSettings]):
    settings = GoogleChatSettings
    rooms = Rooms(
        key="groups",
        id_pattern=r"spaces/[\w-]+",
        prefix_pattern="googlechat:",
        user_pattern=r"users/[\w-]+",
        user_example="users/123456789",
    )
    credential_keys = (*_VARIABLES, "serviceAccountRef")
    requires = ("googleapiclient", "google_auth_httplib2")
    extra = "googlechat"
    max_message_size = content.MAX_SIZE

    def transport(self, account: Account[GoogleChatSettings]) -> Transport:
        from loopfuse.channels.googlechat.transport import GoogleChatTransport

        return GoogleChatTransport(account)

    def environment(self, account: str) -> Mapping[str, str]:
        return _VARIABLES if account == "default" else {}

    def user_id(self, configured: Mapping[str, object]) -> str | None:
        return numbered_user(configured.get("botUser"))

    def measure(self, text: str) -> int:
        return content.measure(text)
