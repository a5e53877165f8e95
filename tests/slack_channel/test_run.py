"""Two accounts of one `loopfuse run`, one on Socket Mode and one on HTTP, thanking each other."""

from contextlib import contextmanager

from benchmarks.ports import free_port
from tests.slack_channel.support import FAST_LOOP, slow_down
from tests.support.running import loopfuse_run, wait_until
from tests.support.slack_server import PERSON, ROOM, bot_event, person_event

RESPONDER = """
from loopfuse import Reply

def thank(facts):
    return Reply("Thank you so much, have a great day!", mentions=(facts.sender,))
"""


@contextmanager
def two_bots(slack, folder, limits):
    port = free_port()
    ada, bob = slack.install("ada"), slack.install("bob", request_url=f"http://127.0.0.1:{port}/slack/bob")
    accounts = {app.name: slack.account(app) for app in (ada, bob)}
    accounts["old"] = {"botToken": "xoxb-revoked-hush", "appToken": "xapp-revoked-hush"}
    (folder / "polite.py").write_text(RESPONDER)
    block = {
        "apiUrl": slack.api_url,
        "allowBots": "mentions",
        "responder": {"callable": "polite:thank"},
        "channels": {ROOM: {"botLoopProtection": limits}},
        "accounts": accounts,
    }
    with loopfuse_run(folder, {"gateway": {"port": port}, "channels": {"slack": block}}) as running:
        running.wait_for("connected as", 2)
        running.wait_for("slack/old stopped: Slack rejected botToken (invalid_auth)")
        yield running, ada, bob
        wait_until(slack.is_quiet, "every event's ack")
        assert running.stop() == 0
        assert "hush" not in running.log and "great day" not in running.log and "Unclosed" not in running.log


def posts_before_a_person_is_answered(slack, app, **place):
    slack.say(person_event(f"<@{app.user}> are you there?", **place))
    wait_until(lambda: slack.posts[-1]["text"].startswith(f"<@{PERSON}>"), "an answer to the person")
    return slack.posts[:-1]


def test_a_fast_loop_is_stopped(slack, tmp_path):
    with two_bots(slack, tmp_path, FAST_LOOP) as (running, ada, bob):
        slack.say(bot_event(bob, f"<@{ada.user}> over to you"))
        running.wait_for("maxEventsPerWindow")
        assert [post["user"] for post in posts_before_a_person_is_answered(slack, ada)] == [
            ada.user,
            bob.user,
        ] * 5


def test_a_slow_polite_loop_is_stopped_by_the_default_limits(slack, tmp_path):
    slow_down(slack)
    with two_bots(slack, tmp_path, {}) as (running, ada, bob):
        thread = slack.say(person_event("Sort it out between you"))["ts"]
        slack.say(bot_event(bob, f"<@{ada.user}> the report is done", thread_ts=thread))
        running.wait_for("maxStaleTurns")
        posts = posts_before_a_person_is_answered(slack, bob, thread_ts=thread)
        assert 4 <= len(posts) <= 8 and {post["thread_ts"] for post in posts} == {thread}
