"""Replies, through Google's own client."""

import asyncio

import pytest

from loopfuse.sdk import SendError, retrying


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    monkeypatch.setattr(retrying, "PAUSES", (0, 0, 0))


async def test_a_reply_outlasts_failures_and_is_posted_once(google, start):
    account = await start()
    for number, faults in enumerate([(429, 429, 503), (401,), ("drop",), ("drop", "drop", "drop")]):
        google.fail("/messages", *faults)
        posted = await account.say(f"reply {number}")
        assert not google.faults["/messages"]
        assert [message["name"] for message in google.messages[number:]] == [posted]


async def test_a_key_posts_once_and_equal_text_under_another_key_posts_again(google, start):
    account = await start()
    first, retried, second = [await account.say("same", key=key) for key in ("a", "a", "b")]
    assert first == retried != second
    assert google.texts(account.app) == ["same", "same"]


async def test_a_refusal_names_the_cause_and_not_the_text(google, start):
    account = await start()
    for faults, message in (((403,), "the app is in the space"), ((429,) * 4, "HTTP 429")):
        google.fail("/messages", *faults)
        with pytest.raises(SendError, match=message) as caught:
            await account.say("confidential")
        assert "confidential" not in str(caught.value)
    assert google.messages == []


async def test_replies_sent_together_each_get_their_own_answer(google, start):
    account = await start(subscribed=False)
    ids = await asyncio.gather(*(account.say(str(number)) for number in range(40)))
    posted = {message["name"]: message["text"] for message in google.messages}
    assert [posted[name] for name in ids] == [str(number) for number in range(40)]


async def test_an_app_learns_its_id_from_its_first_post(start):
    account = await start(subscribed=False)
    assert account.user_id == "users/app"
    await account.say("hello")
    assert account.user_id == account.app.user


async def test_a_wrong_bot_user_is_reported_and_replaced(google, start, caplog):
    account = await start(botUser="users/5")
    await account.say("one")
    await account.say("two")
    await asyncio.to_thread(google.flush)
    assert account.heard[-1].sender == account.heard[-1].receiver == account.app.user
    assert f"this app posts as {account.app.user!r}" in caplog.text
