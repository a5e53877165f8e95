"""Time that passes only when a test says so."""


class ManualClock:
    """Stands in for `time.time`, as in `Guard(config, clock=ManualClock())`."""

    def __init__(self, now: float = 1_800_000_000.0) -> None:
        self.now = now

    def __call__(self) -> float:
        return self.now

    def advance(self, seconds: float) -> None:
        self.now += seconds
