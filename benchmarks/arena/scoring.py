"""Score loop guards side by side: replies wasted on loops, and real work lost."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from statistics import mean
from typing import NamedTuple

from benchmarks.arena.policies import Unguarded
from benchmarks.arena.room import RUNAWAY, Policy, Post, Room
from benchmarks.arena.scenarios import Scenario

MakePolicy = Callable[[Room], Policy]


class Score(NamedTuple):
    wasted: dict[str, float]  # replies per loop, mean over seeds
    lost: dict[str, float]  # percent of wanted messages that never reached the bot
    runaways: int  # loops still running at RUNAWAY replies, on any seed


def play(scenario: Scenario, make: MakePolicy, seed: int) -> Room:
    room = Room(seed)
    scenario(room)
    room.run(make(room))
    return room


def offered(scenario: Scenario, seed: int) -> int:
    """How many wanted messages a run holds when only the loops in it are cut."""

    class Ideal(Unguarded):
        def check(self, post: Post) -> bool:
            return post.wanted or post.human

    return play(scenario, Ideal, seed).delivered


def score(make: MakePolicy, loops: list[Scenario], work: list[Scenario], seeds: range) -> Score:
    runs = {s.__name__: [play(s, make, seed).wasted for seed in seeds] for s in loops}
    lost = {
        s.__name__: mean(100 * (1 - play(s, make, seed).delivered / offered(s, seed)) for seed in seeds)
        for s in work
    }
    wasted = {name: mean(counts) for name, counts in runs.items()}
    return Score(wasted, lost, sum(max(counts) >= RUNAWAY for counts in runs.values()))


def show(scores: dict[str, Score]) -> None:
    def row(label: str, cells: Iterable[float]) -> None:
        print(f"{label:36}" + "".join(f"{cell:13.2f}" for cell in cells))

    first = next(iter(scores.values()))
    names = "".join(f"{name:>13}" for name in scores)
    if first.wasted:
        print(f"{'replies wasted':36}{names}")
        for name in first.wasted:
            row(f"  {name}", (s.wasted[name] for s in scores.values()))
        row("mean", (mean(s.wasted.values()) for s in scores.values()))
        row("never stopped", (s.runaways for s in scores.values()))
    print(f"{'work lost, %':36}{names}")
    for name in first.lost:
        row(f"  {name}", (s.lost[name] for s in scores.values()))
    row("mean", (mean(s.lost.values()) for s in scores.values()))
