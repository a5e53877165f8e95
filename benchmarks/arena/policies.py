"""loopfuse at its defaults, and models of other guards' published default rules."""

from __future__ import annotations

from collections import defaultdict

from benchmarks.arena.room import US, Post, Room
from loopfuse import Facts, Guard
from loopfuse.sdk import Gate


class Unguarded:
    def __init__(self, room: Room) -> None:
        self.room = room

    def check(self, post: Post) -> bool:
        return True

    def observe(self, post: Post) -> None:
        pass


class Loopfuse:
    def __init__(self, room: Room) -> None:
        self.guard = Guard(clock=lambda: room.now)

    def check(self, post: Post) -> bool:
        return bool(self.guard.check(self._facts(post)).allowed)

    def observe(self, post: Post) -> None:
        self.guard.observe(self._facts(post))

    def _facts(self, post: Post) -> Facts:
        return Facts(
            channel="arena",
            account="default",
            conversation="room",
            sender=post.sender,
            receiver=US,
            sender_is_bot=not post.human,
            id=post.id,
            text=post.text,
            thread=post.thread,
            mentioned=post.to == US,
            timestamp=post.sent,
            is_edit=post.is_edit,
        )


class Protected(Loopfuse):
    """`protect()`, which cannot know what the bot would answer, and so is shown every post."""

    def __init__(self, room: Room) -> None:
        super().__init__(room)
        self.gate = Gate(self.guard, "arena", "default")

    def check(self, post: Post) -> bool:
        return self.gate.admits(self._facts, post)

    def observe(self, post: Post) -> None:
        self.check(post)


class PairWindow(Unguarded):
    """OpenClaw: 20 messages from a bot in 60 s, then 60 s off."""

    limit, window, cooldown = 20, 60, 60

    def __init__(self, room: Room) -> None:
        super().__init__(room)
        self.times: dict[object, list[float]] = defaultdict(list)
        self.until: dict[object, float] = defaultdict(float)

    def check(self, post: Post) -> bool:
        return post.human or self.spend(post.sender, post.sent)

    def spend(self, key: object, now: float) -> bool:
        if now < self.until[key]:
            return False
        self.times[key] = [t for t in self.times[key] if t > now - self.window] + [now]
        if len(self.times[key]) <= self.limit:
            return True
        self.times[key], self.until[key] = [], now + self.cooldown
        return False


class ChatWindow(PairWindow):
    """Hermes Agent's window: 20 bot messages in a chat in 300 s, then 600 s off."""

    limit, window, cooldown = 20, 300, 600

    def check(self, post: Post) -> bool:
        return post.human or self.spend("chat", self.room.now)


class HopCap(Unguarded):
    """Hermes Agent's chain rules with answers allowed: 4 hops after a person, no exact repeats."""

    def __init__(self, room: Room) -> None:
        super().__init__(room)
        self.heard: set[tuple[str, str]] = set()
        self.last = 0.0

    def check(self, post: Post) -> bool:
        if post.human or self.room.now - self.last > 600:
            self.heard.clear()
        if post.human:
            return True
        self.last = self.room.now
        if len(self.heard) >= 4 or (post.sender, post.text) in self.heard:
            return False
        self.heard.add((post.sender, post.text))
        return True


class TurnCap(Unguarded):
    """OpenAB: 100 bot messages in a thread, its own included, since a person spoke there."""

    def __init__(self, room: Room) -> None:
        super().__init__(room)
        self.count: dict[str | None, int] = defaultdict(int)

    def check(self, post: Post) -> bool:
        self.observe(post)
        return self.count[post.thread] <= 100

    def observe(self, post: Post) -> None:
        if not post.is_edit:
            self.count[post.thread] = 0 if post.human else self.count[post.thread] + 1


PEERS = {"pair window": PairWindow, "chat window": ChatWindow, "hop cap": HopCap, "turn cap": TurnCap}
