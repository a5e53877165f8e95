"""Whether a stretch of one bot's posts keeps a time of its own, or waits for other bots.

The live guard finds out by falling silent. History holds no such silence, so timing is all there is. A feed
needs evidence, and without any the posts may be answers: a loop must never pass for a feed.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from itertools import accumulate
from statistics import fmean, median
from typing import NamedTuple

from loopfuse.core.rules.habits import PART_SECONDS
from loopfuse.core.rules.trust import PATIENCE_SECONDS

_FEWEST_GAPS = 4
_STEADY_SHARE, _CLOCKWORK_SHARE = 0.25, 0.02  # how far gaps spread, as a share of the usual one
_JITTER_SECONDS = 0.005
# A feed is answered in a small part of its period, where the two halves of a loop are more alike.
_LOPSIDED = 4
# Bots that multiply each other's posts reach such gaps, which then look both steady and random.
_CROWDED_SECONDS = 10.0
_RANDOM_VARIATION = 0.7  # gaps between random events vary by their mean; times to answer vary less


class Step(NamedTuple):
    """From one turn of the bot to its next."""

    gap: float
    answer: float | None  # until another bot first posted, if one did in that time


class Partner(NamedTuple):
    """A bot that posted in nearly every gap, and so may be what draws the next turn."""

    delays: Sequence[float]  # from its last post to the turn
    gaps: Sequence[float]  # between those posts


def is_scheduled(steps: Sequence[Step], run: Sequence[float], partners: Iterable[Partner]) -> bool:
    """`run` holds gaps that follow each other, where `steps` may be a sample."""
    gaps = [step.gap for step in steps]
    if len(gaps) < _FEWEST_GAPS:
        return False
    period, spread = median(gaps), _spread(gaps)
    if spread > _STEADY_SHARE * period:
        return False
    # In a loop the gap is the sum of two delays, so it spreads more than either.
    for partner in partners:
        delay, delay_spread = median(partner.delays), _spread(partner.delays)
        if period >= _CROWDED_SECONDS and delay >= _LOPSIDED * (period - delay):
            keeps_time = spread <= _CLOCKWORK_SHARE * period or _keeps_a_grid(run)
            if delay_spread < (0.5 if keeps_time else 1.3) * spread:
                return False
        elif delay_spread < 3 * spread or (period < _CROWDED_SECONDS and _spread(partner.gaps) < 2 * spread):
            return False
    return True


def is_random(steps: Sequence[Step]) -> bool:
    """Whether it is as likely to post at any moment, whatever other bots do."""
    if len(steps) < _FEWEST_GAPS:
        return False
    gaps = [step.gap for step in steps]
    waits = [gap - answer for gap, answer in steps if answer is not None]
    if len(waits) * 20 < len(steps):
        return True
    if fmean(gaps) < _CROWDED_SECONDS or _variation(gaps) < _RANDOM_VARIATION or waits_its_turn(steps):
        return False
    is_quick = len(waits) == len(steps) and median(gaps) < PATIENCE_SECONDS / 2
    return not is_quick and 2 * fmean(waits) > fmean(gaps) and _variation(waits) >= _RANDOM_VARIATION


def waits_its_turn(steps: Sequence[Step]) -> bool:
    """Whether it often posts just after an answer and hardly ever before one, which chance would not do."""
    before = sum(step.answer is None for step in steps)
    after = sum(answer is not None and gap < 2 * answer - PART_SECONDS for gap, answer in steps)
    return after >= 6 + 4 * before


def is_multiplying(gaps: Sequence[float]) -> bool:
    """Whether its pace kept doubling until the room was full, as when each post draws two."""
    ninth = len(gaps) // 9
    if ninth < 3:
        return False
    early, middle, late = fmean(gaps[:ninth]), fmean(gaps[ninth : 3 * ninth]), fmean(gaps[3 * ninth :])
    return late < _CROWDED_SECONDS and 2 * late < middle < early / 2 and early < 100 * late


def is_lopsided(steps: Sequence[Step]) -> bool:
    """Whether it takes so much longer than those who answer it that it might not be waiting for them."""
    answers = [step.answer for step in steps if step.answer is not None]
    gap = median(step.gap for step in steps) if steps else 0.0
    return gap >= _CROWDED_SECONDS and (not answers or gap >= (_LOPSIDED + 1) * median(answers))


def _spread(values: Sequence[float]) -> float:
    ordered = sorted(values)
    cut = len(ordered) // 6
    return ordered[-1 - cut] - ordered[cut] + _JITTER_SECONDS


def _variation(values: Sequence[float]) -> float:
    mean = fmean(values)
    return math.sqrt(fmean([(value - mean) ** 2 for value in values])) / mean if mean else 0.0


def _keeps_a_grid(gaps: Sequence[float]) -> bool:
    """A timer that is late makes up for it, where delays in a loop add up."""
    times, lag = list(accumulate(gaps)), min(16, len(gaps) // 3)
    spans = [later - earlier for earlier, later in zip(times, times[lag:], strict=False)]
    return lag >= 6 and _spread(spans) < 1.5 * _spread(gaps)
