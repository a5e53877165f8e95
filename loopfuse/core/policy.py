"""The settings in force for one message, after all config levels are merged. Defaults are the built-ins."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal


@dataclass(frozen=True, slots=True)
class Limits:
    """What the guard needs: `botLoopProtection`, and who counts as a bot."""

    enabled: bool = True
    max_events_per_window: int = 20
    window_seconds: float = 60
    cooldown_seconds: float = 60
    max_bot_turns: int | None = 50  # None is off
    max_stale_turns: int | None = 2  # None is off
    exempt: frozenset[str] = frozenset()
    dry_run: bool = False
    notice: bool = False
    bots: frozenset[str] = frozenset()
    people: frozenset[str] = frozenset()
    # Worked out once, because every message asks.
    has_turn_rules: bool = field(init=False, repr=False)
    judges_every_bot: bool = field(init=False, repr=False)
    _as_dry_run: Limits | None = field(default=None, init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "has_turn_rules", bool(self.max_bot_turns or self.max_stale_turns))
        object.__setattr__(self, "judges_every_bot", self.enabled and not (self.exempt or self.people))

    def as_dry_run(self) -> Limits:
        if (dry := self._as_dry_run) is None:
            dry = replace(self, dry_run=True)
            object.__setattr__(self, "_as_dry_run", dry)
        return dry

    def is_bot(self, sender: str, flagged: bool) -> bool:
        # `people` wins, because suppressing a person is the worse mistake.
        return (flagged or sender in self.bots) and sender not in self.people


@dataclass(frozen=True, slots=True)
class ResponderSpec:
    """Exactly one of `callable` and `url` is set."""

    callable: str | None = None  # "module:function"
    url: str | None = field(default=None, repr=False)  # may hold a secret
    headers: Mapping[str, str] = field(default_factory=dict, repr=False, hash=False)
    timeout_seconds: float = 120
    folder: str | None = None  # of the config file: `callable`'s module may sit beside it


@dataclass(frozen=True, slots=True)
class Policy:
    """What the dispatcher needs besides access."""

    allow_bots: bool | Literal["mentions"] = False
    require_mention: bool = True
    responder: ResponderSpec | None = None
