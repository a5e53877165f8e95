"""Chat histories that no guard touched, and the report on them."""

import json
from dataclasses import replace

from benchmarks.arena.policies import Unguarded
from benchmarks.arena.room import Post, Room
from loopfuse.cli.replay.findings import Findings
from loopfuse.cli.replay.report import as_json
from loopfuse.cli.replay.run import replay
from loopfuse.core.config import Config
from loopfuse.sdk.discovery import installed


def record(scenario, seed=0, *, mentions=True, policy=Unguarded, silent=None):
    """The posts of an arena scenario, in order, leaving out those of `silent`."""
    posts, room = [], Room(seed)

    class Recorder(policy):
        def check(self, post):
            posts.append(post)
            return super().check(post)

        def observe(self, post):
            posts.append(post)
            super().observe(post)

    scenario(room)
    room.run(Recorder(room))
    return [post if mentions else replace(post, to=None) for post in posts if post.sender != silent]


def report(export, config=None, **options):
    findings = Findings()
    replay([export], Config.from_mapping(config or {}, installed.shape), findings, **options)
    return json.loads(json.dumps(as_json(findings)))


START = 1_800_000_000.0


def said(*parts):
    """Posts in order, from any number of (seconds, sender, text[, thread]) sequences. "ann" is a person."""
    lines = sorted((line for part in parts for line in part), key=lambda line: line[0])
    return [
        Post(f"m{n}", sender, text, START + at, thread=thread[0] if thread else None, human=sender == "ann")
        for n, (at, sender, text, *thread) in enumerate(lines)
    ]


def thanks(count=40, *, start=0, gap=10, bots=("ping", "pong"), thread=None):
    """A polite loop. The guard lets its first six messages through."""
    return [(start + n * gap, bots[n % 2], "Thanks, all set here.", thread) for n in range(count)]


def write_json(path, value):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(value, indent=2, ensure_ascii=False), "utf-8")
    return path
