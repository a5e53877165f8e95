"""Credentials, origins and the failed-auth limiter, from outside."""

import asyncio
import hmac
import logging
import stat
from collections import Counter

import aiohttp
import pytest
from aiohttp import web

from loopfuse import ConfigError, Guard
from loopfuse.gateway import access, bounds
from loopfuse.gateway.credentials import check_credentials, find_secret, secret_file
from tests.service.support import until
from tests.support.gateway import DEVICES, HOOK_TOKEN, TOKEN, gateway_config, running_gateway

REMOTE, OTHER = "203.0.113.7", "203.0.113.8"
RIGHT, WRONG = {"token": TOKEN}, {"token": "a-wrong-guess"}
VIEWER = {"deviceToken": DEVICES["viewer"]["token"]}
LOCKED = {
    "code": "INVALID_REQUEST",
    "message": "unauthorized: too many failed authentication attempts (retry later)",
    "retryable": True,
    "retryAfterMs": 300_000,
    "details": {
        "code": "AUTH_RATE_LIMITED",
        "authReason": "rate_limited",
        "recommendedNextStep": "wait_then_retry",
    },
}
MISMATCH, LIMITED = "AUTH_TOKEN_MISMATCH", "AUTH_RATE_LIMITED"


@pytest.fixture
async def gateway(tmp_path):
    origins = {"controlUi": {"allowedOrigins": ["https://ops.example"]}}
    async with running_gateway(
        tmp_path, gateway_config(auth={"devices": DEVICES}, gateway=origins)
    ) as gateway:

        async def whoami(request, caller):
            return web.json_response({"device": caller.device_id, "address": caller.address})

        gateway.server.add_route("/whoami", whoami)
        gateway.server.add_route("/whoami", whoami, method="POST", scope="operator.admin")
        yield gateway


@pytest.fixture
def comparisons(monkeypatch):
    """The lengths of whatever is compared in constant time."""
    seen, compare = [], hmac.compare_digest
    monkeypatch.setattr(hmac, "compare_digest", lambda a, b: seen.append((len(a), len(b))) or compare(a, b))
    return seen


async def codes(gateway, times, auth, address=None, **headers):
    errors = [await gateway.attempt(auth, address, **headers) for _ in range(times)]
    return [error and error["details"]["code"] for error in errors]


async def test_ten_wrong_secrets_lock_an_address_for_300_seconds(gateway, caplog):
    caplog.set_level(logging.INFO)
    assert await gateway.attempt(WRONG, REMOTE) == {
        "code": "INVALID_REQUEST",
        "message": "unauthorized: gateway token mismatch (provide gateway auth token)",
        "details": {
            "code": MISMATCH,
            "authReason": "token_mismatch",
            "canRetryWithDeviceToken": False,
            "recommendedNextStep": "update_auth_credentials",
        },
    }
    assert await codes(gateway, 9, WRONG, REMOTE) == [MISMATCH] * 9
    client = await gateway.open(REMOTE)
    assert (await client.connect(RIGHT))["error"] == LOCKED
    assert await client.closing() == (1008, LOCKED["message"])
    assert await gateway.attempt(RIGHT, OTHER) is None

    gateway.clock.advance(299)
    assert await gateway.attempt(WRONG, REMOTE) == {**LOCKED, "retryAfterMs": 1000}
    gateway.clock.advance(1)
    assert await gateway.attempt(RIGHT, REMOTE) is None
    assert caplog.text.count(f"scope=shared-secret key={REMOTE}") == 10
    assert f"AUTH_RATE_LIMITED scope=shared-secret key={REMOTE}" in caplog.text
    assert TOKEN not in caplog.text and WRONG["token"] not in caplog.text


async def test_a_success_clears_the_count_and_a_missing_secret_costs_nothing(gateway):
    await codes(gateway, 9, WRONG, REMOTE)
    for nothing in (None, {}, {"token": ""}, {"token": "  ", "deviceToken": ""}):
        assert await codes(gateway, 3, nothing, REMOTE) == ["AUTH_TOKEN_MISSING"] * 3
    assert await gateway.attempt(RIGHT, REMOTE) is None
    assert await codes(gateway, 11, WRONG, REMOTE) == [MISMATCH] * 10 + [LIMITED]


