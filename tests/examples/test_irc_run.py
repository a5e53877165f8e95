"""The installed example under the real `loopfuse run`, against real ngircd."""

import re

from tests.support.running import loopfuse_run, wait_until

RESPONDER = r"""
from loopfuse import Reply

def answer(facts):
    text = facts.text.partition(": ")[2]
    if text.startswith("talk to "):
        return Reply("your turn", mentions=(text.removeprefix("talk to "),))
    if text == "your turn":
        return Reply("your turn", mentions=(facts.sender,))
    if text == "lines":
        return "one\nQUIT\r\ntwo\rQUIT \x01three"
    return f"you said {text}"
"""


def running(folder, accounts, **keys):
    (folder / "chatter.py").write_text(RESPONDER)
    irc = {"allowBots": "mentions", "responder": {"callable": "chatter:answer"}, "accounts": accounts}
    return loopfuse_run(folder, {"channels": {"irc": irc | keys}})


def ask(person, room, nick, text):
    person.say(room.id, f"{nick.upper()}: {text}")
    wait_until(lambda: f"you said {text}" in person.texts(nick), f"an answer to {text!r}")


def test_two_bots_are_stopped_and_a_person_is_still_answered(room, tmp_path):
    person, accounts = room.join("Person"), {name: room.account(name) for name in ("ann", "bob")}
    ann, bob = (account["nick"] for account in accounts.values())
    # The room is keyed in capitals, and its own limit must still hold.
    groups = {room.id.upper(): {"botLoopProtection": {"maxEventsPerWindow": 2}}}
    with running(tmp_path, accounts, groups=groups) as run:
        run.wait_for("connected as", count=2)
        person.say(room.id, f"{ann}: talk to {bob}")
        assert "pair_window" in run.wait_for(f"stopped {ann!r} and {bob!r} in {room.id!r}")
        ask(person, room, bob, "are you there?")
        ask(person, room, ann, "and you?")
        assert person.texts(bob) == [f"{ann}: your turn"] * 2 + ["you said are you there?"]
        assert person.texts(ann) == [f"{bob}: your turn"] * 3 + ["you said and you?"]
        assert run.stop() == 0


def test_a_replys_lines_stay_text_and_a_refused_account_stops_alone(room, tmp_path):
    person, ann = room.join("person"), room.account("ann")
    private = f"{room.id}-private"
    person.command(f"JOIN {private}", f"MODE {private} +i")
    accounts = {
        "ann": ann,
        "uninvited": room.account("bob") | {"channels": [private]},
        "namesake": room.account("person"),
        "misnamed": room.account("9"),
    }
    with running(tmp_path, accounts, groups={room.id: {}}) as run:
        run.wait_for(f"irc/uninvited stopped: cannot join {private!r}")
        run.wait_for("irc/namesake is not connected: the nick is in use")
        run.wait_for("irc/misnamed stopped: the server does not allow this nick")
        run.wait_for("irc/ann connected as")
        person.say(room.id, f"{ann['nick']}: lines")
        ask(person, room, ann["nick"], "still here")
        assert person.texts(ann["nick"]) == ["one", "QUIT", "two QUIT  three", "you said still here"]


def test_the_example_is_short_and_knows_only_the_sdk(irc_site):
    [module] = irc_site.glob("*.py")
    lines = module.read_text().splitlines()
    assert len(lines) <= 150
    imports = [line for line in lines if re.match(r"\s*(from|import) loopfuse", line)]
    assert imports == ["from loopfuse import sdk"]
