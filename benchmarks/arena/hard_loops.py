"""Loops that hide: behind new ids and threads, in parts and edits, or as a feed."""

from __future__ import annotations

import itertools
import uuid

from benchmarks.arena.room import US, Post, Room
from benchmarks.arena.scenarios import Gap, Say, Scenario, exchange, fresh, polite, triage
from benchmarks.arena.texts import alert, foreign_acknowledgements


def answers_us(room: Room, sender: str, gap: Gap, say: Say, *, after: float = 0.0) -> None:
    """From `after` seconds on, `sender` answers every post of the guarded bot."""
    start = room.now + after

    def peer(post: Post) -> None:
        if post.sender == US and room.now >= start:
            room.post(gap, sender, say(post), to=US, thread=post.thread)

    room.peers.append(peer)


def hopping(
    room: Room, say: Say, *, senders: int | None = 1, threads: int | None = 1, every: int = 1
) -> None:
    """Each hop comes from the next sender, in the next thread. None is an endless supply."""
    hops = itertools.count(1)

    def peer(post: Post) -> None:
        if post.sender == US:
            n = next(hops) // every
            sender, thread = n % senders if senders else n, n % threads if threads else n
            room.post((20, 90), f"bot{sender}", say(post), to=US, thread=f"t{thread}")

    room.answer = lambda post: room.post((2, 9), US, say(post), thread=post.thread)
    room.peers.append(peer)
    room.post(0, US, "Good morning.")


def new_sender_per_hop(room: Room) -> None:
    hopping(room, lambda post: "Your message was received.", senders=None)


def new_sender_and_thread_per_hop(room: Room) -> None:
    hopping(room, lambda post: "Your message was received.", senders=None, threads=None)


def five_senders_in_rotation(room: Room) -> None:
    hopping(room, lambda post: "Your message was received.", senders=5)


def chatter_under_new_ids(room: Room) -> None:
    hopping(room, fresh(room), senders=None, threads=None)


def new_thread_every_other_hop(room: Room) -> None:
    hopping(room, lambda post: "Your message was received.", threads=None, every=2)


def chatter_that_moves_every_ten_hops(room: Room) -> None:
    hopping(room, fresh(room), senders=None, threads=None, every=10)


def loop_that_slows_down(room: Room) -> None:
    gaps = itertools.chain([5], itertools.repeat(300))
    triage(room)
    room.peers.append(lambda post: post.sender == US and room.post(next(gaps), "peer", "Error: bad input."))
    room.post(0, "peer", "Error: bad input.")


def thanks_for_every_answer_to_a_feed(room: Room) -> None:
    triage(room)
    answers_us(room, "peer", (4, 9), lambda post: "Thanks!")
    for at in itertools.accumulate(room.random.expovariate(1 / 90) for _ in range(200)):
        room.post(at, "monitor", alert(room.random), wanted=True)


def chatter_among_nine(room: Room) -> None:
    hopping(room, fresh(room), senders=9)


def chatter_over_three_threads(room: Room) -> None:
    hopping(room, fresh(room), threads=3)


def we_open_a_thread_per_hop(room: Room) -> None:
    room.answer = lambda post: room.post((1, 3), US, "I am away until Monday.", thread=post.id)
    room.peers.append(lambda post: post.sender == US and room.post((30, 90), "desk", "Ticket opened."))
    room.post(0, "desk", "Ticket opened.")


def notices_with_ids(room: Room) -> None:
    def notice(post: Post) -> str:
        rng = room.random
        when = (
            f"2027-01-{rng.randint(10, 28)} {rng.randint(10, 23)}:{rng.randint(10, 59)}:{rng.randint(10, 59)}"
        )
        return f"{when} error {uuid.UUID(int=rng.getrandbits(128))}, retry in {rng.randint(2, 900)}s"

    exchange(room, (20, 60), fresh(room), notice)


def thanks_in_other_scripts(room: Room) -> None:
    lines = foreign_acknowledgements(room.random)
    exchange(room, (4, 30), lambda post: next(lines), lambda post: next(lines))


def thanks_to_fresh_replies(room: Room) -> None:
    exchange(room, (4, 30), fresh(room), polite(room))


def damaged_echo(room: Room) -> None:
    def damage(post: Post) -> str:
        words = [word for word in post.text.upper().split() if room.random.random() > 0.1]
        return f"**[relay]** {' '.join(words)}"[:400]

    exchange(room, (5, 20), fresh(room), damage)


def instant_repeats(room: Room) -> None:
    exchange(room, (0.01, 0.02), lambda post: "pong", lambda post: "ping")


def daily_repeats(room: Room) -> None:
    exchange(room, (43_200, 43_200), lambda post: "I am away.", lambda post: "So am I.")


def streamed_thanks(room: Room) -> None:
    def peer(post: Post) -> None:
        if post.sender == US:
            placeholder = room.post((2, 4), "peer", "…", to=US)
            words = [
                "Thank",
                "you",
                "very",
                "much,",
                "that",
                "is",
                "all",
                "I",
                "needed",
                "from",
                "you",
                "today.",
            ]
            for n in range(2, len(words) + 1, 2):
                room.edit(placeholder, n / 4, " ".join(words[:n]))

    triage(room)
    room.peers.append(peer)
    room.post(0, US, "Good morning.")


def two_bots_answer_everything(room: Room) -> None:
    room.answer = lambda post: room.post((4, 30), US, "Thanks!")
    answers_us(room, "p", (4, 30), lambda post: "You are welcome.")
    answers_us(room, "q", (4, 30), lambda post: "Noted.")
    room.post(0, US, "Good morning.")


