"""The turn rules for one bot in one conversation: which thread and speaker each message belongs to.

A loop cannot hide by changing threads or sender ids. The first message of a thread is judged in the
pseudo-thread OPENINGS, and a sender's first message in a thread is judged as the pseudo-sender NEWCOMERS.
"""

from __future__ import annotations

from itertools import islice

from loopfuse.core.facts import Facts
from loopfuse.core.policy import Limits
from loopfuse.core.rules import crowd
from loopfuse.core.rules.crowd import IDLE_SECONDS, NEWCOMERS
from loopfuse.core.rules.habits import PART_SECONDS, wording_of
from loopfuse.core.rules.novelty import News, fills_a_blank
from loopfuse.core.rules.pair import ALLOWED, MARK_BYTES
from loopfuse.core.rules.phrases import phrases_of
from loopfuse.core.rules.speaker import Message, Speaker
from loopfuse.core.rules.thread import Thread
from loopfuse.core.verdict import Reason, Verdict

RoomKey = tuple[str, str, str, str]  # channel, account, conversation, receiver

OPENINGS = "\0"
_MAX_THREADS, _MAX_ATTENDED, _MAX_MARKS = 32, 64, 32
_MAX_ANSWERED_EDITS = 5
# A person's message that is this much older than the exchange is replayed history.
_HISTORY_SECONDS = 60.0

_FEED = Verdict(True, Reason.FEED)


