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

from loopfuse.core.rules.habits import PART_SECONDS, SLOWEST_ANSWER_SECONDS
from loopfuse.core.rules.trust import PATIENCE_SECONDS

HOUR = 3600.0
JUST_NOW_SECONDS = 2 * PATIENCE_SECONDS

_FEWEST_GAPS, _LONGEST_BURST, _GRID_GAPS = 4, 40, 200
_STEADY_SHARE = 0.25  # how far gaps spread, as a share of the usual one
_JITTER_SECONDS = 0.005
# A feed is answered in a small part of its period, where the two halves of a loop are more alike.
_LOPSIDED = 4
# Bots that multiply each other's posts reach such gaps, where a rate limit keeps them steady.
_CROWDED_SECONDS = 10.0
# Gaps between random events vary by their mean. The longer a gap, the less it is like an answer's delay, and
# the less variation it needs to show.
_RANDOM_VARIATION, _SLOW_VARIATION = 0.7, 0.5
_ENDED_GAPS = 4


class Step(NamedTuple):
    """From one turn of the bot to its next."""

    gap: float
    answer: float | None  # until another bot first posted, if one did in that time


class Partner(NamedTuple):
    """A bot that posted in nearly every gap, and so may be what draws the next turn."""

    delays: Sequence[float]  # from its last post to the turn
    gaps: Sequence[float]  # between those posts


def alternates(steps: Sequence[Step]) -> bool:
    """Whether it hardly ever posts while unanswered."""
    return 50 * sum(step.answer is None for step in steps) < len(steps)


def is_steady(steps: Sequence[Step]) -> bool:
    gaps = [step.gap for step in steps]
    return len(gaps) >= _FEWEST_GAPS and _spread(gaps) <= _STEADY_SHARE * median(gaps)


def keeps_the_hour(steps: Sequence[Step]) -> bool:
    """Whether its gaps are whole hours or days, with no drift such as an answer's delay would add."""
    offsets = [math.remainder(gap, HOUR) for gap, _ in steps if gap > HOUR / 2]
    near = [offset for offset in offsets if abs(offset) <= JUST_NOW_SECONDS]
    if len(near) < _FEWEST_GAPS or 5 * len(near) < 4 * len(steps):
        return False
    # Two bots that each wait half an hour, or a whole one, add up to whole hours too.
    halves = sum(
        gap < 2.5 * HOUR and abs(gap - 2 * (answer or 0)) < JUST_NOW_SECONDS for gap, answer in steps
    )
    return 2 * halves < len(steps) and abs(fmean(near)) <= fmean(map(abs, near)) / 2 + _JITTER_SECONDS


def is_scheduled(
    steps: Sequence[Step], run: Sequence[float], partners: Iterable[Partner], delay: float
) -> bool:
    """`run` holds gaps that follow each other, where `steps` may be a sample. `delay` is as in `is_doubtful`."""
    if not is_steady(steps):
        return False
    gaps = [step.gap for step in steps]
    period, spread = median(gaps), _spread(gaps)
    # Quick answers to a timer are on its grid too.
    if delay > JUST_NOW_SECONDS and _keeps_a_grid(run):
        return True
    # In a loop the gap is the sum of two delays, so it spreads more than either. Fixed delays show nothing.
    for partner in partners:
        wait, delay_spread = median(partner.delays), _spread(partner.delays)
        if period >= _CROWDED_SECONDS and wait >= _LOPSIDED * (period - wait):
            if delay_spread < (1.2 + 12 / len(gaps)) * spread and not _keeps_a_grid(run):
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
    if is_quickly_answered and median(gaps) > JUST_NOW_SECONDS:
        return variation >= (_STEADY_SHARE if median(gaps) > SLOWEST_ANSWER_SECONDS else _SLOW_VARIATION)
    # A model's time to answer varies widely too, so shorter gaps count only if it also posts unanswered.
    if variation < _RANDOM_VARIATION or all(step.answer is not None for step in steps):
        return False
    if len(waits) == len(gaps):
        return is_quickly_answered and median(gaps) >= PATIENCE_SECONDS / 2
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
    pause = max(JUST_NOW_SECONDS, _ENDED_GAPS * gaps[len(gaps) // 3])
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


def is_doubtful(steps: Sequence[Step], delay: float) -> bool:
    """Whether posts that show no time of their own do not show that they wait for answers either.

    `delay` is how long they usually come after the last post of another bot.
    """
    if not steps or waits_its_turn(steps):
        return False
    gaps = [step.gap for step in steps]
    if _variation(gaps) >= _RANDOM_VARIATION and 5 * sum(step.answer is None for step in steps) > len(steps):
        return True
    answers = [step.answer for step in steps if step.answer is not None]
    return median(gaps) >= _CROWDED_SECONDS / 2 and (not answers or delay >= _LOPSIDED * median(answers))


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
    gaps = gaps[:_GRID_GAPS]
    times, lag = list(accumulate(gaps)), min(16, len(gaps) // 3)
    spans = (
        [late - early for early, late in zip(times, times[n:], strict=False)] for n in (2, lag // 2, lag)
    )
    is_ever_late = _spread(gaps) > 10 * _JITTER_SECONDS
    return lag >= 6 and is_ever_late and fmean(map(_spread, spans)) < 1.25 * _spread(gaps)