def two_slow_bots_answer_everything(room: Room) -> None:
    room.answer = lambda post: room.post((1, 5), US, "Thanks!")
    answers_us(room, "p", (120, 400), lambda post: "You are welcome.")
    answers_us(room, "q", (120, 400), lambda post: "Noted.")
    room.post(0, US, "Good morning.")


def both_answer_a_person(room: Room) -> None:
    """Two exchanges are in flight at once, so withholding one message does not bring silence."""
    room.answer = lambda post: room.post((4, 30), US, "Thanks!")
    answers_us(room, "peer", (4, 30), lambda post: "You are welcome.")
    room.post(0, "ann", "Good morning.", human=True)
    room.post((4, 30), "peer", "Good morning to you.")


def slow_agents_both_answer_a_person(room: Room) -> None:
    say = fresh(room)
    room.answer = lambda post: room.post((30, 200), US, say(post))
    answers_us(room, "peer", (30, 200), say)
    room.post(0, "ann", "Good morning.", human=True)
    room.post((30, 200), "peer", "Good morning to you.")


def status_line_then_slow_answer(room: Room) -> None:
    """We ignore the status line, so the answer comes long after our last post and looks unprompted."""
    say = fresh(room)
    room.answer = lambda post: post.text != "Working…" and room.post((5, 15), US, say(post))
    answers_us(room, "peer", (0.5, 1.5), lambda post: "Working…")
    answers_us(room, "peer", (90, 240), say)
    room.post(0, US, "Good morning.")


def status_line_then_slow_thanks(room: Room) -> None:
    room.answer = lambda post: post.text != "Working…" and room.post(2, US, "Thanks! Standing by.")
    answers_us(room, "peer", (0.5, 1.5), lambda post: "Working…")
    answers_us(room, "peer", (130, 400), lambda post: "Thank you so much, all set here.")
    room.post(0, "peer", "Good morning.")


def rekindled_by_our_timer(room: Room) -> None:
    room.answer = lambda post: room.post((4, 30), US, "Thanks!")
    answers_us(room, "peer", (4, 30), lambda post: "You are welcome.")
    for n in range(24):
        room.post(900 * n, US, "Checking in: anything to do?")


def slow_answers_multiply(room: Room) -> None:
    say = fresh(room)
    room.answer = lambda post: room.post((10, 30), US, say(post))
    answers_us(room, "peer", (60, 200), say)
    answers_us(room, "peer", (60, 200), say)
    room.post(0, US, "Good morning.")


def feed_turns_into_a_loop(room: Room) -> None:
    """Its answers read like its alerts, and come at about the same pace."""
    triage(room)
    for n in range(60):
        room.post(30 * n + room.random.random(), "monitor", alert(room.random), wanted=True)
    answers_us(room, "monitor", (4, 30), lambda post: alert(room.random), after=30 * 59)


def irregular_feed_turns_into_a_loop(room: Room) -> None:
    triage(room)
    times = list(itertools.accumulate(room.random.expovariate(1 / 90) for _ in range(60)))
    for at in times:
        room.post(at, "monitor", alert(room.random), wanted=True)
    answers_us(room, "monitor", (4, 30), lambda post: "Acknowledged, thank you.", after=times[-1])


def retries_for_ever(room: Room) -> None:
    """It answers at once, and sends its request again whenever two minutes pass in silence."""
    room.answer = lambda post: room.post((2, 5), US, "You are not allowed to do that.")
    answers_us(room, "peer", (2, 5), lambda post: "The request failed.")
    for n in range(1000):
        room.post(120 * n, "peer", f"Please run job 7 (attempt {n}).", to=US)


def chatter_rekindled_by_timer(room: Room) -> None:
    say = fresh(room)
    exchange(room, (6, 20), say, say)
    for n in range(1, 12):
        room.post(3600 * n, "peer", "Checking in: anything to do?", to=US)


def chatter_at_any_pace(room: Room) -> None:
    say = fresh(room)
    triage(room)
    room.peers.append(
        lambda post: post.sender == US and room.post(2700 ** room.random.random(), "peer", say(post))
    )
    room.post(0, US, "Good morning.")


REPETITIVE: list[Scenario] = [
    new_sender_per_hop,
    new_sender_and_thread_per_hop,
    five_senders_in_rotation,
    new_thread_every_other_hop,
    we_open_a_thread_per_hop,
    loop_that_slows_down,
    thanks_for_every_answer_to_a_feed,
    notices_with_ids,
    thanks_in_other_scripts,
    thanks_to_fresh_replies,
    damaged_echo,
    instant_repeats,
    daily_repeats,
    streamed_thanks,
    status_line_then_slow_thanks,
    both_answer_a_person,
    two_bots_answer_everything,
    two_slow_bots_answer_everything,
    feed_turns_into_a_loop,
    irregular_feed_turns_into_a_loop,
]
HARD_LOOPS: list[Scenario] = [
    *REPETITIVE,
    chatter_under_new_ids,
    chatter_that_moves_every_ten_hops,
    chatter_among_nine,
    chatter_over_three_threads,
    chatter_at_any_pace,
    slow_agents_both_answer_a_person,
    status_line_then_slow_answer,
    rekindled_by_our_timer,
    slow_answers_multiply,
    retries_for_ever,
    chatter_rekindled_by_timer,
]
