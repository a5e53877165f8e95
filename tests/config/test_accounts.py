import json
import traceback

import pytest
from pydantic import field_validator

from loopfuse import ConfigError, Dispatcher
from loopfuse.core.config import Config, read_config
from loopfuse.core.shape import ChannelShape
from loopfuse.sdk import Settings
from tests.config.support import channel, load, shapes

SECRET = "hunter2-very-secret"


def ids(config):
    return [account.id for account in config.accounts()]


def token_of(reference, environ=None, **root):
    [account] = load(environ, channels={"discord": {"token": reference}}, **root).accounts()
    return account.settings().token.get_secret_value()


@pytest.mark.parametrize(
    ("name", "block", "expected"),
    [
        ("local", {}, ["default"]),
        ("local", {"accounts": {"a": {}}}, ["a"]),
        ("local", {"accounts": {"a": {}, "default": {}}}, ["default", "a"]),
        ("discord", {}, []),
        ("discord", {"token": ""}, []),
        ("discord", {"token": "t"}, ["default"]),
        ("discord", {"token": "t", "accounts": {"a": {"token": "u"}}}, ["default", "a"]),
        ("discord", {"accounts": {"default": {}, "a": {"token": "u"}}}, ["a"]),
        ("discord", {"accounts": {"default": {"token": "t"}}}, ["default"]),
    ],
)
def test_which_accounts_exist(name, block, expected):
    assert ids(channel(name, **block)) == expected


@pytest.mark.parametrize(
    ("token", "expected"),
    [
        ("other", ["default", "a"]),
        ("t", ["a"]),
        ("${DISCORD_BOT_TOKEN}", ["a"]),
        ({"source": "env", "id": "DISCORD_BOT_TOKEN"}, ["a"]),
    ],
)
def test_the_environment_makes_a_default_account_unless_that_would_run_one_bot_twice(token, expected):
    assert ids(channel("discord", {"DISCORD_BOT_TOKEN": "t"}, accounts={"a": {"token": token}})) == expected


def test_an_account_inherits_shared_keys_but_no_identity():
    identity = {"accessToken": "t", "userId": "@one:h", "deviceId": "ONE"}
    config = channel("matrix", homeserver="https://h", **identity, allowBots=True, accounts={"two": {}})
    default, two = config.accounts()
    assert default.configured == {"homeserver": "https://h", **identity}
    assert two.configured == {"homeserver": "https://h"}
    with pytest.raises(ConfigError, match=r"channels\.matrix\.accounts\.two: set accessToken"):
        two.settings()


def test_the_config_wins_over_the_environment_and_a_variable_is_expanded_once():
    environ = {"MATRIX_HOMESERVER": "https://env", "MATRIX_ACCESS_TOKEN": "${X}", "WHO": "@a:h"}
    [account] = channel("matrix", environ, homeserver="https://file", userId="${WHO}").accounts()
    settings = account.settings()
    assert (settings.homeserver, settings.access_token.get_secret_value()) == ("https://file", "${X}")
    assert account.configured["userId"] == settings.user_id == "@a:h"


def test_a_disabled_channel_disables_every_account():
    accounts = {"a": {"enabled": True}, "b": {"enabled": False}}
    assert [a.enabled for a in channel("local", accounts=accounts).accounts()] == [True, False]
    assert [a.enabled for a in channel("local", accounts=accounts, enabled=False).accounts()] == [
        False,
        False,
    ]


def test_only_variables_that_the_plugin_needs_must_be_set_and_only_at_start():
    [account] = channel("discord", token="${UNSET}", proxy="${ALSO_UNSET}").accounts()
    with pytest.raises(ConfigError) as caught:
        account.settings()
    [problem] = caught.value.problems
    assert problem.startswith("channels.discord.token: the environment variable UNSET")


def test_variables_and_their_escape():
    assert token_of("a-${X}-$${X}-${lower}", {"X": "1"}) == "a-1-${X}-${lower}"
    assert token_of({"source": "env", "provider": "default", "id": "X"}, {"X": "1"}) == "1"


def test_file_secrets_are_read_at_start_from_beside_the_config(tmp_path):
    providers = {
        "all": {"source": "file", "path": "secrets.json"},
        "one": {"source": "file", "path": "token", "mode": "singleValue"},
    }
    accounts = {
        "a": {"token": {"source": "file", "id": "/bots/a~1b"}},
        "b": {"token": {"source": "file", "provider": "one", "id": "value"}},
    }
    secrets = {"providers": providers, "defaults": {"file": "all"}}
    file = tmp_path / "c.json"
    file.write_text(json.dumps({"secrets": secrets, "channels": {"discord": {"accounts": accounts}}}))
    config = read_config(file, shapes, {})
    (tmp_path / "secrets.json").write_text('{"bots": {"a/b": "first"}}')
    (tmp_path / "token").write_bytes(b"\xef\xbb\xbfsecond\r\n")
    assert [a.settings().token.get_secret_value() for a in config.accounts()] == ["first", "second"]


