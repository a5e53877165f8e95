"""`load_config` beside `json.loads` on the same data: python -m benchmarks.speed.config_loading"""

import json
import re
import tempfile
import time
from functools import partial
from pathlib import Path

from loopfuse import load_config

MOST_ROUNDS, SECONDS_PER_CASE = 25, 1.5


def rooms(numbers):
    return {
        f"!room{number}:example.org": {
            "requireMention": number % 2 == 0,
            "botLoopProtection": {"maxEventsPerWindow": 5 + number % 30},
        }
        for number in numbers
    }


def matrix(**keys):
    return {"channels": {"matrix": {"homeserver": "https://matrix.example.org", "allowBots": True} | keys}}


def openclaw(size):
    """About `size` bytes, nearly all in blocks that loopfuse does not read."""

    def agent(number):
        return {
            "workspace": f"~/.openclaw/agents/{number}",
            "model": {"primary": "example/large", "fallbacks": ["example/small"]},
            "systemPrompt": "Be brief, and link to https://example.org/docs where it helps.",
            "tools": {"allow": ["read", "search"], "timeoutSeconds": 30, "sandbox": True},
        }

    each = len(as_json({"agents": {"agent1000": agent(1000)}})) - len(as_json({"agents": {"": 0}})) + 10
    return matrix(groups=rooms(range(5))) | {"agents": {f"agent{n}": agent(n) for n in range(size // each)}}


def fleet(*, shared):
    """5,000 rooms and 20 accounts. Shared rooms apply to every account; otherwise each has 250 of its own."""
    accounts = {f"bot{n}": {"accessToken": f"token{n}"} for n in range(20)}
    if shared:
        return matrix(accounts=accounts, groups=rooms(range(5000)))
    for n, account in enumerate(accounts.values()):
        account["groups"] = rooms(range(n, 5000, 20))
    return matrix(accounts=accounts)


def as_json(data):
    return json.dumps(data, indent=2)


def as_json5(data):
    """As people write it: with comments, bare keys and trailing commas."""
    text = re.sub(r'"(\w+)":', r"\1:", as_json(data))
    text = re.sub(r"(?<=[^,{\[])\n", ",\n", text)
    return re.sub(r"(?m)(^ +(?:model|botLoopProtection): \{)$", r"\1 // see the docs", text)


def cases():
    yield "small config, with comments", matrix(groups=rooms(range(11))), as_json5
    for size in (90_000, 1_000_000):
        yield "openclaw.json, plain JSON", openclaw(size), as_json
        yield "openclaw.json, with comments", openclaw(size), as_json5
    yield "20 accounts with 250 rooms each", fleet(shared=False), as_json5
    yield "20 accounts that share 5,000 rooms", fleet(shared=True), as_json5


def best_times(*calls):
    """The least time that each call took, in rounds that take them by turns."""
    rounds, began = [], time.perf_counter()
    while len(rounds) < 3 or (len(rounds) < MOST_ROUNDS and time.perf_counter() - began < SECONDS_PER_CASE):
        rounds.append([timed(call) for call in calls])
    return map(min, zip(*rounds, strict=True))


def timed(call):
    began = time.perf_counter()
    call()
    return time.perf_counter() - began


def speed():
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "config.json5")
        for name, data, write in cases():
            size = file.write_text(write(data))
            ours, plain = best_times(partial(load_config, file), partial(json.loads, as_json(data)))
            print(
                f"{name:<35}{size / 1000:>6,.0f} kB  load_config {ours * 1000:8.1f} ms"
                f"  json.loads {plain * 1000:6.2f} ms  {ours / plain:6.0f}x"
            )
