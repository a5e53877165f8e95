import json

from tests.service.support import REDACTED, TOKEN

RESPONDER = {"url": "https://example.org/SECRET", "headers": {"X-Who": "SECRET"}, "timeoutSeconds": 5}
CONFIG = {
    "env": {"SECRET_NAME": "SECRET", "PIN": 86420},
    "models": {"providers": {"one": {"apiKey": "SECRET", "extra": ["SECRET"]}}},
    "store": {"url": "redis://:SECRET@127.0.0.1:1"},
    "hooks": {"enabled": True, "token": "SECRET1", "mappings": [{"to": "SECRET"}]},
    "gateway": {
        "remote": {"url": "SECRET"},
        "trustedProxies": ["10.0.0.0/8"],
        "auth": {"devices": {"viewer": {"token": "SECRET2", "scopes": ["operator.read"]}}},
    },
    "channels": {
        "defaults": {"responder": RESPONDER, "allowBots": "mentions"},
        "modelByChannel": {"chat": {"room": "SECRET"}},
        "signal": {"phone": "SECRET", "botLoopProtection": {"windowSeconds": 9}},
        "chat": {
            "cookie": "SECRET",
            "server": "${PIN}",
            "accounts": {
                "ada": {
                    "cookie": "${SECRET_NAME}",
                    "server": "https://me:SECRET@example.org",
                    "login": {"user": "ada", "pin": "SECRET", "other": "SECRET"},
                    "groups": {"room": {"responder": RESPONDER, "systemPrompt": "SECRET", "users": ["maya"]}},
                }
            },
        },
        "discord": {
            "enabled": False,
            "token": "SECRET",
            "guilds": {"1": {"channels": {"2": {"allow": True}}}},
        },
        "googlechat": {
            "enabled": False,
            "serviceAccount": {"private_key": "SECRET"},
            "serviceAccountFile": "SECRET",
            "webhookUrl": "https://example.org/chat?key=SECRET",
            "accounts": {"app": {"serviceAccountRef": "SECRET"}},
        },
        "matrix": {"enabled": False, "accessToken": "SECRET", "password": "SECRET"},
        "slack": {"enabled": False, "botToken": "SECRET", "signingSecret": "SECRET", "userToken": "SECRET"},
        "telegram": {"enabled": False, "botToken": "SECRET", "proxy": "SECRET", "tokenFile": "SECRET"},
    },
}


async def test_no_answer_holds_a_secret_and_the_rest_is_readable(rig):
    async with rig.running(CONFIG) as client:
        read = await client.call("config.get")
        assert (await client.write("config.apply", read["config"]))["noop"]
        patched = await client.patch({"channels": {"chat": {"allowBots": True}}})
    everything = json.dumps([read | {"hash": ""}, patched | {"hash": ""}]) + rig.overlay.read_text()
    assert not [secret for secret in ("SECRET", "86420", TOKEN) if secret in everything]

    shown = read["config"]
    assert json.loads(read["raw"]) == shown
    assert shown["gateway"]["auth"]["devices"] == {"viewer": {"token": REDACTED, "scopes": ["operator.read"]}}
    assert shown["channels"]["chat"]["server"] == "${PIN}"
    assert shown["channels"]["signal"]["botLoopProtection"] == {"windowSeconds": 9}
    assert shown["channels"]["discord"]["guilds"] == CONFIG["channels"]["discord"]["guilds"]
    ada = shown["channels"]["chat"]["accounts"]["ada"]
    assert ada["login"] == {"user": "ada", "pin": REDACTED, "other": REDACTED}
    assert ada["groups"]["room"] == {
        "responder": {"url": REDACTED, "headers": {"X-Who": REDACTED}, "timeoutSeconds": 5},
        "systemPrompt": REDACTED,
        "users": ["maya"],
    }


def test_the_hash_cannot_be_worked_out_from_a_guess_at_the_config(rig):
    assert rig.build({}).live.hash != rig.build({}).live.hash
