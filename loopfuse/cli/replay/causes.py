"""Works out from a room's mentions and timing which bot messages no other bot's answer can have caused."""

from __future__ import annotations

import math
import re
from array import array
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, pairwise
from statistics import fmean, median
from typing import TypeVar

from loopfuse.cli.replay import rhythm
from loopfuse.cli.replay.history import History
from loopfuse.cli.replay.rhythm import HOUR, JUST_NOW_SECONDS, Partner, Step
from loopfuse.core.rules.habits import PART_SECONDS, SLOWEST_ANSWER_SECONDS, wording_of
from loopfuse.core.rules.phrases import phrases_of
from loopfuse.core.rules.trust import PATIENCE_SECONDS

ItemT = TypeVar("ItemT")

# Plain numbers, because there is one for every message.
ANSWER = 0  # it may answer another bot
DOUBTFUL = 1  # so may this, though it could as well be a feed's
FOLLOW_UP = 2  # it answers a feed or a person
OWN_ACCORD = 3

_LATEST_ANSWER_SECONDS = 1.5 * HOUR  # unless the bots address each other
_QUOTED_CHARACTERS = 20
_SAMPLE = 200
_MAX_PARTS, _MAX_PARTNERS, _MAX_DEPTH = 12, 8, 8
_OWN_THREAD_POSTS = 8
_FOLLOW_UPS = 3  # to one message: a status line, the answer and a last word
_BLOCK = 16
_RUN_OF_BLOCKS, _RUN = re.compile(b"\x01{4,}"), re.compile(b"\x01{6,}")
# A share of the mean gap, and a run under it. A loop at a random feed's own pace shows only by never pausing.
_FASTER, _UNBROKEN = (0.9, re.compile(b"\x01{20,}")), (1.5, re.compile(b"\x01{40,}"))


def find_causes(history: History) -> bytearray:
    """One of the four causes for each message. A person's is left at zero."""
    return _Room(history).label()


class _Stream:
    """One bot's turns in one thread. Parts of a long message are one turn."""

    def __init__(self, posts: Sequence[int], times: Sequence[float], before: Sequence[int]) -> None:
        self.posts = posts
        self.starts = array("I")  # each turn's place in `posts`
        self.turns = array("I")  # its first message
        self.gaps = array("d")  # since the turn before it
        last, began, parts = -1, -math.inf, 0
        for place, post in enumerate(posts):
            at = times[post]
            if parts and before[post] < last and at - times[last] < PART_SECONDS:
                parts -= 1
            else:
                self.starts.append(place)
                self.turns.append(post)
                self.gaps.append(at - began)
                began, parts = at, _MAX_PARTS if at - began > 4 * PART_SECONDS else 0
            last = post
        self.starts.append(len(posts))


