"""The real `loopfuse run`, with the unmodified library, against the stand-in."""

from contextlib import contextmanager

from tests.support.running import loopfuse_run, wait_until
from tests.support.telegram_server import ANN, BOB, GROUP, PERSON

RESPONDER = """
from loopfuse import Reply

def answer(facts):
    if facts.sender_is_bot:
        return Reply("Thanks! Standing by.", mentions=(facts.sender,))
    return Reply("Hello", mentions=("7002",)) if "start" in facts.text else "Here"
"""


@contextmanager
def running(folder, server, limits, **accounts):
    (folder / "polite.py").write_text(RESPONDER)
    telegram = {
        "apiRoot": server.url,
        "allowBots": "mentions",
        "responder": {"callable": "polite:answer"},
        "groups": {str(GROUP["id"]): {"botLoopProtection": limits}},
        "accounts": {"ann": server.credentials(ANN), "bob": server.credentials(BOB), **accounts},
    }
    with loopfuse_run(folder, {"channels": {"telegram": telegram}}) as run:
        run.wait_for("connected as", count=2)
        server.say(PERSON, "@ann_bot start")
        yield run


def ask_both(server):
    server.say(PERSON, "@ann_bot @bob_bot are you there?")
    wait_until(lambda: server.texts(ANN, BOB).count("Here") == 2, "both bots to answer the person")


def test_a_fast_loop_is_stopped_while_a_bad_token_stops_only_its_account(server, tmp_path):
    limits = {"maxEventsPerWindow": 5, "maxBotTurns": False, "maxStaleTurns": False}
    with running(tmp_path, server, limits, bad={"botToken": "7003:secret-of-nobody"}) as run:
        run.wait_for("telegram/bad stopped: Telegram rejected the bot token")
        assert "pair_window" in run.wait_for("stopped '7001' and '7002'")
        ask_both(server)
        assert (len(server.posts(ANN)), len(server.posts(BOB))) == (1 + 5 + 1, 5 + 1)
        assert run.stop() == 0
    assert "secret-of" not in run.log and "Standing by" not in run.log


def test_a_slow_polite_loop_is_stopped_at_default_limits_until_a_person_speaks(server, tmp_path):
    server.step = 30  # far below Telegram's own limit of 20 posts a minute, and the pair window's
    with running(tmp_path, server, {}) as run:
        assert "stale_turns" in run.wait_for("stopped '700")
        said = len(server.posts(ANN, BOB))
        assert said <= 12
        ask_both(server)
        assert len(server.posts(ANN, BOB)) == said + 2
        server.say(PERSON, "@ann_bot start again")
        wait_until(lambda: len(server.posts(ANN, BOB)) >= said + 5, "the bots to answer each other again")
