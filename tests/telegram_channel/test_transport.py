"""The plugin under the real supervisor, against the stand-in."""

import asyncio
import itertools
import logging
import socket
from contextlib import asynccontextmanager

import pytest
from hypothesis import given
from hypothesis import strategies as st

from loopfuse import Dispatcher, Facts, Guard, Reply
from loopfuse.channels.telegram import TelegramChannel, transport
from loopfuse.channels.telegram.content import reply_content
from loopfuse.sdk import AccountError, Outgoing, retrying
from loopfuse.sdk.account import AccountState
from loopfuse.sdk.supervisor import Supervisor
from tests.support.telegram_server import ANN, BOB, DROP, PERSON, Refusal, message, pinged, token


@asynccontextmanager
async def running(account, responder=lambda facts: f"re: {facts.text}"):
    guard = Guard({"channels": {"telegram": {"groupPolicy": "open", "requireMention": False, **account}}})
    dispatcher = Dispatcher(guard.config, guard, responder=responder)
    async with Supervisor(dispatcher, sleep=lambda seconds: asyncio.sleep(0.01)) as supervisor:
        yield supervisor
        await dispatcher.close()


@pytest.fixture
def closed_port():
    with socket.socket() as held:  # bound but not listening
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"


@pytest.mark.filterwarnings("ignore:.*retry_after")  # the library warns of its own use of it
async def test_a_429_is_waited_out_and_the_reply_posted_once(server, until):
    server.fail("sendMessage", Refusal(429, "Too Many Requests", retry_after=0.05))
    server.fail("getUpdates", Refusal(429, "Too Many Requests", retry_after=0.05))
    async with running(server.credentials(ANN)):
        server.say(PERSON, "one")
        await until(lambda: server.texts(ANN))
    assert (server.texts(ANN), server.count("sendMessage"), server.count("getMe")) == (["re: one"], 2, 1)


async def test_a_reply_whose_answer_was_lost_is_not_doubled(server, until, caplog):
    server.fail("sendMessage", DROP)
    async with running(server.credentials(ANN)):
        server.say(PERSON, "one")
        server.say(PERSON, "two")
        await until(lambda: "re: two" in server.texts(ANN))
    assert server.texts(ANN) == ["re: one", "re: two"]
    assert "no answer from Telegram" in caplog.text


async def test_a_reply_that_never_left_is_tried_again(server, closed_port, monkeypatch):
    class Account:
        id, channel = "default", "telegram"
        settings = TelegramChannel.settings.model_validate(server.credentials(ANN))

    link = TelegramChannel().transport(Account())
    working, link._client._base_url = link._client._base_url, f"{closed_port}/bot"

    def pauses():
        yield 0
        link._client._base_url = working
        yield 0

    monkeypatch.setattr(retrying, "PAUSES", pauses())
    reply = Outgoing(Facts("telegram", "default", "-1001234567890", "501", "7001", False), "hi", (), "key")
    assert await link.send(reply) == "1"
    await link.close()
    assert server.texts(ANN) == ["hi"]


async def test_waiting_messages_are_answered_once_across_reconnects(server, until, caplog):
    server.say(PERSON, "before the start")
    async with running(server.credentials(ANN)):
        await until(lambda: server.count("getUpdates") == 2)
        server.fail("getUpdates", DROP, Refusal(409, "Conflict: terminated by other getUpdates request"))
        server.say(PERSON, "one")
        server.say(PERSON, "two")
        await until(lambda: server.count("getUpdates") >= 3)
        server.say(PERSON, "three")
        await until(lambda: len(server.texts(ANN)) == 4)
    assert server.texts(ANN) == ["re: before the start", "re: one", "re: two", "re: three"]
    assert "another program is polling" in caplog.text


async def test_update_ids_may_restart_lower_after_a_quiet_spell(server, until, monkeypatch):
    monkeypatch.setattr(transport, "_LONG_POLL_SECONDS", 0.01)
    server.say(PERSON, "one")
    async with running(server.credentials(ANN)):
        await until(lambda: server.count("getUpdates") > 2)
        server.update_ids = itertools.count(5)
        server.say(PERSON, "two")
        await until(lambda: len(server.texts(ANN)) == 2)
    assert server.texts(ANN) == ["re: one", "re: two"]


async def test_unreadable_guest_and_business_updates_are_passed_over(server, until, caplog):
    server.deliver({"text": "confidential"})
    server.say(PERSON, "guest", kind="guest_message", guest_query_id="q")
    server.say(PERSON, "shop", kind="business_message", business_connection_id="shop")
    server.say(PERSON, "plain")
    async with running(server.credentials(ANN)):
        await until(lambda: server.texts(ANN))
    assert server.texts(ANN) == ["re: plain"]
    assert "skipped update" in caplog.text and "confidential" not in caplog.text


