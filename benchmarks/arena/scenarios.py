"""Loops to stop and work to leave alone, shaped after public reports."""

from __future__ import annotations

import itertools
from collections.abc import Callable

from benchmarks.arena.room import US, Post, Room
from benchmarks.arena.texts import acknowledgement, alert, prose

Scenario = Callable[[Room], None]
Say = Callable[[Post], str]
Gap = tuple[float, float]


def exchange(
    room: Room, gap: Gap, ours: Say, theirs: Say, *, rounds: int | None = None, thread: str | None = None
) -> None:
    """The guarded bot and one peer answer each other: `rounds` times as work, else for ever."""
    wanted = rounds is not None
    left = itertools.count() if rounds is None else iter(range(rounds - 1))

    def peer(post: Post) -> None:
        if post.sender == US and post.to == "peer" and next(left, None) is not None:
            room.post(gap, "peer", theirs(post), to=US, thread=thread, wanted=wanted)

    room.answer = lambda post: room.post(gap, US, ours(post), to=post.sender, thread=post.thread)
    room.peers.append(peer)
    room.post(0, "peer", "Can you take a look at this?", to=US, thread=thread, wanted=wanted)


def fresh(room: Room) -> Say:
    text = prose(room.random)
    return lambda post: next(text)


def polite(room: Room) -> Say:
    return lambda post: acknowledgement(room.random)


def triage(room: Room) -> None:
    say = fresh(room)
    room.answer = lambda post: room.post((3, 12), US, say(post), thread=post.thread)


def fast_refusals(room: Room) -> None:
    exchange(room, (0.9, 1.3), lambda p: "You are not allowed to use this bot.", lambda p: "Unknown command.")


def acknowledgements(room: Room) -> None:
    exchange(room, (4, 30), polite(room), polite(room))


def emoji(room: Room) -> None:
    exchange(room, (3, 10), lambda p: "⏸️", lambda p: room.random.choice(["👍", "✅", "⏸️", "."]))


def counting_warnings(room: Room) -> None:
    n = itertools.count(20)

    def warn(post: Post) -> str:
        return f"Turn limit reached ({next(n)}/20). A person must reply to continue."

    exchange(room, (2, 6), warn, warn)


def slow_failure_notices(room: Room) -> None:
    def notice(post: Post) -> str:
        return "I could not finish that request: the model provider returned an error."

    exchange(room, (700, 1400), notice, notice)


def endless_chatter(room: Room) -> None:
    say = fresh(room)
    exchange(room, (6, 20), say, say)


def ring_of_four(room: Room) -> None:
    say, ring = fresh(room), [US, "b", "c", "d", US]
    follower = dict(itertools.pairwise(ring))

    def hand_on(post: Post) -> None:
        if post.to in follower:
            room.post((10, 20), post.to, say(post), to=follower[post.to], thread="t")

    room.answer = hand_on
    room.peers.append(lambda post: hand_on(post) if post.to != US else None)
    room.post(0, "d", "Status, please.", to=US, thread="t")


def bridge_echo(room: Room) -> None:
    exchange(room, (2, 8), fresh(room), lambda p: f"<assistant> {p.text}")


def growing_quotes(room: Room) -> None:
    def quote(post: Post) -> str:
        return f"You said: {post.text}"[:2000]

    exchange(room, (1.6, 2.4), quote, quote)


def new_thread_per_hop(room: Room) -> None:
    ticket = itertools.count(4100)

    def desk(post: Post) -> None:
        if post.sender == US:
            n = next(ticket)
            room.post((120, 300), "desk", f"We got your request and opened ticket {n}.", thread=f"t{n}")

    room.answer = lambda post: room.post((1, 3), US, "I am away until Monday.", thread=post.thread)
    room.peers.append(desk)
    room.post(0, US, "I am away until Monday.")


def status_lines_multiply(room: Room) -> None:
    """Each of our posts draws a status line and an answer, so the traffic doubles every round."""
    say = fresh(room)

    def peer(post: Post) -> None:
        if post.sender == US:
            room.post((0.5, 1.5), "peer", "Thinking…")
            room.post((15, 40), "peer", say(post))

    room.answer = lambda post: room.post((10, 30), US, say(post))
    room.peers.append(peer)
    room.post(0, US, "Good morning.")


