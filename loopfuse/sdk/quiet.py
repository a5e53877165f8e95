"""Where a person's next message would change nothing, so that `protect()` need not read it."""

from __future__ import annotations

from collections import deque

from loopfuse.core.latest import Latest

_CONVERSATIONS, _THREADS, _UNREAD_IDS = 20_000, 64, 64


class Quiet:
    """Threads where a person has spoken since any other bot did. None is the room itself.

    Call `enter` and `leave` under a lock. `skips` needs none.
    """

    def __init__(self) -> None:
        # Each conversation's quiet threads, and the ids of the messages that were skipped there.
        self._conversations: Latest[str, tuple[set[str | None], deque[str]]] = Latest(_CONVERSATIONS)

    def skips(self, conversation: str, thread: str | None, message_id: str) -> bool:
        """Whether a post with no bot flag may go unread."""
        found = self._conversations.get(conversation)
        if found is None or thread not in found[0]:
            return False
        if thread is None:
            found[1].append(message_id)
        return True

    def enter(self, conversation: str, thread: str | None) -> None:
        if (found := self._conversations.get(conversation)) is None:
            found = self._conversations[conversation] = set(), deque(maxlen=_UNREAD_IDS)
        if len(found[0]) >= _THREADS:
            found[0].clear()
        found[0].add(thread)

    def leave(self, conversation: str, thread: str | None = None) -> bool:
        """Read everything in this conversation again. Returns whether a skipped message began `thread`."""
        if (found := self._conversations.get(conversation)) is None:
            return False
        threads, unread = found
        threads.clear()
        if thread is None or thread not in unread:
            return False
        unread.remove(thread)
        return True