class Room:
    __slots__ = (
        "attended",
        "delay",
        "expires",
        "held_until",
        "latest",
        "limits",
        "marks",
        "stamp",
        "threads",
        "was_used",
    )

    def __init__(self, limits: Limits) -> None:
        self.limits = limits  # as last applied, for status
        self.threads: dict[str | None, Thread] = {}  # least recently used first
        self.latest: str | None = None  # the thread of the last message that passed
        self.attended: dict[str, None] = {}  # threads that a person began or spoke in
        self.marks = b""  # of our own and people's recent messages
        self.delay = 0.0  # how far the platform's time was behind the guard's
        self.expires = self.held_until = 0.0
        self.was_used = False
        self.stamp = b""  # of the shared copy that this was made from

    def judge(self, facts: Facts, mark: bytes | None, limits: Limits, now: float) -> Verdict:
        """Decide on a new message from another bot."""
        self.limits, self.expires = limits, now + IDLE_SECONDS
        at = now if facts.timestamp is None or facts.timestamp > now else facts.timestamp
        self.delay = now - at
        name, sender = facts.thread, facts.sender
        thread = self._thread(name)
        phrases = phrases_of(facts.text) if facts.text else None
        seats = []
        if name is not None and not thread.speakers and name not in self.attended:
            if phrases is not None:
                thread.said.absorb(phrases)
            seats.append(crowd.seat(thread, sender))
            thread.is_unanswered_opening = True
            name, thread = OPENINGS, self._thread(OPENINGS)
        speaker = thread.speakers.pop(sender, None)
        if speaker is None or crowd.is_idle(speaker, now):
            seats.append(crowd.seat(thread, sender))
            sender, speaker = NEWCOMERS, thread.speakers.pop(NEWCOMERS, None)
            if speaker is None or crowd.is_idle(speaker, now):
                speaker = Speaker(facts.sender)
        if seats:
            self._hand_over(speaker, name, at)
        thread.speakers[sender] = speaker

        if phrases is None:
            # Unknown text is never repetition.
            new, message = "", Message(at, now, News.MUCH, 0)
        else:
            news, new = thread.said.absorb(phrases)
            message = Message(at, now, news, wording_of(phrases))
            # The same order with a new object is work, as long as our answers to it are.
            is_order = not message.news and thread.we_work and fills_a_blank(new, phrases)
            if is_order and (not speaker.habits.wording or speaker.habits.sounds_usual(message.wording)):
                message.news = News.LITTLE
        stopped_at = speaker.stopped_at if speaker.stop else None
        thread_rule = None if sender == NEWCOMERS else crowd.shared_rule(thread, speaker, limits, at)
        reason = speaker.judge(message, thread, limits, thread_rule)
        speaker.sender, speaker.place = facts.sender, facts.thread
        speaker.mark, speaker.added = mark, new
        for seated in seats:
            seated.follow(speaker)
        if name == OPENINGS:
            # However often other threads began like this, it is the first thing said in its own.
            seats[0].news = News.MUCH

        if speaker.refusal is None:
            self.latest = facts.thread
            if stopped_at is not None:
                self.update_hold()
            if reason is Reason.WITHIN_LIMITS:
                return ALLOWED
            if not speaker.owed:
                return _FEED
            speaker.owed = False
            return Verdict(True, reason, exchange=(name, sender))

        tripped = stopped_at is None and speaker.stop is not None
        if tripped:
            crowd.stop_partners(thread, speaker, thread_rule, limits)
        self.held_until = now + IDLE_SECONDS
        keep = speaker.is_worth_keeping(message.wording)
        speaker.owed = speaker.owed or keep
        return Verdict(
            limits.dry_run, reason, None, limits.dry_run, tripped, (name, sender) if keep else None
        )

    def note_cut(self, facts: Facts) -> None:
        """The pair window suppressed this message, so the silence after it is not an exchange ending."""
        thread = self.threads.get(facts.thread)
        if thread is not None and (speaker := thread.speakers.get(facts.sender)) is not None:
            speaker.note_cut()

    def hear_bot(self, facts: Facts, mark: bytes | None) -> None:
        """Take note of another bot's edit, or of a message that it addressed to someone else."""
        thread = self.threads.get(facts.thread)
        if thread is None or not facts.text:
            return
        speaker = thread.speakers.get(facts.sender)
        its_own = speaker.added if speaker is not None and mark is not None and mark == speaker.mark else None
        news, new = thread.said.absorb(phrases_of(facts.text), its_own or "")
        if speaker is None:
            return
        if its_own is None:
            # The later parts of a long reply often lack the mention.
            speaker.earlier_news = max(speaker.earlier_news, news)
            return
        edited = [*thread.speakers.values(), *self._speakers_in(OPENINGS)]
        for other in edited:
            if other.mark == mark:
                other.news, other.added = news, new
        if speaker.news:
            thread.stale = 0

    def answers_every_edit(self, facts: Facts) -> bool:
        """Count an edit that the bot would answer. Edits add no turn, so they need a limit of their own."""
        thread = self.threads.get(facts.thread)
        if thread is None or (speaker := thread.speakers.get(facts.sender)) is None:
            return False
        speaker.answered_edits += speaker.edited_at is not None and speaker.edited_at != thread.posts
        speaker.edited_at = thread.posts
        return speaker.answered_edits >= _MAX_ANSWERED_EDITS

    def hear_own(self, facts: Facts, mark: bytes | None, now: float, *, is_notice: bool) -> None:
        if not facts.is_edit and self._is_copy(mark):
            return
        at = now - self.delay if facts.timestamp is None else min(facts.timestamp, now)
        thread = self._thread(facts.thread)
        places = [thread]
        # With nobody waiting here, it answers the last message, wherever that was.
        if not (crowd.is_waited_for(thread) or at - thread.posted_at < PART_SECONDS):
            latest = self.threads.get(self.latest)
            if latest is not None and crowd.is_waited_for(latest):
                places.append(latest)
        if places[-1].is_unanswered_opening:
            places[-1].is_unanswered_opening = is_notice or facts.is_edit
            places.append(self._thread(OPENINGS))

        phrases = phrases_of(facts.text) if facts.text and not is_notice else None
        for place in places:
            place.absorb_own(phrases, is_edit=facts.is_edit)
            if facts.is_edit:
                continue
            is_answer = not is_notice and crowd.is_waited_for(place)
            if is_answer:
                crowd.answer(place, at)
            place.note_post(at, is_exact=facts.timestamp is not None, is_answer=is_answer)

    def hear_person(self, facts: Facts, mark: bytes | None, *, awaits_answer: bool) -> None:
        if facts.is_edit or self._is_copy(mark):
            return
        # On most platforms a thread takes the id of the message that it starts from.
        if (begun := facts.thread or facts.id) is not None:
            self.attended[begun] = None
            if len(self.attended) > _MAX_ATTENDED:
                del self.attended[next(iter(self.attended))]
        thread = self.threads.get(facts.thread)
        if thread is None:
            return
        thread.stale, thread.person_waits = 0, thread.person_waits or awaits_answer
        speakers = [*thread.speakers.values()]
        if OPENINGS in self.threads:
            speakers += (speaker for speaker in self._speakers_in(OPENINGS) if speaker.place == facts.thread)
        for speaker in speakers:
            is_lifted = not (speaker.run or speaker.stop or speaker.answered_edits)
            if not is_lifted and (
                facts.timestamp is None or facts.timestamp >= speaker.at - _HISTORY_SECONDS
            ):
                speaker.lift()
        if self.held_until:
            self.update_hold()

    def release(self, thread: Thread, speaker: Speaker) -> None:
        speaker.lift()
        thread.stale = 0
        self.update_hold()

    def take_stops(self, other: Room) -> None:
        """Take over its stops, except those that have been lifted here."""
        for name, theirs in other.threads.items():
            for sender, stopped in theirs.speakers.items():
                known = self.threads[name].speakers.get(sender) if name in self.threads else None
                if stopped.stop and not (known and (known.stop or known.stopped_at >= stopped.stopped_at)):
                    self._thread(name).speakers[sender] = stopped
        self.update_hold()

    def update_hold(self) -> None:
        stops = (
            s.arrived or 0.0 for t in self.threads.values() for s in t.speakers.values() if s.stop is not None
        )
        self.held_until = max((arrived + IDLE_SECONDS for arrived in stops), default=0.0)

    def _thread(self, name: str | None) -> Thread:
        threads = self.threads
        thread = threads.pop(name, None)
        if thread is None:
            thread = Thread()
            if len(threads) >= _MAX_THREADS:
                # Stops are kept, but in no more than half of the places: running threads need the rest.
                oldest = list(islice((n for n in threads if n not in (None, OPENINGS)), _MAX_THREADS // 2))
                del threads[next((n for n in oldest if not threads[n].has_stop), oldest[0])]
        threads[name] = thread
        return thread

    def _speakers_in(self, name: str) -> list[Speaker]:
        thread = self.threads.get(name)
        return [] if thread is None else list(thread.speakers.values())

    def _hand_over(self, stand_in: Speaker, name: str | None, at: float) -> None:
        """Changing thread or id every few turns must not start the count again."""
        thread = self.threads.get(stand_in.place)
        if thread is None or (previous := thread.speakers.get(stand_in.sender)) is None:
            return
        if name == OPENINGS:
            begun = (t for n, t in self.threads.items() if n not in (None, OPENINGS))
            others = [t.speakers[previous.sender] for t in begun if previous.sender in t.speakers]
        else:
            others = list(thread.speakers.values())
        overlapped = any(other is not previous and other.at > stand_in.at for other in others)
        stand_in.succeed(previous, thread, at, overlapped=overlapped)

    def _is_copy(self, mark: bytes | None) -> bool:
        if mark is None:
            return False
        if self.marks.find(mark) >= 0:
            return True
        self.marks = self.marks[-(_MAX_MARKS - 1) * MARK_BYTES :] + mark
        return False
