"""Telegram messages to facts. It reads the library's objects, since `protect()` never sees the JSON."""

from __future__ import annotations

from functools import cached_property

from telegram import Bot, Message, Update, User
from telegram.ext.filters import StatusUpdate

from loopfuse.channels.telegram.content import DIRECT_TOPIC
from loopfuse.sdk import Facts


def conversation_of(chat_id: int | str, business_connection: str | None) -> str:
    # A business account's chat is not the bot's own chat with the same id.
    return f"{business_connection}:{chat_id}" if business_connection else str(chat_id)


def thread_of(topic: int | None, direct_topic: int | None) -> str | None:
    if direct_topic:
        return f"{DIRECT_TOPIC}{direct_topic}"
    return str(topic) if topic else None


class UpdateReader:
    """Reads updates as one bot meets them. The bot must be initialised by the time that one arrives."""

    def __init__(self, bot: Bot, account: str, channel: str = "telegram") -> None:
        self._bot = bot
        self._account = account
        self._channel = channel

    @cached_property
    def _receiver(self) -> str:
        return str(self._bot.id)

    def read(self, update: object) -> Facts | None:
        """The update's facts, or None if it is no message. An application may queue objects of its own."""
        if not isinstance(update, Update):
            return None
        # Not effective_message: for a button press, that is the message under the button.
        if (
            message := update.message
            or update.channel_post
            or update.business_message
            or update.guest_message
        ):
            return self.read_message(message, False)
        if message := update.edited_message or update.edited_channel_post or update.edited_business_message:
            return self.read_message(message, True)
        return None

    def read_message(self, message: Message, is_edit: bool) -> Facts | None:
        text = message.text
        if text is None:
            if not message.effective_attachment and StatusUpdate.ALL.check_update(Update(0, message)):
                return None  # a join, a pin or the like
            text = _attached_text(message)
        chat = message.chat
        if message.sender_chat is not None:
            # An anonymous admin or a channel. `from_user` is then a placeholder, and flagged as a bot.
            sender, is_bot = message.sender_chat.id, False
        elif (user := message.sender_business_bot or message.from_user) is not None:
            sender, is_bot = user.id, user.is_bot
        else:
            sender, is_bot = chat.id, False
        thread = None
        # Outside topics, message_thread_id only names the start of a chain of replies.
        if message.is_topic_message or message.direct_messages_topic:
            direct = message.direct_messages_topic
            thread = thread_of(message.message_thread_id, direct.topic_id if direct else None)
        may_mention = message.entities or message.caption_entities or message.reply_to_message
        # By position: every message pays for this call, and keywords make it slower.
        return Facts(
            self._channel,
            self._account,
            conversation_of(chat.id, message.business_connection_id),
            str(sender),
            self._receiver,
            is_bot,
            str(message.message_id) if message.message_id else None,  # every ephemeral post has id 0
            text,
            thread,
            _mentions(message, self._bot.bot) if may_mention else False,
            (message.edit_date or message.date).timestamp(),
            None,
            chat.type == "private",
            is_edit,
        )


def _attached_text(message: Message) -> str | None:
    if poll := message.poll:
        return "\n".join([poll.question, *(option.text for option in poll.options)])
    if checklist := message.checklist:
        return "\n".join([checklist.title, *(task.text for task in checklist.tasks)])
    return message.caption


def _mentions(message: Message, me: User) -> bool:
    answered = message.reply_to_message
    # In a topic, every message that answers nothing is a reply to the topic's creation.
    if answered and answered.from_user == me and not answered.forum_topic_created:
        return True
    handle = f"@{me.username}".lower()
    parse = message.parse_entity if message.text else message.parse_caption_entity
    return any(
        parse(entity).lower().endswith(handle)
        if entity.type in ("mention", "bot_command")
        else entity.type == "text_mention" and entity.user == me
        for entity in message.entities or message.caption_entities
    )
