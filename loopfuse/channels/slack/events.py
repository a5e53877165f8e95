"""Turns Slack's events, and the records of its exports, into facts."""

from __future__ import annotations

from loopfuse.channels.slack.text import Raw, markup_of, unescape
from loopfuse.sdk import Facts, Latest

_SLACKBOT = "USLACKBOT"
# Any other subtype is the system's: a bot's channel_join has no bot_id, and would pass for a person.
SPEECH = frozenset({None, "bot_message", "file_share", "me_message", "slackbot_response", "thread_broadcast"})
_CHANGES = frozenset({"message_changed", "message_replied"})
_MAX_BOTS = 10_000


def deleted_post(event: object) -> str | None:
    """The `ts` of the post that this event deletes. The event repeats all of that post."""
    match event:
        # A post that has replies is not removed, but changed into a tombstone.
        case {"subtype": "message_deleted", "deleted_ts": str(ts)} | {
            "message": {"subtype": "tombstone", "ts": str(ts)}
        }:
            return ts
    return None


def is_from_a_user(event: Raw) -> bool:
    """Whether it is a plain post, with no sign of a bot."""
    return "bot_id" not in event and "subtype" not in event and event.get("user") != _SLACKBOT


class EventReader:
    """Names each bot by its user id where it has one, so that senders and receivers share an id space."""

    def __init__(self, account: str, channel: str = "slack") -> None:
        self._account = account
        self._channel = channel
        self._bot_users: Latest[str, str] = Latest(_MAX_BOTS)

    def read(
        self,
        event: Raw,
        me: str,
        my_bot_id: str | None = None,
        team: str | None = None,
        conversation: str | None = None,
    ) -> Facts | None:
        """None if nobody said anything. `conversation` is for an export's records, which name none."""
        kind = event.get("type")
        if kind != "message" and kind != "app_mention":
            return None
        message, subtype = event, event.get("subtype")
        if is_edit := subtype in _CHANGES:
            message = event.get("message") or {}
            subtype = message.get("subtype")
        conversation = event.get("channel") or conversation
        ts, sender, bot_id = message.get("ts"), message.get("user"), message.get("bot_id")
        if bot_id:
            sender = me if bot_id == my_bot_id else self._sender(bot_id, sender)
        if subtype not in SPEECH or not (ts and sender and conversation):
            return None
        at = event.get("ts") or ts
        # Editing a mention fires app_mention again. On a plain message, `edited` only marks a final text.
        if kind == "app_mention" and (edited := event.get("edited")):
            is_edit, at = True, edited.get("ts") or at
        written, quoted = markup_of(message)
        text = f"{written}\n{quoted}".strip() if quoted else written
        thread = message.get("thread_ts")
        # By position, which halves the cost of a call that every message pays.
        return Facts(
            self._channel,
            self._account,
            conversation,
            sender,
            me,
            bool(bot_id) or subtype == "bot_message" or sender == _SLACKBOT,
            ts,
            unescape(text) if "&" in text else text,
            None if thread == ts else thread,  # a root carries its own ts once it has replies
            kind == "app_mention" or ("<@" in written and (f"<@{me}>" in written or f"<@{me}|" in written)),
            float(at),
            team,
            conversation[0] == "D",
            is_edit,
        )

    def unknown_bot(self, event: Raw) -> str | None:
        """The event's bot id, if neither it nor an earlier one says which user that is."""
        bot_id: str | None = event.get("bot_id")
        return None if event.get("user") or bot_id in self._bot_users else bot_id

    def learn(self, bot_id: str, user: str | None) -> None:
        """Record a bot's user id, or with None that it has none."""
        self._bot_users[bot_id] = user or bot_id

    def _sender(self, bot_id: str, user: str | None) -> str:
        known = self._bot_users.get(bot_id)
        if not user:
            return known or bot_id
        if known != user:
            # An app that posts under several people's tokens is none of them.
            self.learn(bot_id, None if known else user)
        return user