def rekindled_by_timer(room: Room) -> None:
    acknowledgements(room)
    for n in range(1, 12):
        room.post(900 * n, "peer", "Checking in: anything to do?", to=US)


def loop_beside_people(room: Room) -> None:
    """People keep talking in the room while two bots loop in a thread."""
    say = fresh(room)
    exchange(room, (6, 20), say, say, thread="t")
    for n in range(400):
        room.post(45 * n, "ann", "Lunch at noon?", to="bob", human=True)


def steady_feed(room: Room) -> None:
    triage(room)
    for n in range(300):
        room.post(30 * n + room.random.random(), "monitor", alert(room.random), wanted=True)


def sparse_alerts(room: Room) -> None:
    triage(room)
    at = 0.0
    for _ in range(150):
        at += room.random.expovariate(1 / 600)
        for part in range(room.random.choice([1, 1, 1, 2, 6])):
            room.post(at + part, "monitor", alert(room.random), to=US, wanted=True)


def heartbeat(room: Room) -> None:
    triage(room)
    for n in range(200):
        room.post(300 * n, "scheduler", "Run the health checks.", to=US, wanted=True)


def long_review(room: Room) -> None:
    say = fresh(room)
    exchange(room, (30, 200), say, say, rounds=46)


def supervised_team(room: Room) -> None:
    say = fresh(room)
    exchange(room, (8, 16), say, say, rounds=200)
    for n in range(1, 9):
        room.post(600 * n, "ann", "Good, carry on.", to="peer", human=True)


def many_short_threads(room: Room) -> None:
    say, hops = fresh(room), dict.fromkeys((f"pr{n}" for n in range(40)), 4)

    def reviewer(post: Post) -> None:
        if post.sender == US and post.thread and hops[post.thread]:
            hops[post.thread] -= 1
            text = say(post) if hops[post.thread] else "Looks good, thanks!"
            room.post((10, 40), "reviewer", text, to=US, thread=post.thread, wanted=True)

    triage(room)
    room.peers.append(reviewer)
    for n, thread in enumerate(hops):
        room.post(90 * n, "reviewer", next(prose(room.random)), to=US, thread=thread, wanted=True)


def chunked_handoffs(room: Room) -> None:
    say, left = fresh(room), iter(range(20))

    def planner(post: Post) -> None:
        if post.sender == US and next(left, None) is not None:
            at = room.random.uniform(20, 60)
            for part in range(4):
                text = say(post) + (" (continued)" if part < 3 else "")
                room.post(at + part / 2, "planner", text, to=US, wanted=True)

    def answer_last_part(post: Post) -> None:
        if not post.text.endswith("(continued)"):
            room.post((10, 30), US, say(post))

    room.answer = answer_last_part
    room.peers.append(planner)
    room.post(0, US, "Ready for the plan.")


def backlog_after_outage(room: Room) -> None:
    triage(room)
    for n in range(62):
        room.post(n / 10, "monitor", alert(room.random), wanted=True, age=(62 - n) * 1100)


def short_moves(room: Room) -> None:
    def move(post: Post) -> str:
        rng = room.random
        return rng.choice(["", "N", "B", "R", "Q", "K"]) + rng.choice("abcdefgh") + str(rng.randint(1, 8))

    exchange(room, (3, 15), move, move, rounds=35)


def feed_beside_loop(room: Room) -> None:
    """Stopping two bots must not silence a third in the same room."""
    acknowledgements(room)
    for n in range(100):
        room.post(47 * n + 5, "monitor", alert(room.random), wanted=True)


LOOPS: list[Scenario] = [
    fast_refusals,
    acknowledgements,
    emoji,
    counting_warnings,
    slow_failure_notices,
    endless_chatter,
    ring_of_four,
    bridge_echo,
    growing_quotes,
    new_thread_per_hop,
    status_lines_multiply,
    rekindled_by_timer,
    loop_beside_people,
]
WORK: list[Scenario] = [
    steady_feed,
    sparse_alerts,
    heartbeat,
    long_review,
    supervised_team,
    many_short_threads,
    chunked_handoffs,
    backlog_after_outage,
    short_moves,
    feed_beside_loop,
]