def test_the_gateways_secrets_are_resolved_only_when_asked_for():
    config = load({"T": SECRET}, gateway={"auth": {"token": "${T}"}}, hooks={"token": "${UNSET}"})
    assert config.resolve_secret(config.gateway.auth.token, "gateway.auth.token") == SECRET
    with pytest.raises(ConfigError, match=r"hooks\.token: the environment variable UNSET"):
        config.resolve_secret(config.hooks.token, "hooks.token")


def assert_hidden(caught):
    assert SECRET not in "".join(traceback.format_exception(caught.value))
    assert caught.value.__context__ is None


@pytest.mark.parametrize(
    ("reference", "content", "expected"),
    [
        ({"source": "exec", "id": "x"}, "", 'only "env" and "file"'),
        ({"source": "env", "id": SECRET}, "", "name of an environment variable"),
        ({"source": "env", "provider": "few", "id": "X"}, "", "add X to secrets.providers.few.allowlist"),
        ({"source": "file", "provider": "absent", "id": "/a"}, "", "add secrets.providers.absent"),
        ({"source": "file", "provider": "f", "id": "/a"}, SECRET, "is not JSON"),
        ({"source": "file", "provider": "f", "id": "/a"}, f'{{"b": "{SECRET}"}}', "holds no secret"),
        ([SECRET], "", "channels.discord.token"),
    ],
)
def test_a_secret_that_cannot_be_read_gives_the_fix(tmp_path, reference, content, expected):
    (tmp_path / "s").write_text(content)
    providers = {
        "f": {"source": "file", "path": str(tmp_path / "s")},
        "few": {"source": "env", "allowlist": []},
    }
    with pytest.raises(ConfigError, match=expected) as caught:
        token_of(reference, {"X": SECRET}, secrets={"providers": providers})
    assert_hidden(caught)


@pytest.mark.parametrize(
    "text",
    [
        '{ token: "SECRET" oops }',
        "{ token: SECRET }",
        '{ token: "SECRET\xff" }',
        '{ token: "SECRET", token: "SECRET" }',
        '{ store: { url: "redis://u:SECRET@h:SECRET" } }',
        '{ gateway: { auth: { token: ["SECRET"] }, trustedProxies: ["SECRET"] } }',
        '{ channels: { local: { allowBots: "SECRET", responder: { url: "http://[SECRET]" } } } }',
    ],
)
def test_no_error_quotes_a_value(tmp_path, text):
    (tmp_path / "c").write_bytes(text.replace("SECRET", SECRET).encode("latin-1"))
    with pytest.raises(ConfigError) as caught:
        read_config(tmp_path / "c", shapes, {})
    assert_hidden(caught)


def test_a_plugin_that_quotes_a_secret_in_its_error_is_covered_for():
    class Careless(Settings):
        token: str

        @field_validator("token")
        @classmethod
        def _refuse(cls, value):
            raise ValueError(f"{value} is no token")

    config = Config.from_mapping(
        {"channels": {"x": {"token": SECRET}}}, lambda _: ChannelShape(settings=Careless)
    )
    with pytest.raises(ConfigError, match=r"\*\*\* is no token") as caught:
        config.accounts()[0].settings()
    assert_hidden(caught)


def test_nothing_printable_holds_a_secret():
    config = load(
        channels={"discord": {"token": SECRET, "responder": {"url": f"https://h/{SECRET}"}}},
        store={"url": f"redis://:{SECRET}@h"},
        gateway={"auth": {"token": SECRET}},
    )
    shown = [config, config.accounts(), config.responders(), config.store, config.gateway.model_dump()]
    assert SECRET not in repr([*shown, config.explain("discord", "default", "1")])


@pytest.mark.parametrize("env", [{"T": "file"}, {"vars": {"T": "file"}, "shellEnv": {"enabled": True}}])
@pytest.mark.parametrize("token", ["${T}", {"source": "env", "id": "T"}])
def test_the_env_block_supplies_what_the_environment_does_not(env, token):
    assert [token_of(token, real, env=env) for real in ({}, {"T": ""}, {"T": "real"})] == [
        "file",
        "file",
        "real",
    ]


def test_the_env_block_supplies_a_plugins_own_variable():
    assert token_of(None, {"REAL": "t"}, env={"DISCORD_BOT_TOKEN": "${REAL}"}) == "t"


def test_a_variable_that_only_quotes_itself_is_unset():
    with pytest.raises(ConfigError, match="variable T is unset"):
        token_of("${T}", env={"T": "${T}"})


@pytest.mark.parametrize("off", [False, "${OFF}"])
@pytest.mark.parametrize("responder", [{"callable": "no_such_module:f"}, {"url": "http://h/${UNSET}"}])
def test_a_disabled_accounts_responder_is_ignored(off, responder):
    broken, working = {"responder": responder}, {"responder": {"callable": "json:dumps"}}
    disabled = {"enabled": off, **broken, "groups": {"r": broken}}
    local = {"accounts": {"old": disabled, "new": working}, "groups": {"r": {"account": "old", **broken}}}
    config = load({"OFF": "false"}, channels={"local": local, "matrix": disabled})
    assert [spec.callable for spec in config.responders()] == ["json:dumps"]
    Dispatcher(config).load_responders()
