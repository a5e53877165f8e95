"""The real `loopfuse run`, with Google's own libraries, against the stand-in."""

import itertools
import time
from contextlib import contextmanager

import pytest

from tests.support.googlechat_server import PERSON, SPACE
from tests.support.running import loopfuse_run, wait_until

RESPONDER = """
import itertools
from loopfuse import Reply

LINES = itertools.cycle(["Thanks! Standing by.", "Got it. Standing by.", "Got it. Thanks!"])

def answer(facts):
    text = facts.text.removeprefix("@Name ")
    if facts.sender_is_bot:
        return Reply(next(LINES), mentions=(facts.sender,))
    return Reply("Thanks!", mentions=(text,)) if text.startswith("users/") else f"re: {text}"
"""


@contextmanager
def running(folder, google, apps, *, others=None, **limits):
    (folder / "polite.py").write_text(RESPONDER)
    block = {
        "allowBots": "mentions",
        "responder": {"callable": "polite:answer"},
        "groups": {SPACE: {"botLoopProtection": limits}},
        "accounts": {app.name: app.keys for app in apps} | (others or {}),
    }
    with loopfuse_run(folder, {"gateway": google.gateway, "channels": {"googlechat": block}}) as run:
        run.wait_for("connected as", count=len(apps))
        yield run


def ask(google, app, text, thread=None):
    google.say(PERSON, f"<{app.user}> {text}", thread=thread)
    wait_until(lambda: f"re: {text}" in google.texts(app), f"an answer to {text!r}")


def test_a_fast_loop_is_stopped_a_person_is_answered_and_a_bad_key_stops_one_account(google, tmp_path):
    ann, bob = google.app("ann"), google.app("bob", "add-on")
    bad = {"bad": ann.keys | {"serviceAccount": ann.key(signed_with="stranger"), "botUser": "users/5"}}
    with running(tmp_path, google, [ann, bob], others=bad, maxBotTurns=False, maxStaleTurns=False) as run:
        run.wait_for("googlechat/bad stopped: Google rejected the service account key (invalid_grant)")
        google.say(PERSON, f"<{ann.user}> {bob.user}")
        run.wait_for(f"stopped {ann.user!r} and {bob.user!r} in {SPACE!r} (googlechat/bob)")
        ask(google, bob, "confidential one")
        ask(google, ann, "confidential two")
        google.flush()
        # Each answered 20 from the other, and the person once, though each question arrived by both routes.
        assert (len(google.posts(ann)), len(google.posts(bob))) == (1 + 20 + 1, 20 + 1)
        assert set(google.answers) == {(200, b"{}")}
        assert run.stop() == 0
    assert not [secret for secret in ("confidential", "PRIVATE KEY", "ya29", "eyJ") if secret in run.log]


@pytest.mark.parametrize("in_thread", [False, True], ids=["top level", "thread"])
def test_a_slow_polite_loop_is_stopped_at_default_limits_until_a_person_speaks(google, tmp_path, in_thread):
    ann, bob = google.app("ann", "app-url"), google.app("bob")
    google.now = itertools.count(time.time() - 7200, 30).__next__
    with running(tmp_path, google, [ann, bob]) as run:
        elsewhere = google.say(PERSON, "Another topic")["thread"]["name"]
        thread = google.say(PERSON, "A new topic")["thread"]["name"] if in_thread else None
        google.say(PERSON, f"<{ann.user}> {bob.user}", thread=thread)
        assert "stale_turns" in run.wait_for("stopped 'users/")
        assert len(google.posts(ann, bob)) <= 12
        is_anns_turn = google.messages[-1] in google.posts(bob)
        stopped, listener = (bob, ann) if is_anns_turn else (ann, bob)
        # From here on in quick succession: a lone post after a long silence would prove a feed.
        google.now = itertools.count(google.now() - 30, 0.1).__next__

        # A person in another thread is answered, and lifts nothing here. A room is answered in order.
        said = google.texts(listener)
        ask(google, listener, "first", elsewhere)
        google.say(stopped.user, f"<{listener.user}> Thanks!", thread=thread)
        ask(google, listener, "second", elsewhere)
        assert google.texts(listener) == [*said, "re: first", "re: second"]

        google.say(PERSON, "Carry on, you two", thread=thread)  # only a subscription delivers this
        google.say(stopped.user, f"<{listener.user}> Thanks!", thread=thread)
        [answer, *_] = wait_until(lambda: google.posts(listener)[len(said) + 2 :], "an answer to the app")
        assert answer.get("threadReply", False) is in_thread
