"""`loopfuse replay` on each format, at two sizes ten times apart.

Beside each run stands the time that merely parsing the same export with `json` takes.
"""

import itertools
import json
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.arena.room import Post
from benchmarks.arena.texts import acknowledgement, alert, prose
from benchmarks.exports import WRITERS

MESSAGES = 1_000_000
START = 1_800_000_000.0
# Runs the command as a grandchild, whose peak memory is then not mixed up with this process's.
METER = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss, file=sys.stderr)
"""
PARSE = """
import json, pathlib, sys
export = pathlib.Path(sys.argv[1])
for file in export.rglob("*.json") if export.is_dir() else [export]:
    for text in file.open("rb") if file.suffix == ".jsonl" else [file.read_bytes()]:
        json.loads(text)
"""


def workspace(rng):
    """Half people. The rest is their questions' answers, an answered feed, reviews, and now and then a loop."""
    text = prose(rng)
    while True:
        for _ in range(100):
            for _ in range(rng.randint(2, 10)):
                yield rng.expovariate(1 / 40), f"person{rng.randrange(200)}", next(text)[:80]
            yield rng.uniform(2, 9), "helper", next(text)
            yield rng.expovariate(1 / 100), "monitor", alert(rng)
            yield rng.uniform(2, 9), "helper", next(text)
        for turn in range(60):
            yield rng.uniform(10, 40), ("coder", "reviewer")[turn % 2], next(text)
        for turn in range(200):
            yield rng.uniform(2, 9), ("coder", "reviewer")[turn % 2], acknowledgement(rng)


def crowd(rng):
    """Fifty bots and no person in one endless loop, each message as long as an alert."""
    for turn in itertools.count():
        yield rng.uniform(0.5, 4), f"bot{turn % 50}", alert(rng)


def agents(rng):
    """The dearest history: two bots write paragraphs, and a person keeps them from ever being stopped."""
    text = prose(rng)
    while True:
        yield 5, "person", "Good, carry on."
        for turn in range(80):
            yield rng.uniform(4, 20), ("coder", "reviewer")[turn % 2], next(text)


def posts(history, count):
    at = START
    for number, (gap, sender, text) in enumerate(itertools.islice(history(random.Random(0)), count)):
        at += gap
        yield Post(f"m{number}", sender, text, at, human=sender.startswith("person"))


def measure(*arguments):
    """The output, wall and CPU seconds, and peak megabytes."""
    began = time.perf_counter()
    command = [sys.executable, "-c", METER, sys.executable, *arguments]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    cpu, kilobytes = done.stderr.split()[-2:]
    return done.stdout, time.perf_counter() - began, float(cpu), int(kilobytes) / 1024


def speed():
    print("history    format    messages  export MB  wall s   CPU s  x json  x a tenth  peak MB  loops")
    for history, form in [*((workspace, form) for form in WRITERS), (crowd, "slack"), (agents, "slack")]:
        earlier = None
        for count in (MESSAGES // 10, MESSAGES):
            with tempfile.TemporaryDirectory() as folder:
                export = WRITERS[form](posts(history, count), Path(folder))
                size = sum(file.stat().st_size for file in Path(folder).rglob("*")) / 2**20
                output, wall, cpu, peak = measure("-m", "loopfuse", "replay", export, "--json")
                parsing = measure("-c", PARSE, export)[2]
            report = json.loads(output)
            assert (report["messages"], report["broken"]) == (count, [])
            growth = f"{cpu / earlier:.1f}" if earlier else ""
            print(
                f"{history.__name__:10} {form:8} {count:9,} {size:10.0f} {wall:7.1f} {cpu:7.1f} {cpu / parsing:7.1f} "
                f"{growth:>10} {peak:8.0f} {len(report['loops']):6}",
                flush=True,
            )
            earlier = cpu
