"""Work that looks like a loop: terse, alike, scheduled, or next to one."""

from __future__ import annotations

import itertools
from collections.abc import Callable

from benchmarks.arena.hard_loops import answers_us
from benchmarks.arena.room import US, Post, Room
from benchmarks.arena.scenarios import Scenario, exchange, fresh, long_review, polite, triage
from benchmarks.arena.texts import BUILD_EVENTS, TASKS, alert, prose, unspaced_prose


def feed(
    room: Room, count: int, gap: Callable[[], float], text: Callable[[], str], sender: str = "monitor"
) -> None:
    for at in itertools.accumulate(gap() for _ in range(count)):
        room.post(at, sender, text(), to=US, wanted=True)


def at_random(room: Room, mean: float) -> Callable[[], float]:
    return lambda: room.random.expovariate(1 / mean)


def hourly_job(room: Room) -> None:
    """The same five lines every hour, for a week."""
    script = ["Run the hourly report.", "Now send the totals.", "Any errors?", "Archive it.", "Thanks."]
    follows = dict(itertools.pairwise(script))

    def answer(post: Post) -> None:
        reply = room.post((3, 12), US, "Done.")
        if post.text in follows:
            room.post(
                reply.sent - room.now + room.random.uniform(5, 40), "job", follows[post.text], wanted=True
            )

    room.answer = answer
    for hour in range(168):
        room.post(3600 * hour + room.random.uniform(0, 120), "job", script[0], wanted=True)


def hourly_job_in_threads(room: Room) -> None:
    script = ["Hourly check: status, please.", "And the error rate?", "Thanks, logged."]
    follows = dict(itertools.pairwise(script))

    def answer(post: Post) -> None:
        room.post(3, US, f"The value is {room.random.randrange(99)}.", thread=post.thread)
        if post.text in follows:
            room.post((7, 12), "job", follows[post.text], thread=post.thread, wanted=True)

    room.answer = answer
    for hour in range(168):
        room.post(3600 * hour, "job", script[0], thread=f"t{hour}", wanted=True)


def one_order_for_many_things(room: Room) -> None:
    names = iter(
        ["billing", "login", "search", "export", "audit", "mail", "cache", "queue", "admin", "upload"]
    )

    def order(post: Post) -> str:
        return f"Now please review the {next(names)} module and list any problems."

    exchange(room, (20, 90), fresh(room), order, rounds=11)


def terse_orders(room: Room) -> None:
    tasks = iter(room.random.sample(TASKS, len(TASKS)))
    exchange(room, (20, 90), fresh(room), lambda post: next(tasks), rounds=len(TASKS))


def polite_review(room: Room) -> None:
    say, thank = fresh(room), polite(room)

    def speak(post: Post) -> str:
        return f"{thank(post)} {say(post)} {thank(post)}"

    exchange(room, (30, 200), speak, speak, rounds=45)


def review_that_quotes_everything(room: Room) -> None:
    say = fresh(room)

    def reply(post: Post) -> str:
        return f"> {post.text[-3000:]}\n{say(post)}"

    exchange(room, (30, 200), reply, reply, rounds=40)


def review_without_spaces(room: Room) -> None:
    text = unspaced_prose(room.random)
    exchange(room, (30, 200), lambda post: next(text), lambda post: next(text), rounds=45)


def moves_in_a_sentence(room: Room) -> None:
    def move(post: Post) -> str:
        rng = room.random
        return f"I play {rng.choice('NBRQK')}{rng.choice('abcdefgh')}{rng.randint(1, 8)}. Your move."

    exchange(room, (3, 15), move, move, rounds=35)


def streamed_review(room: Room) -> None:
    """Every message arrives as the same placeholder, and grows by a few words an edit."""
    say, left = fresh(room), iter(range(40))

    def peer(post: Post) -> None:
        if post.sender == US and next(left, None) is not None:
            placeholder, words = room.post((2, 4), "peer", "Thinking…", wanted=True), say(post).split()
            for n in range(3, len(words) + 3, 3):
                room.edit(placeholder, 4 * n / len(words), " ".join(words[:n]))

    triage(room)
    room.peers.append(peer)
    room.post(0, US, "Ready.")


def fast_feed(room: Room) -> None:
    """Each alert comes before we have answered the one before."""
    triage(room)
    feed(room, 600, lambda: room.random.uniform(5, 6), lambda: alert(room.random))


def busy_irregular_feed(room: Room) -> None:
    triage(room)
    feed(room, 400, at_random(room, 60), lambda: alert(room.random))


def news_feed(room: Room) -> None:
    triage(room)
    feed(room, 300, at_random(room, 300), prose(room.random).__next__)


def mixed_build_feed(room: Room) -> None:
    rng = room.random
    triage(room)
    feed(room, 400, at_random(room, 200), lambda: rng.choice(BUILD_EVENTS).format(*rng.sample(range(999), 2)))


def three_feeds(room: Room) -> None:
    triage(room)
    feed(room, 200, lambda: 300, lambda: "Run the health checks.", "scheduler")
    feed(room, 200, lambda: 290, lambda: "The queue depth is normal.", "queue")
    feed(room, 200, at_random(room, 300), lambda: alert(room.random))


