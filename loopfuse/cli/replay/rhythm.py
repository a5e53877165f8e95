"""Whether a stretch of one bot's posts keeps a time of its own, or waits for other bots.

The live guard finds out by falling silent. History holds no such silence, so timing is all there is. A feed
needs evidence, and without any the posts may be answers: a loop must never pass for a feed.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from itertools import accumulate
from statistics import fmean, geometric_mean, median
from typing import NamedTuple

from loopfuse.core.rules.habits import PART_SECONDS, SLOWEST_ANSWER_SECONDS
from loopfuse.core.rules.trust import PATIENCE_SECONDS

_FEWEST_GAPS, _LONGEST_BURST, _GRID_GAPS = 4, 40, 200
_STEADY_SHARE, _CLOCKWORK_SHARE = 0.25, 0.02  # how far gaps spread, as a share of the usual one
_JITTER_SECONDS = 0.005
# A feed is answered in a small part of its period, where the two halves of a loop are more alike.
_LOPSIDED = 4
# Bots that multiply each other's posts reach such gaps, where a rate limit keeps them steady.
_CROWDED_SECONDS = 10.0
# Gaps between random events vary by their mean, and their geometric mean is 0.56 of it. Gaps of minutes are
# seldom answers, so they need to show less.
_RANDOM_VARIATION, _SLOW_VARIATION, _RANDOM_SKEW = 0.7, 0.5, 0.73
_ENDED_GAPS, _ENDED_SECONDS = 4, 120.0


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
            is_exact = spread <= _CLOCKWORK_SHARE * period
            keeps_time = is_exact or period > 2 * PATIENCE_SECONDS or _keeps_a_grid(run[:_GRID_GAPS])
            if delay_spread < (0.5 if keeps_time else 1.2 + 12 / len(gaps)) * spread:
                return False
        elif delay_spread < (3 + 24 / len(gaps)) * spread or (
            period < _CROWDED_SECONDS and _spread(partner.gaps) < 2 * spread
        ):
            return False
    return True


def is_random(steps: Sequence[Step]) -> bool:
    """Whether it is as likely to post at any moment, whatever other bots do."""
    if len(steps) < _FEWEST_GAPS:
        return False
    if 20 * sum(step.answer is not None for step in steps) < len(steps):
        return True
    # Alerts come in bursts, which hide the pace between them.
    spaced = [step for step in steps if step.gap >= PART_SECONDS]
    if len(spaced) < max(_FEWEST_GAPS, len(steps) / 4) or waits_its_turn(spaced):
        return False
    gaps = [step.gap for step in spaced]
    waits = [gap - answer for gap, answer in spaced if answer is not None]
    if not waits or 2 * fmean(waits) < fmean(gaps):
        return not waits
    variation, is_quickly_answered = min(_variation(gaps), _variation(waits)), _is_lopsided(spaced)
    if is_quickly_answered and median(gaps) > 2 * PATIENCE_SECONDS:
        return variation >= _SLOW_VARIATION
    if variation < _RANDOM_VARIATION:
        return False
    if len(waits) == len(gaps):
        # A model's time to answer varies widely too, but it is seldom near zero.
        is_skewed = geometric_mean(gaps) < (_RANDOM_SKEW - 3 / len(gaps)) * fmean(gaps)
        return is_quickly_answered and is_skewed and median(gaps) >= PATIENCE_SECONDS / 2
    # Several exchanges in flight at once look random, but never leave the room silent for long.
    return 5 * len(waits) < 2 * len(gaps) or 25 * sum(wait > PATIENCE_SECONDS for wait in waits) > len(waits)


def keeps_its_pace(steps: Sequence[Step]) -> bool:
    """Whether it posts about as often unanswered as answered, at a pace too loose for a schedule."""
    alone = [gap for gap, answer in steps if answer is None]
    waits = [gap - answer for gap, answer in steps if answer is not None]
    gaps = [step.gap for step in steps]
    if len(alone) < max(3, len(steps) / 20) or not waits or median(gaps) < _CROWDED_SECONDS:
        return False
    return median(alone) >= 0.6 * median(gaps) and _variation(gaps) < 0.4 < _variation(waits)


def pause_between_runs(steps: Sequence[Step]) -> float:
    """The gap above which it starts afresh, as a job does, and does not answer."""
    gaps = sorted(step.gap for step in steps)
    pause = max(_ENDED_SECONDS, _ENDED_GAPS * gaps[len(gaps) // 3])
    for gap in gaps:
        if gap <= pause:
            pause = max(pause, _ENDED_GAPS * gap)
    # What follows an unanswered post may be the real answer after a status line, unless it keeps time.
    late = [gap for gap, answer in steps if answer is None and pause < gap <= SLOWEST_ANSWER_SECONDS]
    return SLOWEST_ANSWER_SECONDS if late and _spread(late) > _STEADY_SHARE * median(late) else pause


def waits_its_turn(steps: Sequence[Step]) -> bool:
    """Whether it often posts just after an answer and hardly ever before one, which chance would not do."""
    before = sum(step.answer is None for step in steps)
    after = sum(answer is not None and gap < 2 * answer - PART_SECONDS for gap, answer in steps)
    return after >= max(6, len(steps) / 16) + 4 * before


def could_be_a_burst(steps: Sequence[Step]) -> bool:
    """Whether a feed's faster run might be more of the feed, and not two bots taking turns."""
    if waits_its_turn(steps):
        return False
    overtakes = 10 * sum(step.answer is None for step in steps) >= len(steps)
    return overtakes or (len(steps) <= _LONGEST_BURST and _is_lopsided(steps, 2))


def is_multiplying(gaps: Sequence[float]) -> bool:
    """Whether its pace kept doubling until the room was full, as when each post draws two."""
    ninth = len(gaps) // 9
    if ninth < 3:
        return False
    early, middle, late = fmean(gaps[:ninth]), fmean(gaps[ninth : 3 * ninth]), fmean(gaps[3 * ninth :])
    return late < _CROWDED_SECONDS and 2 * late < middle < early / 2 and early < 100 * late


def is_doubtful(steps: Sequence[Step]) -> bool:
    """Whether posts that show no time of their own do not show that they wait for answers either."""
    if not steps or waits_its_turn(steps):
        return False
    gaps = [step.gap for step in steps]
    if _variation(gaps) >= _RANDOM_VARIATION and 5 * sum(step.answer is None for step in steps) > len(steps):
        return True
    is_clockwork = _spread(gaps) <= _CLOCKWORK_SHARE * median(gaps)
    return median(gaps) >= _CROWDED_SECONDS / 2 and _is_lopsided(steps, 2 if is_clockwork else _LOPSIDED)


def _is_lopsided(steps: Sequence[Step], times: int = _LOPSIDED) -> bool:
    answers = [step.answer for step in steps if step.answer is not None]
    return not answers or median(step.gap for step in steps) >= (times + 1) * median(answers)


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
    spans = (
        [late - early for early, late in zip(times, times[n:], strict=False)] for n in (2, lag // 2, lag)
    )
    return lag >= 6 and fmean(map(_spread, spans)) < 1.25 * _spread(gaps)