@pytest.mark.parametrize(("exempt", "last"), [(True, MISMATCH), (False, LIMITED)])
async def test_loopback_is_exempt_unless_the_config_says_otherwise(tmp_path, exempt, last):
    limit = {"rateLimit": {"maxAttempts": 2, "exemptLoopback": exempt}}
    async with running_gateway(tmp_path, gateway_config(auth=limit)) as gateway:
        assert await codes(gateway, 3, WRONG) == [MISMATCH, MISMATCH, last]


async def test_of_200_parallel_guesses_exactly_10_are_compared(gateway, comparisons, monkeypatch):
    # Otherwise the cap on sockets would turn most of them away before the limiter is tried.
    monkeypatch.setattr(bounds, "MAX_HANDSHAKES_PER_CLIENT", 200)
    clients = await asyncio.gather(*(gateway.open(REMOTE) for _ in range(200)))
    answers = await asyncio.gather(*(client.connect({"token": f"g{n}"}) for n, client in enumerate(clients)))
    assert Counter(answer["error"]["details"]["code"] for answer in answers) == {MISMATCH: 10, LIMITED: 190}
    assert len(comparisons) == 10


async def test_of_200_parallel_guesses_over_http_exactly_10_are_compared(tmp_path, comparisons):
    async with running_gateway(tmp_path) as gateway:
        gateway.server.add_route("/private", None)
        answers = await asyncio.gather(
            *(gateway.request("GET", "/private", f"g{n}", REMOTE) for n in range(200))
        )
    assert Counter(answer.status for answer in answers) == {401: 10, 429: 190}
    assert len(comparisons) == 10


async def test_every_guess_takes_the_same_constant_time_comparisons(gateway, comparisons):
    for guess in ("t", TOKEN[:-1], TOKEN, TOKEN * 500, "пароль\ud800"):
        await gateway.attempt({"token": guess, "password": TOKEN})
        assert comparisons == [(32, 32)]
        comparisons.clear()
    for guess in ("t", *(device["token"] for device in DEVICES.values())):
        await gateway.attempt({"deviceToken": guess})
        assert comparisons == [(32, 32)] * len(DEVICES)
        comparisons.clear()
    await gateway.request("POST", "/hooks/check", "t")
    assert comparisons == [(32, 32)]


async def test_a_made_up_device_does_not_avoid_the_count(gateway):
    for n in range(10):
        client = await gateway.open(REMOTE)
        await client.connect(
            {**WRONG, "deviceToken": f"made-up-{n}"}, device={"id": str(n), "signature": "x"}
        )
    assert await gateway.attempt(RIGHT, REMOTE) == LOCKED


async def test_a_device_is_never_charged_and_passes_a_lock_without_lifting_it(gateway):
    both = {**VIEWER, "token": VIEWER["deviceToken"]}
    assert await codes(gateway, 12, both, REMOTE) == [None] * 12
    assert await codes(gateway, 11, WRONG, REMOTE) == [MISMATCH] * 10 + [LIMITED]
    assert await gateway.attempt(both, REMOTE) is None
    assert await gateway.attempt(RIGHT, REMOTE) == LOCKED


async def test_device_tokens_have_a_count_of_their_own(gateway):
    wrong = await codes(gateway, 10, {"deviceToken": "guess"}, REMOTE)
    assert wrong == ["AUTH_DEVICE_TOKEN_MISMATCH"] * 10
    assert await gateway.attempt(VIEWER, REMOTE) == LOCKED
    assert await gateway.attempt(RIGHT, REMOTE) is None


async def test_a_device_learns_nothing_by_guessing_the_shared_secret_beside_its_token(gateway):
    for guess in (RIGHT, WRONG):
        client = await gateway.login({**VIEWER, **guess}, REMOTE, scopes=["operator.admin"])
        assert client.hello["auth"]["scopes"] == ["operator.read"]