class _Room:
    def __init__(self, history: History) -> None:
        self._history, self._times = history, history.times
        self._causes = bytearray(len(history.times))
        self._bot_messages = array("I", (n for n, is_bot in enumerate(history.is_bot) if is_bot))
        self._posts: dict[str, array[int]] = defaultdict(partial(array, "I"))
        for message in self._bot_messages:
            self._posts[history.senders[message]].append(message)
        self._before = self._nearest_other(self._bot_messages)
        self._after = self._nearest_other(self._bot_messages[::-1])
        self._person_at = array("d", self._last_person_times())
        self._stretches: list[tuple[_Stream, Sequence[int]]] = []  # those that may be answers

    def label(self) -> bytearray:
        for posts in self._posts.values():
            if len(posts) > 1:
                for in_thread in self._by_thread(posts):
                    stream = _Stream(in_thread, self._times, self._before)
                    if len(stream.turns) > 1:
                        self._label(stream, range(1, len(stream.turns)), (), _MAX_DEPTH)
        is_bot = self._history.is_bot
        prompts = array("d", (t for n, t in enumerate(self._times) if not is_bot[n] or self._is_own(n)))
        for stream, turns in self._stretches if prompts else ():
            self._label_follow_ups(stream, turns, prompts)
        return self._causes

    def _is_own(self, message: int) -> bool:
        return self._causes[message] == OWN_ACCORD

    def _nearest_other(self, messages: Sequence[int]) -> array[int]:
        """For each message, the last before it by another bot: in its thread, or failing that anywhere."""
        senders, threads = self._history.senders, self._history.threads
        nearest = array("i", [-1]) * len(senders)
        in_thread: dict[str, tuple[int, int]] = {}
        last = other = -1
        for message in messages:
            sender, thread = senders[message], threads[message]
            if last >= 0 and senders[last] != sender:
                other = last
            last, nearest[message] = message, other
            if thread is not None:
                last_here, other_here = in_thread.get(thread, (-1, -1))
                if last_here >= 0 and senders[last_here] != sender:
                    other_here = last_here
                in_thread[thread] = message, other_here
                if other_here >= 0:
                    nearest[message] = other_here
        return nearest

    def _last_person_times(self) -> Iterator[float]:
        last: dict[str | None, float] = {}
        for at, thread, is_bot in zip(self._times, self._history.threads, self._history.is_bot, strict=True):
            if not is_bot:
                last[thread] = at
            yield last.get(thread, -math.inf)

    def _by_thread(self, posts: Sequence[int]) -> Iterator[Sequence[int]]:
        """Threads that run side by side would look random together. Short ones only show a pace together."""
        by_thread: dict[str | None, array[int]] = defaultdict(partial(array, "I"))
        for post in posts:
            by_thread[self._history.threads[post]].append(post)
        yield from (found for found in by_thread.values() if len(found) >= _OWN_THREAD_POSTS)
        if rest := [post for found in by_thread.values() if len(found) < _OWN_THREAD_POSTS for post in found]:
            yield sorted(rest)

    def _label(self, stream: _Stream, span: range, feed: Sequence[int], depth: int) -> None:
        """Label a span of turns, and its faster runs each on their own. `feed` words the feed around it."""
        gaps = stream.gaps[span.start : span.stop]
        is_multiplying = not feed and rhythm.is_multiplying(gaps)
        runs = [] if is_multiplying or not depth else _faster_runs(gaps, span.start, _FASTER)
        rest = _outside(span, runs)
        sample = [turn for turn in _sample(rest) if not self._answers_a_person(stream, turn)]
        steps = [self._step(stream, turn) for turn in sample]

        messages = [stream.turns[turn] for turn in sample]
        delay = median([self._delay(message) for message in messages] or [0.0])
        alternates = rhythm.alternates(steps)
        is_mutual = alternates and _mostly(map(self._is_mutual, messages))
        # A feed may mention the bot that handles it, so past two minutes the mentions must go both ways.
        is_reply = (
            alternates
            and delay <= (SLOWEST_ANSWER_SECONDS if is_mutual else JUST_NOW_SECONDS)
            and _mostly(map(self._replies, messages))
        )

        if is_multiplying or (is_reply and delay <= JUST_NOW_SECONDS):
            is_own = False
        elif is_own := not is_reply and rhythm.is_random(steps):
            runs = (_faster_runs(gaps, span.start, _UNBROKEN) if depth else []) or runs
        else:
            is_slow_loop = is_mutual and rhythm.is_steady(steps) and not rhythm.is_doubtful(steps, delay)
            is_own = (
                rhythm.keeps_its_pace(steps)
                or (delay > SLOWEST_ANSWER_SECONDS and rhythm.keeps_the_hour(steps) and not is_slow_loop)
                or rhythm.is_scheduled(steps, gaps, self._partners(stream, sample), delay)
            )
        # A burst of alerts is too short to show a rhythm, but it reads like the rest of its feed.
        is_like_feed = bool(feed) and not is_own and _reads_like(self._wordings(stream, rest, 8), feed)
        is_own = is_own or (is_like_feed and not is_reply and rhythm.could_be_a_burst(steps))

        # The first turn has no gap to be judged by, and goes with the second.
        whole = range(0 if span.start == 1 else span.start, span.stop)
        if is_own:
            self._mark(stream, whole, OWN_ACCORD)
            # Where nearly every post opens a run, as in a loop that keeps coming back, there is no feed.
            if runs and not feed and len(rest := _outside(span, runs)) >= 2 * len(runs):
                feed = self._wordings(stream, rest, 24)
        else:
            is_doubtful = not (is_reply and is_mutual) and (is_like_feed or rhythm.is_doubtful(steps, delay))
            self._mark(stream, whole, DOUBTFUL if is_doubtful else ANSWER)
            if steps:
                turns = chain(range(whole.start, span.start), rest)
                pause = rhythm.pause_between_runs(steps)
                self._mark_openers(stream, turns, pause if is_mutual else min(pause, _LATEST_ANSWER_SECONDS))
            if rest:
                self._stretches.append((stream, rest))
        for run in runs:
            self._label(stream, run, feed, depth - 1)

    def _mark(self, stream: _Stream, turns: range, cause: int) -> None:
        for message in stream.posts[stream.starts[turns.start] : stream.starts[turns.stop]]:
            self._causes[message] = cause

    def _mark_openers(self, stream: _Stream, turns: Iterable[int], silence: float) -> None:
        """A post out of a long silence answers nothing, as when a job starts."""
        for turn in turns:
            if stream.gaps[turn] > silence and self._delay(stream.turns[turn]) > silence:
                self._mark(stream, range(turn, turn + 1), OWN_ACCORD)

    def _delay(self, message: int) -> float:
        """Since the last post of another bot."""
        before = self._before[message]
        return self._times[message] - self._times[before] if before >= 0 else math.inf

    def _replies(self, message: int) -> bool:
        """Whether it mentions, replies to or quotes the last other bot to post, which had just answered its sender."""
        history, before = self._history, self._before[message]
        # Feeds that share a handler often post just after its answer to another of them.
        if before < 0 or history.senders[self._before[before]] != history.senders[message]:
            return False
        # A log of facts names a receiver for every message, mentioned or not.
        is_mention = self._addresses(message, before) and history.senders[before] not in history.accounts
        return is_mention or self._quotes(message, before)

    def _is_mutual(self, message: int) -> bool:
        """Whether it is meant for the last other bot to post, as that bot's post was for its sender."""
        before = self._before[message]
        return self._addresses(message, before) and self._addresses(before, message)

    def _addresses(self, message: int, other: int) -> bool:
        return other >= 0 and self._history.addressees[message] == self._history.senders[other]

    def _quotes(self, message: int, other: int) -> bool:
        text, quoted = self._history.texts[message] or "", self._history.texts[other] or ""
        return _QUOTED_CHARACTERS <= len(quoted) < len(text) and quoted in text

    def _label_follow_ups(self, stream: _Stream, turns: Sequence[int], prompts: Sequence[float]) -> None:
        """Two bots that both answer a feed take turns too, though neither answers the other."""
        sample, early = _sample(turns), 0
        is_for_people = sum(self._answers_a_person(stream, turn) for turn in sample) > 0.55 * len(sample)
        for turn in sample:
            at = self._times[stream.turns[turn]]
            if 0 < (found := bisect_right(prompts, at)) < len(prompts):
                early += at - prompts[found - 1] < 0.4 * (prompts[found] - prompts[found - 1])
        if 4 * early < 3 * len(sample) and not is_for_people:
            return
        prompt_of = {turn: bisect_right(prompts, self._times[stream.turns[turn]]) for turn in turns}
        if len(turns) > _FOLLOW_UPS * len(set(prompt_of.values())):
            return
        last, in_a_row = 0, 0
        for turn, prompt in prompt_of.items():
            last, in_a_row = prompt, in_a_row + 1 if prompt == last else 1
            if prompt and in_a_row <= _FOLLOW_UPS and not self._is_own(stream.turns[turn]):
                self._mark(stream, range(turn, turn + 1), FOLLOW_UP)

    def _answers_a_person(self, stream: _Stream, turn: int) -> bool:
        message = stream.turns[turn]
        return self._times[message] - self._person_at[message] < min(PATIENCE_SECONDS, stream.gaps[turn])

    def _step(self, stream: _Stream, turn: int) -> Step:
        previous, last_part = stream.turns[turn - 1], stream.posts[stream.starts[turn] - 1]
        if (pause := self._times[stream.turns[turn]] - self._times[last_part]) < PART_SECONDS:
            return Step(pause, 0.0 if self._before[stream.turns[turn]] > last_part else None)
        answer = self._after[previous]
        is_between = 0 <= answer < stream.turns[turn]
        return Step(stream.gaps[turn], self._times[answer] - self._times[previous] if is_between else None)

    def _partners(self, stream: _Stream, sample: Sequence[int]) -> Iterator[Partner]:
        senders, times = self._history.senders, self._times
        spans = [(stream.turns[turn - 1], stream.turns[turn]) for turn in sample]
        nearest: dict[str, None] = {}
        for start, message in _sample(spans, 3):
            for _ in range(_MAX_PARTNERS):
                if (message := self._before[message]) > start:
                    nearest[senders[message]] = None
                else:
                    break
        nearest.pop(senders[stream.turns[0]], None)
        choices = [
            [posts[bisect_left(posts, end) - 1] for _, end in spans]
            for posts in map(self._posts.__getitem__, nearest)
        ]
        # A partner whose id keeps changing.
        choices.append(
            [post if (post := self._before[end]) == self._after[start] else -1 for start, end in spans]
        )
        for posts in choices:
            found = [
                (post, end) for post, (start, end) in zip(posts, spans, strict=True) if start < post < end
            ]
            if 5 * len(found) >= 4 * len(spans):
                gaps = [times[later] - times[earlier] for (earlier, _), (later, _) in pairwise(found)]
                yield Partner([times[end] - times[post] for post, end in found], gaps)

    def _wordings(self, stream: _Stream, sample: Sequence[int], most: int) -> list[int]:
        texts = (self._history.texts[stream.turns[turn]] for turn in _sample(sample, most))
        return [wording_of(phrases_of(text or "")) for text in texts]


