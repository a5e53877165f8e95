"""The `local` channel: rooms inside this process, with no account and no network."""

from loopfuse.channels.local.chat import LocalChat, Post
from loopfuse.channels.local.plugin import LocalChannel

__all__ = ["LocalChannel", "LocalChat", "Post"]