@pytest.mark.parametrize(
    "spellings",
    [
        (REMOTE, f"::ffff:{REMOTE}"),
        ("2001:db8:1:2::1", "[2001:db8:1:2:ffff::9]:443"),
        (f"198.51.100.1, {REMOTE}", f"198.51.100.2, {REMOTE}, 127.0.0.1"),
    ],
)
async def test_one_client_has_one_budget_however_it_is_spelled(gateway, spellings):
    for address in spellings:
        await codes(gateway, 5, WRONG, address)
    assert await gateway.attempt(RIGHT, spellings[0]) == LOCKED


@pytest.mark.parametrize(("trusted", "forwarded"), [([], REMOTE), (["127.0.0.1"], f"{REMOTE}, nonsense")])
async def test_a_client_that_cannot_be_attributed_is_refused(tmp_path, trusted, forwarded):
    async with running_gateway(tmp_path, gateway_config(gateway={"trustedProxies": trusted})) as gateway:
        gateway.server.add_route("/private", None)
        with pytest.raises(aiohttp.WSServerHandshakeError, match="403"):
            await gateway.open(forwarded)
        for call in (("POST", "/hooks/check", HOOK_TOKEN), ("GET", "/private", TOKEN)):
            response = await gateway.request(*call, forwarded)
            assert response.status == 403
            assert (await response.json())["error"]["type"] == "proxy_attribution_required"


async def test_a_page_on_loopback_is_locked_by_its_origin(gateway, caplog):
    await codes(gateway, 5, WRONG, Origin="https://ops.example")
    assert await codes(gateway, 5, WRONG, Origin="HTTPS://Ops.Example:443") == [MISMATCH] * 5
    assert await gateway.attempt(RIGHT, Origin="https://ops.example") == LOCKED
    assert await gateway.attempt(RIGHT, Origin="http://localhost:3000") is None
    assert await gateway.attempt(RIGHT) is None
    assert "AUTH_RATE_LIMITED scope=shared-secret key=browser-origin:https://ops.example" in caplog.text


async def test_an_origin_gives_a_remote_address_no_second_budget(gateway):
    await codes(gateway, 5, WRONG, REMOTE)
    await codes(gateway, 5, WRONG, REMOTE, Origin="https://ops.example")
    assert await gateway.attempt(RIGHT, REMOTE) == LOCKED


@pytest.mark.parametrize(
    ("origin", "host", "address", "allowed"),
    [
        ("http://127.0.0.1:3000", "127.0.0.1:18789", None, True),
        ("http://[::1]:3000", "localhost:18789", None, True),
        ("http://192.168.1.5:18789", "192.168.1.5:18789", REMOTE, True),
        ("http://192.168.1.6:18789", "192.168.1.5:18789", REMOTE, False),
        ("http://localhost:3000", "192.168.1.5:18789", REMOTE, False),
        ("http://rebound.example:18789", "rebound.example:18789", None, False),
        ("https://ops.example.evil.example", "localhost", None, False),
        ("null", "localhost", None, False),
        ("http://[", "[", None, False),
    ],
)
async def test_the_origin_is_checked_before_any_secret(gateway, comparisons, origin, host, address, allowed):
    expected = None if allowed else "CONTROL_UI_ORIGIN_NOT_ALLOWED"
    assert await codes(gateway, 1, RIGHT, address, Origin=origin, Host=host) == [expected]
    assert len(comparisons) == allowed


async def test_an_added_route_shares_the_secrets_scopes_and_lockout(gateway):
    viewer = VIEWER["deviceToken"]
    response = await gateway.request("GET", "/whoami", viewer, REMOTE)
    assert await response.json() == {"device": "viewer", "address": REMOTE}
    calls = [("GET", None), ("GET", HOOK_TOKEN), ("POST", viewer), ("POST", TOKEN), ("PUT", TOKEN)]
    statuses = [(await gateway.request(method, "/whoami", token)).status for method, token in calls]
    assert statuses == [401, 401, 403, 200, 405]
    assert (
        await gateway.request("GET", "/whoami", TOKEN, headers={"Origin": "https://a.example"})
    ).status == 403

    await codes(gateway, 9, WRONG, REMOTE)
    assert (await gateway.request("GET", "/whoami", "guess", REMOTE)).status == 401
    response = await gateway.request("GET", "/whoami", TOKEN, REMOTE)
    assert (response.status, response.headers["Retry-After"]) == (429, "300")
    assert await response.json() == {"ok": False, "error": LOCKED}


