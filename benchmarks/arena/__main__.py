"""python -m benchmarks.arena [first seed] [number of seeds]"""

import argparse
import logging

from benchmarks.arena.hard_loops import HARD_LOOPS
from benchmarks.arena.hard_work import HARD_WORK, OVER_THE_PAIR_WINDOW
from benchmarks.arena.policies import PEERS, Loopfuse, Protected
from benchmarks.arena.scenarios import LOOPS, WORK
from benchmarks.arena.scoring import score, show

parser = argparse.ArgumentParser(prog="python -m benchmarks.arena")
parser.add_argument("first_seed", type=int, nargs="?", default=0)
parser.add_argument("seeds", type=int, nargs="?", default=10)
arguments = parser.parse_args()
seeds = range(arguments.first_seed, arguments.first_seed + arguments.seeds)
logging.disable()

for title, loops, work in [
    ("Shaped after public reports", LOOPS, WORK),
    ("Written to break loopfuse's rules", HARD_LOOPS, HARD_WORK),
    ("Over the pair window", [], OVER_THE_PAIR_WINDOW),
]:
    print(f"\n== {title}")
    policies = {**PEERS, "loopfuse": Loopfuse, "protect()": Protected}
    show({name: score(make, loops, work, seeds) for name, make in policies.items()})
