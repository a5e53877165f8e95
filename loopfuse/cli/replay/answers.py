"""Which messages each bot's post answers.

Each bot message is answered once, by the bot that it mentions or else by the next that posts there. So a
room of many bots costs no more than a room of two, and a bot that is silent somewhere meets nothing there.
"""

from __future__ import annotations

from array import array
from bisect import bisect_right
from collections import defaultdict
from functools import partial
from itertools import compress, count

from loopfuse.cli.replay.causes import FOLLOW_UP, OWN_ACCORD
from loopfuse.cli.replay.history import History

# As in `protect()`: an answer is to the last few messages, however old, or to any of the last two minutes.
_LATEST_MESSAGES, _LATELY_SECONDS = 5, 120.0
_MENTION_SECONDS = 600.0
_TRIM_FROM = 64

_Waiting = dict[str, list[int]]  # by sender


class Answers:
    def __init__(self, history: History, causes: bytearray) -> None:
        self.last_person: dict[str | None, int] = {}  # in each thread
        self._history, self._causes = history, causes
        self._is_answered = bytearray(len(causes))
        # By thread, or by the bot that they mention. A feed's messages wait apart from the rest.
        self._waiting: dict[tuple[object, bool], _Waiting] = {}
        self._begun: set[str | None] = set()
        self._latest = -1  # bot message in the room
        self._posts: dict[str, array[int]] = defaultdict(partial(array, "I"))
        self._last_in: dict[str | None, int] = {}  # bot message in each thread, in the whole history
        for message in compress(count(), history.is_bot):
            self._last_in[history.threads[message]] = message
            if causes[message] != OWN_ACCORD:
                self._posts[history.senders[message]].append(message)

    def of(self, post: int) -> list[int]:
        """The messages that this one answers, oldest first. Call it for every bot message in turn."""
        history, cause = self._history, self._causes[post]
        sender, thread = history.senders[post], history.threads[post]
        found: list[int] = []
        if cause != OWN_ACCORD:
            for place in (thread, (sender,)):
                if waiting := self._waiting.get((place, True)):
                    found += self._take(waiting, post, (place, True))
                if cause != FOLLOW_UP and (waiting := self._waiting.get((place, False))):
                    found += self._take(waiting, post, (place, False))
            if len(found) > 1:
                found.sort()
            elif not found and (elsewhere := self._elsewhere(post)) >= 0:
                self._is_answered[elsewhere] = True
                found.append(elsewhere)
        self._begun.add(thread)
        self._latest = post
        self._offer(post)
        return found

    def _offer(self, message: int) -> None:
        history = self._history
        sender, addressee = history.senders[message], history.addressees[message]
        is_addressed = addressee in self._posts and addressee != sender and self._answers(addressee, message)
        key = (addressee,) if is_addressed else history.threads[message], self._causes[message] >= FOLLOW_UP
        if (waiting := self._waiting.get(key)) is None:
            self._waiting[key] = {sender: [message]}
        elif (messages := waiting.get(sender)) is None:
            waiting[sender] = [message]
        else:
            messages.append(message)
            # Only when half can go, so that trimming a flood costs no more than adding to it.
            if len(messages) >= _TRIM_FROM and self._is_old(messages[len(messages) // 2], message):
                del messages[: len(messages) // 2]

    def _answers(self, bot: str, message: int) -> bool:
        posts, times = self._posts[bot], self._history.times
        found = bisect_right(posts, message)
        return found < len(posts) and times[posts[found]] - times[message] <= _MENTION_SECONDS

    def _take(self, waiting: _Waiting, post: int, key: tuple[object, bool]) -> list[int]:
        sender, taken = self._history.senders[post], []
        if own := waiting.pop(sender, None):
            self._waiting[key] = {sender: own}
        else:
            del self._waiting[key]
        person = self.last_person.get(self._history.threads[post], -1)
        for messages in waiting.values():
            latest = messages[-_LATEST_MESSAGES:][0]
            for message in messages:
                is_due = (message >= latest and message > person) or not self._is_old(message, post)
                if is_due and not self._is_answered[message]:
                    self._is_answered[message] = True
                    taken.append(message)
        return taken

    def _elsewhere(self, post: int) -> int:
        """With nothing to answer in its thread: the message that the thread starts from, or the room's last."""
        history, thread, message = self._history, self._history.threads[post], self._latest
        if message >= 0 and self._last_in[history.threads[message]] != message:
            message = -1  # its own thread goes on
        if thread is not None and thread not in self._begun:
            message = history.roots.get(thread, message)
        is_open = 0 <= message < post and history.is_bot[message] and not self._is_answered[message]
        if not is_open or history.senders[message] == history.senders[post]:
            return -1
        if self._causes[post] == FOLLOW_UP > self._causes[message]:
            return -1
        return message if self.last_person.get(thread, -1) < message else -1

    def _is_old(self, message: int, now: int) -> bool:
        return self._history.times[now] - self._history.times[message] > _LATELY_SECONDS