def _mostly(answers: Iterable[bool]) -> bool:
    found = list(answers)
    return 2 * sum(found) > len(found)


def _reads_like(wordings: Sequence[int], feed: Sequence[int]) -> bool:
    """Whether most of them share half their phrases with a fifth of the feed's posts."""
    alike = (
        sum(2 * (one & post).bit_count() >= max(1, one.bit_count()) for post in feed) for one in wordings
    )
    return 4 * sum(5 * count >= len(feed) for count in alike) > 3 * len(wordings)


def _faster_runs(
    gaps: Sequence[float], offset: int, long_run: tuple[float, re.Pattern[bytes]]
) -> list[range]:
    """Runs so far under the mean gap, or so long, that a random feed has one about once in 10,000 posts."""
    mean, (share, pattern) = fmean(gaps), long_run
    is_faster = bytearray(map((0.25 * mean).__gt__, gaps))
    for run in pattern.finditer(bytes(map((share * mean).__gt__, gaps))):
        is_faster[run.start() : run.end()] = run[0]
    blocks = (sum(gaps[start : start + _BLOCK]) for start in range(0, len(gaps) - _BLOCK + 1, _BLOCK))
    for run in _RUN_OF_BLOCKS.finditer(bytes(map((0.75 * _BLOCK * mean).__gt__, blocks))):
        is_faster[_BLOCK * run.start() : _BLOCK * run.end()] = run[0] * _BLOCK
    runs = (range(offset + run.start(), offset + run.end()) for run in _RUN.finditer(is_faster))
    return [run for run in runs if len(run) < len(gaps)]


def _outside(span: range, runs: Sequence[range]) -> Sequence[int]:
    edges = [span.start, *(edge for run in runs for edge in (run.start, run.stop)), span.stop]
    return array("I", chain.from_iterable(map(range, edges[::2], edges[1::2])))


def _sample(items: Sequence[ItemT], most: int = _SAMPLE) -> Sequence[ItemT]:
    """Spread over all of them, in runs, since a fixed stride could fall in step with a job's pattern."""
    if len(items) <= most:
        return items
    length = max(1, most // 8)
    starts = (part * (len(items) - length) // (most // length - 1) for part in range(most // length))
    return [item for start in starts for item in items[start : start + length]]
