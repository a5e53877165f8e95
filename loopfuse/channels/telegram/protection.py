"""`protect()` for a python-telegram-bot `Application`."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

from telegram import Update

from loopfuse.channels.telegram.events import UpdateReader
from loopfuse.channels.telegram.posts import POSTING_METHODS, Call, PostReader
from loopfuse.sdk import Gate, ProtectError


def attach(application: Any, gate: Gate) -> None:
    bot = application.bot
    # Not a handler in a low group: another could be added below it, or displace it in its own.
    process_update = _hook(application, "process_update")
    post = _hook(bot, "_post")  # every call to the Bot API goes through it
    posts = PostReader(bot, UpdateReader(bot, gate.account, gate.channel), gate.account, gate.channel)
    read_update = posts.read_update

    async def guarded_process_update(self: object, update: object) -> None:
        if _may_go_unread(update, gate) or await gate.aadmits(read_update, update):
            await process_update(self, update)

    async def watched_post(self: object, endpoint: str, data: Any = None, **options: Any) -> Any:
        result = await post(self, endpoint, data, **options)
        if endpoint.startswith(POSTING_METHODS):
            parameters = {**(data or {}), **(options.get("api_kwargs") or {})}
            gate.sent(posts.read_call, Call(endpoint, parameters, result))
        return result

    guarded = _subclass(application, process_update=guarded_process_update)
    watched = _subclass(bot, _post=watched_post)
    application.__class__, bot.__class__ = guarded, watched


def _may_go_unread(update: object, gate: Gate) -> bool:
    message = update.message if isinstance(update, Update) else None
    if message is None or message.from_user is None or message.from_user.is_bot:
        return False
    is_in_topic = message.is_topic_message or message.direct_messages_topic
    return not is_in_topic and gate.skips(str(message.chat.id), None, str(message.message_id))


def _hook(holder: object, name: str) -> Callable[..., Any]:
    method = getattr(type(holder), name, None)
    if not inspect.iscoroutinefunction(method) or name in getattr(holder, "__dict__", ()):
        raise ProtectError(
            f"{type(holder).__name__}.{name} is gone or was replaced; protect() needs it as it is in "
            "python-telegram-bot 22, so call protect() before anything that patches it"
        )
    return method


def _subclass(holder: object, **methods: object) -> type:
    """A class for this one object. From Python 3.13 on, these objects take no attributes of their own."""
    base = type(holder)
    return type(base.__name__, (base,), {"__slots__": (), "__module__": base.__module__, **methods})