def feed_we_seldom_answer(room: Room) -> None:
    say = fresh(room)
    room.answer = lambda post: room.random.random() < 0.2 and room.post((3, 12), US, say(post))
    feed(room, 400, at_random(room, 120), lambda: alert(room.random))


def feed_with_a_thread_per_alert(room: Room) -> None:
    triage(room)
    for n, at in enumerate(itertools.accumulate(room.random.expovariate(1 / 400) for _ in range(300))):
        room.post(at, "monitor", alert(room.random), thread=f"t{n}", wanted=True)


def feed_beside_review(room: Room) -> None:
    long_review(room)
    feed(room, 200, at_random(room, 120), lambda: alert(room.random))


def feed_among_people(room: Room) -> None:
    triage(room)
    feed(room, 300, at_random(room, 200), lambda: alert(room.random))
    for n in range(60):
        room.post(1000 * n, "ann", "Is anyone on this?", human=True)


def feed_that_thanks_us(room: Room) -> None:
    triage(room)
    feed(room, 300, lambda: 120, lambda: alert(room.random))
    answers_us(room, "monitor", (4, 30), lambda post: "Acknowledged, thank you.", after=6000)


def feed_during_an_incident(room: Room) -> None:
    """Ten minutes apart, then twenty seconds apart, then calm again."""
    rng, means = room.random, iter([600] * 100 + [20] * 100 + [600] * 100)
    triage(room)
    feed(room, 300, lambda: next(means) * rng.uniform(0.5, 1.5), lambda: alert(rng))


def bursts_answered_at_once(room: Room) -> None:
    room.answer = lambda post: room.post((0.1, 0.3), US, "Paged the on-call engineer.")
    for at in itertools.accumulate(60 + room.random.expovariate(1 / 600) for _ in range(150)):
        for part in range(room.random.choice([1, 1, 2, 6])):
            room.post(at + part, "monitor", alert(room.random), wanted=True)


def we_post(room: Room, count: int, gap: Callable[[], float]) -> None:
    """The guarded bot posts of its own accord, and answers nobody."""
    for at in itertools.accumulate(gap() for _ in range(count)):
        room.post(at, US, f"Status: {room.random.randrange(99)} users online.")


def feed_beside_our_timer(room: Room) -> None:
    we_post(room, 500, lambda: 60)
    feed(room, 1500, at_random(room, 20), lambda: alert(room.random))


def two_timers_side_by_side(room: Room) -> None:
    we_post(room, 300, lambda: 300)
    feed(room, 300, lambda: 300 + room.random.uniform(-0.1, 0.1), lambda: "The backup is complete.")


def two_feeds_beside_ours(room: Room) -> None:
    we_post(room, 400, at_random(room, 90))
    feed(room, 800, at_random(room, 45), lambda: alert(room.random))
    feed(room, 400, at_random(room, 90), prose(room.random).__next__, "news")


def frequent_job_that_signs_off(room: Room) -> None:
    """We ignore its last word, so the pause that follows looks like a slow answer."""

    def answer(post: Post) -> None:
        if post.text != "Thanks, logged.":
            room.post(3, US, "All is well.")
            room.post((5, 9), "job", "Thanks, logged.", wanted=True)

    room.answer = answer
    feed(room, 300, lambda: 300, lambda: "Status, please.", "job")


def alert_storm(room: Room) -> None:
    triage(room)
    feed(room, 300, lambda: 1, lambda: alert(room.random))


def fifteen_parallel_threads(room: Room) -> None:
    say, left = fresh(room), dict.fromkeys((f"t{n}" for n in range(15)), 9)

    def reviewer(post: Post) -> None:
        if post.sender == US and post.thread and left[post.thread]:
            left[post.thread] -= 1
            room.post((10, 40), "reviewer", say(post), thread=post.thread, wanted=True)

    triage(room)
    room.peers.append(reviewer)
    for thread in left:
        room.post((0, 20), "reviewer", next(prose(room.random)), thread=thread, wanted=True)


HARD_WORK: list[Scenario] = [
    hourly_job,
    hourly_job_in_threads,
    one_order_for_many_things,
    terse_orders,
    polite_review,
    review_that_quotes_everything,
    review_without_spaces,
    moves_in_a_sentence,
    streamed_review,
    fast_feed,
    busy_irregular_feed,
    news_feed,
    mixed_build_feed,
    three_feeds,
    feed_we_seldom_answer,
    feed_with_a_thread_per_alert,
    feed_beside_review,
    feed_among_people,
    feed_that_thanks_us,
    feed_during_an_incident,
    bursts_answered_at_once,
    feed_beside_our_timer,
    two_timers_side_by_side,
    two_feeds_beside_ours,
    frequent_job_that_signs_off,
]
# Over 20 messages a minute from one bot, which the pair window limits whatever they say.
OVER_THE_PAIR_WINDOW: list[Scenario] = [alert_storm, fifteen_parallel_threads]
