"""The real `loopfuse run` against real Synapse."""

import signal
import time
from contextlib import contextmanager

from tests.support.running import loopfuse_run, wait_until
from tests.support.synapse import PASSWORD

BUDGET = 4
COOLDOWN_SECONDS = 4

RESPONDER = """
from loopfuse import Reply

def answer(facts):
    if facts.text.startswith("talk to "):
        return Reply("your turn", mentions=(facts.text.removeprefix("talk to "),))
    if facts.text == "your turn":
        return Reply("your turn", mentions=(facts.sender,))
    return f"re: {facts.text}"
"""


@contextmanager
def running(folder, room, accounts, *, connecting=None, **limits):
    (folder / "chatter.py").write_text(RESPONDER)
    window = {"maxEventsPerWindow": BUDGET, "cooldownSeconds": COOLDOWN_SECONDS}
    matrix = {
        "allowBots": "mentions",
        "responder": {"callable": "chatter:answer"},
        "botLoopProtection": {**window, "maxBotTurns": False, "maxStaleTurns": False, **limits},
        "groups": {room: {}},
        "accounts": accounts,
    }
    with loopfuse_run(folder, {"channels": {"matrix": matrix}}) as run:
        for name in connecting or accounts:
            run.wait_for(f"matrix/{name} connected as")
        yield run


def two_bots(synapse, person, **options):
    ann, bob = synapse.user("ann"), synapse.user("bob")
    return ann, bob, person.create_room(ann, bob, **options), {"ann": ann.credentials, "bob": bob.credentials}


def ask(person, room, bot, text):
    person.say(room, text, mention=[bot])
    wait_until(lambda: f"re: {text}" in person.texts(room, bot), f"an answer to {text!r}")


def test_two_bots_are_stopped_a_person_is_answered_and_the_pair_is_heard_again(synapse, person, tmp_path):
    ann, bob, room, accounts = two_bots(synapse, person)
    with running(tmp_path, room, accounts) as run:
        person.say(room, f"talk to {bob.id}", mention=[ann])
        run.wait_for(f"stopped {ann.id!r} and {bob.id!r} in {room!r} (matrix/bob)")
        tripped_at = person.messages(room, ann)[-1]["origin_server_ts"]

        ann.say(room, "poke 0", mention=[bob])
        ask(person, room, bob, "are you there, bob?")
        ask(person, room, ann, "and you, ann?")
        # Each answered the other's budget of messages; ann had also opened, in answer to the person.
        assert person.texts(room, bob) == ["your turn"] * BUDGET + ["re: are you there, bob?"]
        assert person.texts(room, ann) == ["your turn"] * (BUDGET + 1) + ["poke 0", "re: and you, ann?"]

        def answered_pokes():
            return [text.removeprefix("re: ") for text in person.texts(room, bob) if "poke" in text]

        for number in range(1, 100):
            ann.say(room, f"poke {number}", mention=[bob])
            time.sleep(0.25)
            if answered_pokes():
                break

        # The guard goes by the homeserver's clock, so its timestamps say exactly what had to happen.
        sent = {event["content"]["body"]: event["origin_server_ts"] for event in person.messages(room)}
        cooldown_end = tripped_at + COOLDOWN_SECONDS * 1000
        assert sent["are you there, bob?"] < cooldown_end
        due = [text for text, when in sent.items() if text.startswith("poke") and when >= cooldown_end]
        assert answered_pokes()[0] == due[0]
        assert run.stop() == 0


def test_with_protection_off_the_same_bots_keep_going(synapse, person, tmp_path):
    ann, bob, room, accounts = two_bots(synapse, person)
    with running(tmp_path, room, accounts, enabled=False) as run:
        person.say(room, f"talk to {bob.id}", mention=[ann])
        wait_until(lambda: len(person.messages(room, bob)) > 5 * BUDGET, "the loop to pass five budgets")
        assert not run.lines(f"stopped {ann.id!r}")
        assert run.stop(signal.SIGINT) == 0


