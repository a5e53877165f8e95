"""Requests to the real listener."""

import time

import pytest

from loopfuse.channels.googlechat.client import GoogleError
from loopfuse.channels.googlechat.verification import Certificates
from loopfuse.sdk.testing import ManualClock
from tests.support.googlechat_server import (
    ADD_ON,
    CHAT,
    CREATED,
    DM,
    OTHER_BOT,
    PERSON,
    PROJECT,
    PUSHER,
    interaction,
    push,
    token,
)


@pytest.mark.parametrize("mode", ["project-number", "app-url", "add-on"])
async def test_only_googles_token_for_this_app_is_taken(google, start, caplog, mode):
    account = await start(mode)
    url, now = account.app.url, int(time.time())
    key, claims = {
        "project-number": ("chat", {"aud": PROJECT}),
        "app-url": ("google", {"aud": url, "email": CHAT}),
        "add-on": ("google", {"aud": url, "email": ADD_ON}),
    }[mode]
    issuer = CHAT if key == "chat" else "accounts.google.com"
    bad = {
        "none": None,
        "junk": "a.b.c",
        "JSON that is no object": "W10.W10.W10",
        "not ASCII": "é.é.é",
        "unsigned": token(key, **claims).rpartition(".")[0] + ".",
        "another key": token("stranger", kid=key, iss=issuer, **claims),
        "unknown key": token("stranger", iss=issuer, **claims),
        "the other issuer's key": token("google" if key == "chat" else "chat", iss=issuer, **claims),
        "another issuer": token(key, **claims, iss="https://example.org"),
        "expired": token(key, **claims, exp=now - 60),
        "another audience": token(key, **claims | {"aud": "999"}),
        "no audience": token(key, **claims | {"aud": None}),
        "another customer": token(aud=claims["aud"], email="someone@else.iam.gserviceaccount.com"),
        "another project's add-on": token(aud=url, email=ADD_ON.replace(PROJECT, "999")),
        "unverified address": token(aud=url, email=claims.get("email", CHAT), email_verified=False),
        "the other kind": token(aud=PROJECT, email=CHAT) if key == "chat" else token("chat", aud=url),
        "a push for another audience": token(aud=f"{url}/other", email=PUSHER),
    }
    event = interaction(google.message(PERSON, "hello"), add_on=mode == "add-on")
    assert {why: await account.status(event, bad[why]) for why in bad} == dict.fromkeys(bad, 401)
    assert account.heard == []

    # Google's clock may be a little ahead of ours.
    assert await account.status(event, token(key, **claims, iss=issuer, iat=now + 10)) == 200
    assert [facts.text for facts in account.heard] == ["hello"]
    assert len(google.calls("/certs")) == len(google.calls(CHAT)) == 1
    assert len(set(caplog.messages)) == len(caplog.messages) > 0
    assert "eyJ" not in caplog.text


async def test_an_add_on_can_be_named_by_number(google, start):
    account = await start("add-on", appPrincipal=42)
    event = interaction(google.message(PERSON, "hello"), add_on=True)
    tokens = [token(aud=account.app.url, email=ADD_ON, sub=number) for number in ("43", "42")]
    assert [await account.status(event, bearer) for bearer in tokens] == [401, 200]


async def test_pushes_are_refused_until_they_are_set_up(google, start, caplog):
    account = await start("app-url", subscribed=False)
    event = push({"message": google.message(OTHER_BOT, "hello")})
    assert await account.status(event, account.app.push_token) == 401
    assert "pushServiceAccount" in caplog.text


async def test_an_app_that_connects_through_pubsub_alone(google, start):
    account = await start(audienceType=None, audience=None)
    event = interaction(google.message(PERSON, "hello"))
    assert await account.status(event, account.app.chat_token) == 401
    assert await account.status(push(event, kind=None), account.app.push_token) == 200
    assert [facts.text for facts in account.heard] == ["hello"]


async def test_without_certificates_google_is_asked_to_try_again(google, start):
    account = await start()
    google.fail(CHAT, 500)
    assert await account.status(interaction(google.message(PERSON, "hi")), account.app.chat_token) == 503
    assert account.heard == []


async def test_certificates_follow_rotation_and_outages_without_a_fetch_per_request():
    clock, served = ManualClock(), [{"old": "A"}, {"new": "B"}, None, {}]

    async def fetch(url):
        if (keys := served.pop(0)) is None:
            raise GoogleError("down", temporary=True)
        return keys

    certificates = Certificates("url", fetch, clock)
    assert [await certificates.find(name) for name in ("old", "new", "old")] == ["A", None, "A"]
    clock.advance(10)
    assert await certificates.find("new") == "B"
    clock.advance(3600)
    for _ in range(2):
        with pytest.raises(GoogleError):
            await certificates.find("new")
    clock.advance(10)
    assert (await certificates.find("new"), served) == (None, [])


async def test_a_subscribed_dm_is_known_as_one_and_is_not_lost_to_an_outage(google, start, caplog):
    account = await start()
    event, bearer = push({"message": google.message(PERSON, "hello", DM)}), account.app.push_token
    google.fail(DM, 503)
    assert [await account.status(event, bearer) for _ in range(3)] == [503, 200, 200]
    assert [facts.is_direct for facts in account.heard] == [True, True]
    assert len(google.calls(DM)) == 2

    assert await account.status(push({"message": google.message(PERSON, "hi", "spaces/X")}), bearer) == 200
    assert len(account.heard) == 2
    assert "ignores messages in 'spaces/X'" in caplog.text


async def test_what_cannot_be_read_is_explained_and_not_pushed_again(google, start, caplog):
    account = await start()
    app, messages = account.app, [google.message(OTHER_BOT, text) for text in ("one", "two")]
    entries = [{"message": message} for message in (messages[0], {"name": messages[0]["name"]}, messages[1])]
    batch = push({"messages": entries}, CREATED.replace("created", "batchCreated"))
    assert await account.status(batch, app.push_token) == 200
    assert "includeResource" in caplog.text
    assert await account.status({"message": messages[0]}, app.push_token) == 200
    assert "payload unwrapping" in caplog.text
    for body in (b"\xff{", b"[]", b"[" * 100_000):
        assert await account.status(body, app.chat_token) == 400
        assert await account.status(body, app.push_token) == 200
    assert [facts.text for facts in account.heard] == ["one", "two"]


async def test_the_end_of_a_subscription_is_logged(start, caplog):
    account = await start()
    for kind, words in (("expirationReminder", "expires soon"), ("expired", "has expired")):
        data = {"subscription": {"name": "subscriptions/S"}}
        event = push(data, f"google.workspace.events.subscription.v1.{kind}")
        assert await account.status(event, account.app.push_token) == 200
        assert f"the subscription 'subscriptions/S' {words}" in caplog.messages[-1]