async def test_a_webhook_stops_the_account_and_is_left_in_place(server):
    server.fail("getUpdates", Refusal(409, "Conflict: can't use getUpdates method while webhook is active"))
    async with running(server.credentials(ANN)) as supervisor:
        await supervisor.wait()
        [health] = supervisor.health()
    assert health.state is AccountState.FAILED and "has a webhook" in health.problem
    assert not server.count("deleteWebhook")


async def test_no_log_holds_the_token_even_at_debug(server, until, caplog):
    caplog.set_level(logging.DEBUG)
    server.fail("sendMessage", Refusal(400, "Bad Request: upgraded", migrate_to_chat_id=-1005))
    async with running(server.credentials(ANN)):
        server.say(PERSON, "one")
        await until(lambda: "list its new id, -1005" in caplog.text)
    assert "/bot7001:***/getMe" in caplog.text and "secret-of" not in caplog.text


async def test_a_proxy_carries_every_request(server, closed_port, until):
    async with running({"botToken": token(ANN), "apiRoot": closed_port, "proxy": server.url}):
        server.say(PERSON, "one")
        assert await until(lambda: server.texts(ANN)) == ["re: one"]


async def test_a_mention_of_the_sender_is_a_reply_by_username(server, until):
    keys = {**server.credentials(ANN), "allowBots": True}
    async with running(keys, lambda facts: Reply("done", (facts.sender, "-1009"))):
        asked = server.say(BOB, "go")
        [answer] = await until(lambda: server.posts(ANN))
    assert (answer["text"], answer["reply_to_message"]) == ("@bob_bot done", asked)


async def test_a_topic_of_a_channels_direct_messages_is_answered_in_place(server, until):
    async with running(server.credentials(ANN)):
        server.say(PERSON, "one", direct_messages_topic={"topic_id": 77})
        await until(lambda: server.posts(ANN))
    [sent] = [parameters for _, method, parameters in server.calls if method == "sendMessage"]
    assert sent["direct_messages_topic_id"] == 77 and "message_thread_id" not in sent


WORDS = st.sampled_from(["@bob_bot", "/go@bob_bot", "/go", "😀", " ", "\n", "é", "@", "me", "/"])


@given(st.lists(WORDS).map("".join), st.sampled_from([1, 150]))
def test_text_stays_as_written_and_wakes_nobody(text, repeats):
    to = Facts("telegram", "default", "-5", "7002", "7001", True, "3")
    content = reply_content(Outgoing(to, text * repeats, ("501",), "key"), {})
    posted = message(ANN, content["text"], entities=content["entities"])
    assert posted["text"] == f"501 {text * repeats}"
    assert pinged(posted) == {501} and "reply_parameters" not in content
    assert "bot_command" not in [entity["type"] for entity in posted["entities"]]


@pytest.mark.parametrize("saved", ["{}", "{}\r\n", "\ufeff{}\n\n", "  {}\t"])
async def test_a_token_file_wins_over_the_variable(server, until, tmp_path, monkeypatch, saved):
    monkeypatch.setenv("TELEGRAM_BOT_TOKEN", token(BOB))
    (tmp_path / "token").write_text(saved.format(token(ANN)))
    async with running({"tokenFile": str(tmp_path / "token"), "apiRoot": server.url}) as supervisor:
        assert await until(lambda: supervisor.health()[0].user_id) == "7001"


async def test_the_variable_serves_the_default_account_only(server, until, monkeypatch):
    monkeypatch.setenv("TELEGRAM_BOT_TOKEN", token(BOB))
    async with running({"apiRoot": server.url, "accounts": {"other": {}}}) as supervisor:
        default, other = await until(lambda: supervisor.health()[0].user_id and supervisor.health())
    assert default.user_id == "7002" and "set botToken or tokenFile" in other.problem


@pytest.mark.parametrize(
    ("saved", "problem"),
    [(None, "No such file"), (b"TOKEN=1:secret", "nothing else"), ("1:secret".encode("utf-16"), "not UTF-8")],
)
def test_a_bad_token_file_is_explained_without_its_content(tmp_path, saved, problem):
    if saved:
        (tmp_path / "token").write_bytes(saved)
    with pytest.raises(AccountError, match=problem) as caught:
        TelegramChannel.settings.model_validate({"tokenFile": str(tmp_path / "token")}).token()
    assert "secret" not in str(caught.value)
