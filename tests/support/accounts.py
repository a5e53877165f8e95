"""What the channel tests' stand-ins for an `Account` share."""

from functools import cached_property
from types import SimpleNamespace

from loopfuse.sdk.account import SupervisedAccount


class WarningAccount:
    """Logs as a real account does. A subclass sets `channel` and `id`."""

    @cached_property
    def warn(self):
        config = SimpleNamespace(channel=self.channel, id=self.id, enabled=True)
        return SupervisedAccount(config, None, set(), None).warn
