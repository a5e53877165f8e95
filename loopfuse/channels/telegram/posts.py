"""A protected bot's own posts, read from its calls to the Bot API, because Telegram echoes none."""

from __future__ import annotations

import time
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from telegram import Bot, Message

from loopfuse.channels.telegram.events import UpdateReader, conversation_of, thread_of
from loopfuse.sdk import Facts, Latest

POSTING_METHODS = ("send", "editMessage", "forwardMessage", "copyMessage", "answerGuestQuery")


class Call(NamedTuple):
    method: str
    parameters: Mapping[str, Any]
    result: Any


class PostReader:
    def __init__(self, bot: Bot, reader: UpdateReader, account: str, channel: str) -> None:
        self._bot = bot
        self._reader = reader
        self._account = account
        self._channel = channel
        self._guest_queries: Latest[str, Facts] = Latest()
        self._chat_ids: Latest[str, str] = Latest()

    def read_update(self, update: Any) -> Facts | None:
        """An incoming update's facts. Notes what is needed to place an answer that names no chat id."""
        facts = self._reader.read(update)
        if facts is not None:
            if (guest := update.guest_message) and guest.guest_query_id:
                self._guest_queries[guest.guest_query_id] = replace(facts, text=None)
            elif facts.sender_is_bot and (chat := update.effective_chat) and chat.username:
                self._chat_ids[f"@{chat.username}".lower()] = str(chat.id)
        return facts

    def read_call(self, call: Call) -> Facts | None:
        """The post that a call made, or None, as for a typing indicator."""
        # An album is one answer, and its caption is on its first item.
        posted = call.result[0] if isinstance(call.result, list) and call.result else call.result
        if not isinstance(posted, dict):
            return None
        if call.method == "answerGuestQuery":
            return self._guest_answer(call.parameters)
        if "chat" not in posted:
            return self._copy(call.parameters, posted.get("message_id"))
        facts = self._reader.read_message(Message.de_json(posted, self._bot), call.method.startswith("edit"))
        # In a channel, Telegram names the channel as the sender.
        return facts and replace(facts, sender=facts.receiver, sender_is_bot=True)

    def _guest_answer(self, parameters: Mapping[str, Any]) -> Facts | None:
        asked = self._guest_queries.get(parameters["guest_query_id"])
        content = getattr(parameters.get("result"), "input_message_content", None)
        text = getattr(content, "message_text", None)
        return asked and self._own(asked.conversation, asked.thread, None, text)

    def _copy(self, parameters: Mapping[str, Any], message_id: int | None) -> Facts:
        """For copies and batches of forwards, Telegram returns only an id."""
        chat = str(parameters["chat_id"]).lower()
        conversation = conversation_of(
            self._chat_ids.get(chat, chat), parameters.get("business_connection_id")
        )
        thread = thread_of(parameters.get("message_thread_id"), parameters.get("direct_messages_topic_id"))
        return self._own(conversation, thread, message_id, parameters.get("caption"))

    def _own(self, conversation: str, thread: str | None, message_id: int | None, text: str | None) -> Facts:
        me = str(self._bot.id)
        return Facts(
            channel=self._channel,
            account=self._account,
            conversation=conversation,
            sender=me,
            receiver=me,
            sender_is_bot=True,
            id=str(message_id) if message_id else None,
            text=text,
            thread=thread,
            timestamp=time.time(),
        )