async def test_a_page_that_points_its_domain_at_loopback_is_not_exempt(gateway):
    hosts = [{"Host": f"{n}.rebound.example"} for n in range(11)]
    statuses = [(await gateway.request("GET", "/whoami", "guess", headers=host)).status for host in hosts]
    assert statuses == [401] * 10 + [429]
    assert (await gateway.request("GET", "/whoami", TOKEN)).status == 200


async def test_a_password_works_in_either_field_and_the_unused_token_in_none(tmp_path):
    auth = {"mode": "password", "password": "pass wörd"}
    async with running_gateway(tmp_path, gateway_config(auth=auth)) as gateway:
        assert await gateway.attempt({"password": "pass wörd"}) is None
        assert await gateway.attempt({"token": "pass wörd"}) is None
        error = await gateway.attempt(RIGHT)
    assert error["message"] == "unauthorized: gateway password mismatch (provide gateway auth password)"
    assert error["details"]["code"] == "AUTH_PASSWORD_MISMATCH"


@pytest.mark.parametrize("mode", [None, "token", "none", "trusted-proxy"])
async def test_without_a_secret_one_is_made_and_kept(tmp_path, caplog, mode):
    caplog.set_level(logging.INFO)
    config = {"gateway": {"auth": {"mode": mode} if mode else {}}}
    async with running_gateway(tmp_path, config) as gateway:
        secret = find_secret(gateway.service.config)
        assert (await gateway.attempt({}, **{"X-Remote-User": "ann"}))["details"][
            "code"
        ] == "AUTH_TOKEN_MISSING"
    async with running_gateway(tmp_path, config) as gateway:
        assert await gateway.attempt({"token": secret}) is None
    assert len(secret) == 64 and secret_file().read_text() == secret + "\n"
    assert stat.S_IMODE(secret_file().stat().st_mode) == 0o600
    assert str(secret_file()) in caplog.text and secret not in caplog.text
    assert ("is not supported" in caplog.text) == (mode in ("none", "trusted-proxy"))


def test_a_client_finds_the_secret_where_the_gateway_does(monkeypatch):
    nothing = Guard({}).config
    with pytest.raises(ConfigError, match="start the gateway"):
        find_secret(nothing)
    secret_file().write_text("\r\n")
    with pytest.raises(ConfigError, match="is empty; delete it"):
        find_secret(nothing)
    secret_file().write_bytes("\ufefffrom-the-file\r\n".encode())
    assert find_secret(nothing) == "from-the-file"
    monkeypatch.setenv("OPENCLAW_GATEWAY_TOKEN", "from-the-environment")
    assert find_secret(nothing) == "from-the-environment"
    assert find_secret(Guard({"gateway": {"auth": {"password": "written"}}}).config) == "written"


@pytest.mark.parametrize(
    ("auth", "problem"),
    [
        ({"token": HOOK_TOKEN}, "hooks.token: must differ from the gateway's secret"),
        ({"mode": "password", "password": HOOK_TOKEN}, "hooks.token: must differ from the gateway's secret"),
        ({"devices": {"a": {"token": TOKEN}}}, "devices.a.token: must differ from the gateway's secret"),
        ({"devices": {"a": {"token": HOOK_TOKEN}}}, "must differ from gateway.auth.devices.a.token"),
        ({"devices": {"a": {}}}, "devices.a.token: is missing"),
        ({"devices": {"a": {"token": "x", "scope": []}}}, "did you mean scopes?"),
        ({"devices": {"a": {"token": "x", "scopes": ["admin"]}}}, "must be 'operator.read'"),
        ({"password": "second"}, 'gateway.auth.mode: set it to "token" or "password"'),
        ({"token": "${NOT_SET}"}, "NOT_SET is unset or empty"),
        ({"token": ""}, "gateway.auth.token: must be a string that is not empty"),
        ({"token": " "}, "is blank or a placeholder"),
        ({"token": "__OPENCLAW_REDACTED__"}, "is blank or a placeholder"),
    ],
)
def test_unsafe_secrets_are_refused(auth, problem):
    with pytest.raises(ConfigError) as refused:
        check_credentials(Guard(gateway_config(auth=auth)).config)
    assert problem in str(refused.value)
    assert TOKEN not in str(refused.value) and HOOK_TOKEN not in str(refused.value)


