"""Times contenders in turn, so that a change in the machine's load meets them all alike."""

import gc
import statistics
import time

ROUNDS = 7


def side_by_side(contenders, rounds=ROUNDS):
    """Each one's median. A contender is a function that makes one measurement."""
    results = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, measure in contenders.items():
            gc.collect()
            results[name].append(measure())
    return {name: statistics.median(values) for name, values in results.items()}


def microseconds_each(call, items):
    """Processor time, which leaves out other programs and takes in a library's own threads."""
    began = time.process_time()
    for item in items:
        call(item)
    return (time.process_time() - began) / len(items) * 1e6


def report(label, results, unit, base=None):
    """One line: each figure, and its ratio to that of `base`, or else to the first."""
    reference = results[base] if base else next(iter(results.values()))
    cells = (
        f"{name} {value:,.{2 if value < 100 else 0}f} {unit} ({value / reference:.2f}x)"
        for name, value in results.items()
    )
    print(f"  {label:26}", " | ".join(cells), flush=True)