def test_a_loop_in_an_encrypted_room_named_by_alias_is_stopped(synapse, person, tmp_path):
    ann, bob, room, accounts = two_bots(synapse, person, encrypted=True, room_alias_name="sealed")
    with running(tmp_path, "#sealed:localhost", accounts) as run:
        person.say(room, f"talk to {bob.id}", mention=[ann])
        run.wait_for(f"stopped {ann.id!r} and {bob.id!r}")
        assert [event["type"] for event in person.messages(room, ann, bob)] == ["m.room.encrypted"] * (
            2 * BUDGET + 1
        )


def test_a_bad_token_stops_one_account_and_the_log_holds_no_text_or_secret(
    synapse, person, bot, room, tmp_path
):
    other = synapse.user("other")
    accounts = {
        "good": bot.credentials,
        "password": {"homeserver": synapse.url, "userId": other.id, "password": PASSWORD},
        "bad": {"homeserver": synapse.url, "accessToken": "syt_mistyped"},
    }
    with running(tmp_path, room, accounts, connecting=["good", "password"]) as run:
        run.wait_for("matrix/bad stopped: the homeserver rejected accessToken")
        # nio logs the whole of an event that it finds malformed.
        person.send(room, {"msgtype": "m.image", "body": "confidential"})
        ask(person, room, bot, "confidential")
        assert run.stop() == 0
    assert run.lines("nio.events")
    assert not [secret for secret in ("confidential", "syt_", PASSWORD) if secret in run.log]


def test_after_the_homeserver_is_killed_each_message_is_answered_once(synapse, person, bot, room, tmp_path):
    with running(tmp_path, room, {"solo": bot.credentials}) as run:
        ask(person, room, bot, "before")
        person.say(room, "in flight", mention=[bot])
        synapse.kill()
        try:
            run.wait_for("matrix/solo is not connected: no answer from the homeserver")
        finally:
            synapse.start()
        person.say(room, "while reconnecting", mention=[bot])
        run.wait_for("matrix/solo connected as", count=2)
        ask(person, room, bot, "after")
    assert person.texts(room, bot) == ["re: before", "re: in flight", "re: while reconnecting", "re: after"]


POLITE_RESPONDER = """
import asyncio, itertools
from loopfuse import Reply

LINES = itertools.cycle(["Thanks! Standing by.", "Got it. Standing by.", "Got it. Thanks!"])

async def answer(facts):
    if not facts.sender_is_bot:
        return Reply("Thanks!", mentions=(facts.text,)) if facts.text.startswith("@") else f"re: {facts.text}"
    await asyncio.sleep(1.6)  # a round takes over 3 s, which the pair window never stops
    return Reply(next(LINES), mentions=(facts.sender,))
"""


def test_a_slow_polite_loop_is_stopped_at_default_limits_until_a_person_speaks(synapse, person, tmp_path):
    ann, bob, room, accounts = two_bots(synapse, person)
    (tmp_path / "polite.py").write_text(POLITE_RESPONDER)
    matrix = {
        "allowBots": "mentions",
        "responder": {"callable": "polite:answer"},
        "botLoopProtection": {"notice": True},
        "groups": {room: {}},
        "accounts": accounts,
    }
    with loopfuse_run(tmp_path, {"channels": {"matrix": matrix}}) as run:
        run.wait_for("connected as", count=2)
        person.say(room, bob.id, mention=[ann])
        assert "stale_turns" in run.wait_for("stopped '@")
        wait_until(lambda: "loopfuse paused" in person.texts(room)[-1], "the notice")
        said = len(person.messages(room, ann, bob))
        assert said <= 12

        ask(person, room, ann, "are you there?")
        assert len(person.messages(room, ann, bob)) == said + 1
        ann.say(room, "Thanks!", mention=[bob])
        wait_until(lambda: len(person.messages(room, ann, bob)) >= said + 4, "both bots to answer again")
