"""Config, keys and signing in."""

import json

import pytest

from loopfuse import ConfigError
from loopfuse.core.config import Config
from loopfuse.sdk import AccountError, RetryError
from loopfuse.sdk.discovery import installed
from tests.support.googlechat_server import PUSHER

KEY = {"client_email": "a@b", "private_key": "hush-hush", "token_uri": "http://127.0.0.1/token"}
USUAL = {"serviceAccount": KEY, "audienceType": "project-number", "audience": 123456789012}
BY_URL = {"audienceType": "app-url", "audience": "https://bots.example.org/chat"}


def accounts(environ=None, **changes):
    block = {key: value for key, value in (USUAL | changes).items() if value is not None}
    config = Config.from_mapping({"channels": {"googlechat": block}}, installed.shape, environ or {})
    return {account.id: account for account in config.accounts()}


def settings(environ=None, **changes):
    return accounts(environ, **changes)["default"].settings()


def test_a_key_is_an_object_a_string_a_reference_or_a_variable():
    text = json.dumps(KEY)
    for found in (
        settings(),
        settings(serviceAccount=f"\ufeff{text}\r\n"),
        settings({"KEY": text}, serviceAccount=None, serviceAccountRef={"source": "env", "id": "KEY"}),
        settings({"GOOGLE_CHAT_SERVICE_ACCOUNT": text}, serviceAccount=None),
    ):
        assert json.loads(found.service_account.get_secret_value()) == KEY
        assert "hush" not in repr(found)


def test_variables_serve_only_the_default_account():
    found = accounts({"GOOGLE_CHAT_SERVICE_ACCOUNT_FILE": "k.json"}, serviceAccount=None, accounts={"b": {}})
    assert found["default"].settings().service_account_file == "k.json"
    with pytest.raises(ConfigError, match="set serviceAccountFile or serviceAccount"):
        found["b"].settings()


def test_values_as_people_type_them():
    assert (settings().audience, settings().path) == ("123456789012", "/googlechat")
    assert [settings(botUser=user).bot_user for user in (7, " users/7", "users/app")] == [
        "users/7",
        "users/7",
        None,
    ]
    assert settings(webhookUrl="https://bots.example.org/chat").path == "/chat"


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"audience": None}, "no event can be verified"),
        ({"audience": None, "audienceType": None}, "no event can be verified"),
        ({"audience": "my-project"}, "the project's number"),
        ({"audienceType": "app-url"}, "the https URL"),
        ({"appPrincipal": "42"}, "add-ons"),
        ({"pushServiceAccount": PUSHER, "botUser": "users/7"}, "set pushAudience"),
        ({"pushServiceAccount": PUSHER, **BY_URL}, "set botUser"),
        ({"pushServiceAccount": PUSHER, "botUser": "users/app", **BY_URL}, "set botUser"),
        ({"botUser": "Helper"}, "user id"),
        ({"serviceAccount": "~/key.json"}, "use serviceAccountFile"),
        ({"serviceAccount": json.dumps(KEY)[:-1]}, "is not JSON"),
        ({"serviceAccount": {"web": {"client_secret": "hush-hush"}}}, "has no client_email"),
        ({"serviceAccountFile": "key.json"}, "keep one"),
        ({"certificatesUrl": "http://example.org"}, "https"),
        ({"webhookPath": "https://bots.example.org/chat"}, "only the path"),
    ],
)
def test_a_mistake_is_named_and_the_key_is_not(changes, message):
    with pytest.raises(ConfigError, match=message) as caught:
        settings(**changes)
    assert "hush" not in str(caught.value)


async def test_a_key_file_saved_by_windows_signs_in(google, start, tmp_path):
    file = tmp_path / "key.json"
    file.write_text(json.dumps(google.app("ann").key(), indent=2), encoding="utf-16", newline="\r\n")
    account = await start(serviceAccount=None, serviceAccountFile=str(file))
    assert await account.say("hello") == google.messages[0]["name"]


@pytest.mark.parametrize(
    ("written", "message"),
    [(None, "cannot be read"), ("hush", "is not JSON"), (" " * 70_000, "is over 64 kB"), (KEY, "is damaged")],
    ids=["missing", "text", "huge", "damaged"],
)
async def test_a_bad_key_file_stops_the_account(google, start, tmp_path, written, message):
    file = tmp_path / "key.json"
    if written is KEY:
        written = json.dumps(KEY | {"token_uri": f"{google.url}/token"})
    if written:
        file.write_text(written)
    with pytest.raises(AccountError, match=message) as caught:
        await start(serviceAccount=None, serviceAccountFile=str(file))
    assert "hush" not in str(caught.value)


async def test_a_failing_token_service_is_not_blamed_on_the_key(google, start):
    google.fail("/token", 502)
    with pytest.raises(RetryError, match="token service"):
        await start()


async def test_a_space_listed_by_its_title_is_reported(start, caplog):
    await start(named_rooms=["Ops"])
    assert "the group 'Ops' matches nothing" in caplog.text