@pytest.mark.parametrize("origin", ["ops.example", "https://ops.example/page", "https://*.example"])
def test_an_allowed_origin_that_could_never_match_is_refused(origin):
    with pytest.raises(ConfigError, match=r"allowedOrigins\[0\]: must be an origin"):
        Guard({"gateway": {"controlUi": {"allowedOrigins": [origin]}}})


async def test_a_shared_bearer_costs_no_device_attempt(gateway):
    for _ in range(12):
        assert (await gateway.request("GET", "/whoami", TOKEN, REMOTE)).status == 200
    assert await gateway.attempt(VIEWER, REMOTE) is None


async def test_clients_of_a_proxy_that_passes_only_host_share_one_budget(gateway):
    assert await codes(gateway, 11, WRONG, Host="gateway.example") == [MISMATCH] * 10 + [LIMITED]
    assert [lockout.key for lockout in gateway.service.limiters.lockouts()] == ["browser-origin:null"]


async def test_an_untrusted_proxy_is_logged_once_with_the_line_that_trusts_it(tmp_path, caplog):
    async with running_gateway(tmp_path, gateway_config(gateway={"trustedProxies": ["10.0.0.1"]})) as gateway:
        for client in (REMOTE, OTHER):
            assert (await gateway.request("POST", "/hooks/check", HOOK_TOKEN, client)).status == 403
        with pytest.raises(aiohttp.WSServerHandshakeError):
            await gateway.open(REMOTE)
    [warning] = caplog.messages
    assert warning.endswith('set gateway.trustedProxies: ["10.0.0.1", "127.0.0.1"]')


async def test_a_proxy_that_forwards_for_loopback_is_told_why_that_is_refused(gateway, caplog):
    response = await gateway.request("GET", "/whoami", TOKEN, "127.0.0.1")
    assert response.status == 403
    for text in ((await response.json())["error"]["message"], caplog.text):
        assert "X-Forwarded-For names only loopback and trusted proxies" in text


async def test_each_refused_origin_is_logged_once_up_to_a_bound(gateway, caplog, monkeypatch):
    monkeypatch.setattr(access, "MAX_WARNINGS", 3)
    for origin in (
        "https://A.example:443",
        "https://a.example",
        "moz-extension://b",
        "null",
        "https://c.example",
    ):
        assert await codes(gateway, 2, RIGHT, Origin=origin) == ["CONTROL_UI_ORIGIN_NOT_ALLOWED"] * 2
    page, extension, opaque, last = caplog.messages
    assert page.endswith('gateway.controlUi.allowedOrigins: ["https://ops.example", "https://a.example"]')
    assert extension.endswith('"moz-extension://b"]')
    assert "cannot be listed" in opaque
    assert "no more refused origins" in last


async def restart(gateway, secret):
    client = await gateway.login({"token": secret})
    await client.call("gateway.restart.request")
    await client.closing()
    await until(lambda: gateway.service.restarts.count)


async def test_a_deleted_secret_holds_through_a_save_and_is_replaced_by_a_restart(tmp_path, caplog):
    async with running_gateway(tmp_path, {}) as gateway:
        old = find_secret(gateway.service.config)
        secret_file().unlink()
        (tmp_path / "loopfuse.json5").write_text("{channels: {defaults: {allowBots: true}}}")
        await until(lambda: "its secret holds until a restart" in caplog.text)
        assert not secret_file().exists()
        await restart(gateway, old)
        assert await codes(gateway, 1, {"token": old}) == [MISMATCH]
        assert await gateway.attempt({"token": find_secret(gateway.service.config)}) is None
    assert "the gateway's secret has changed" in caplog.text


async def test_an_emptied_secret_file_leaves_the_old_secret_in_force_at_a_restart(tmp_path, caplog):
    async with running_gateway(tmp_path, {}) as gateway:
        secret = find_secret(gateway.service.config)
        secret_file().write_text("")
        await restart(gateway, secret)
        assert (await gateway.attempt({"token": secret}), gateway.service.is_useless) == (None, False)
    assert "is empty; delete it" in caplog.text
