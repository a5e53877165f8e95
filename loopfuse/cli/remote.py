"""Finds the running gateway and its secret, and calls one method on it."""

from __future__ import annotations

import asyncio
import os
import secrets
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from pathlib import Path
from typing import Any, NoReturn

import aiohttp
from yarl import URL

from loopfuse.cli.terminal import duration
from loopfuse.core.config import Config, ConfigError
from loopfuse.core.config.document import Document, Table, absolute
from loopfuse.core.config.keys import is_url
from loopfuse.gateway import frames, identity
from loopfuse.gateway.config_files import ConfigFiles
from loopfuse.gateway.credentials import find_secret, load_credentials, secret_file
from loopfuse.gateway.state_files import find_address, reachable_host, recorded_configs

CONNECT_SECONDS = 10.0
CALL_SECONDS = 60.0  # listing a large shared store takes a while
_MAX_ANSWER_BYTES = 1 << 28
_GIVE_SECRET = "put that gateway's secret in OPENCLAW_GATEWAY_TOKEN, or name a config that holds it"

# The rest of the config may need variables that only the gateway has, or be halfway through an edit.
_NEEDED: Mapping[str, Any] = {
    "env": None,
    "secrets": None,
    "gateway": {
        **dict.fromkeys(("port", "bind", "customBindHost")),
        "auth": dict.fromkeys(("mode", "token", "password")),
    },
}


class Exit(IntEnum):
    ERROR = 1
    USAGE = 2
    NOT_RUNNING = 3
    UNAUTHORIZED = 4
    LOCKED_OUT = 5
    NOTHING_MATCHED = 6


class Failure(Exception):
    """The text is for the operator, and holds no secret."""

    def __init__(self, status: Exit, message: str, retry_after_ms: int | None = None) -> None:
        super().__init__(message)
        self.status, self.retry_after_ms = status, retry_after_ms


@dataclass(frozen=True, slots=True)
class Remote:
    url: URL
    config: Path | None
    secret: str = field(repr=False)
    checks_config: bool  # it must say that it runs on `config`
    checks_state: bool  # it must prove that it reads our state folder

    def call(self, method: str, params: Mapping[str, Any]) -> dict[str, Any]:
        """Raises `Failure`."""
        try:
            return asyncio.run(self._call(method, params))
        except aiohttp.ClientSSLError as error:
            raise Failure(Exit.ERROR, f"TLS to {self.url} failed: {error.os_error}") from None
        except aiohttp.ClientConnectorError as error:
            why = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
            raise Failure(Exit.NOT_RUNNING, f"no gateway is running at {self.url} ({why})") from None
        except TimeoutError:
            raise Failure(Exit.NOT_RUNNING, f"{self.url} gave no answer in time") from None
        except aiohttp.WSServerHandshakeError as error:
            raise Failure(
                Exit.ERROR, f"{self.url} refused the WebSocket with status {error.status}"
            ) from None
        except (aiohttp.ClientError, ValueError, TypeError, KeyError):
            raise Failure(Exit.NOT_RUNNING, f"{self.url} hung up, or is no loopfuse gateway") from None

    async def _call(self, method: str, params: Mapping[str, Any]) -> dict[str, Any]:
        # `ws_connect` has no option against redirects, and one would take the secret elsewhere.
        trace = aiohttp.TraceConfig()
        trace.on_request_redirect.append(self._refuse_redirect)
        async with (
            aiohttp.ClientSession(trace_configs=[trace]) as session,
            asyncio.timeout(CONNECT_SECONDS) as deadline,
        ):
            if self.checks_config or self.checks_state:
                await self._identify(session)
            async with session.ws_connect(self.url, max_msg_size=_MAX_ANSWER_BYTES) as socket:
                if (await socket.receive_json())["event"] != "connect.challenge":
                    raise ValueError
                # In both places, since it may be a device's token.
                auth = {"token": self.secret, "deviceToken": self.secret}
                hello = {"minProtocol": frames.PROTOCOL, "maxProtocol": frames.PROTOCOL, "auth": auth}
                await self._ask(socket, "connect", hello)
                deadline.reschedule(asyncio.get_running_loop().time() + CALL_SECONDS)
                return await self._ask(socket, method, params)

    async def _identify(self, session: aiohttp.ClientSession) -> None:
        nonce, claims = secrets.token_hex(16), {}
        async with session.get(self.url / identity.PATH.lstrip("/"), params={"nonce": nonce}) as response:
            if response.status == 200 and response.content_type == "application/json":
                claims = dict(await response.json())
        proof = identity.state_proof(nonce, self.url.port or 0)
        is_proven = not self.checks_state or (proof is not None and claims.get("state") == proof)
        if self.checks_config:
            if not is_proven or claims.get("config") != identity.config_mark(nonce, self.config):
                raise Failure(
                    Exit.NOT_RUNNING,
                    f"no gateway is running {_on(self.config)}: another program holds {self.url}, "
                    "and was sent no secret",
                )
        elif not is_proven:
            raise Failure(
                Exit.UNAUTHORIZED,
                f"{self.url} did not make the token in the state folder, so it was not sent; {_GIVE_SECRET}",
            )

    async def _ask(
        self, socket: aiohttp.ClientWebSocketResponse, method: str, params: Mapping[str, Any]
    ) -> dict[str, Any]:
        await socket.send_json({"type": "req", "id": method, "method": method, "params": params})
        while (frame := await socket.receive_json())["type"] != "res":
            pass
        if not frame["ok"]:
            raise self._refusal(dict(frame["error"]))
        return dict(frame["payload"])

    def _refusal(self, error: Mapping[str, Any]) -> Failure:
        code = str(dict(error.get("details") or {}).get("code"))
        if (wait := error.get("retryAfterMs")) is not None:
            why = "wrong secrets" if code == "AUTH_RATE_LIMITED" else "calls"
            message = f"locked out of {self.url} after too many {why}; try again in {duration(wait)}"
            return Failure(Exit.LOCKED_OUT, message, wait)
        if code.startswith("AUTH_"):
            return Failure(
                Exit.UNAUTHORIZED,
                f"{self.url} refused the secret; gateway.auth in the config, or else OPENCLAW_GATEWAY_TOKEN "
                "or OPENCLAW_GATEWAY_PASSWORD, must give the one that it runs with",
            )
        status = Exit.UNAUTHORIZED if code == "MISSING_SCOPE" else Exit.ERROR
        return Failure(status, f"{self.url} refused: {error['message']}")

    async def _refuse_redirect(self, *_: object) -> NoReturn:
        raise Failure(Exit.NOT_RUNNING, f"{self.url} redirects elsewhere, and was sent no secret")


def find_gateway(path: Path | None, url: str | None) -> Remote:
    """At `url`, or else at the recorded address, or else at a port that the config sets. Raises `Failure`."""
    try:
        if path is None and url is None:
            path = _only_recorded_config()
        file = None if path is None else absolute(Path(), path)
        config = _read_needed_keys(file)
        recorded = find_address(file) if url is None else None
        address = _parse(url) if url is not None else _url_of(recorded or _configured_address(config, path))
        secret = _find_secret(config, is_located=bool(url or recorded))
        is_generated = load_credentials(config).file is not None
    except ConfigError as error:
        raise Failure(Exit.ERROR, str(error)) from None
    except OSError as error:
        raise Failure(Exit.ERROR, f"cannot use {error.filename} ({error.strerror})") from None
    return Remote(
        address, file, secret, checks_config=url is None, checks_state=bool(recorded or is_generated)
    )


def _only_recorded_config() -> Path | None:
    configs = recorded_configs()
    if None in configs or not configs:
        return None
    if len(configs) > 1:
        raise Failure(Exit.USAGE, f"name the config that you mean: {', '.join(map(str, configs))}")
    return configs[0]


def _find_secret(config: Config, *, is_located: bool) -> str:
    try:
        return find_secret(config)
    except ConfigError as error:
        # Only the error for having no secret at all names that file.
        if secret_file().exists() or str(secret_file()) not in str(error):
            raise
        if is_located:
            raise Failure(Exit.UNAUTHORIZED, f"there is no secret to send; {_GIVE_SECRET}") from None
        raise Failure(Exit.NOT_RUNNING, str(error)) from None


def _read_needed_keys(file: Path | None) -> Config:
    document = ConfigFiles(file).read().document
    return Config(Document(_only(document.root, _NEEDED), document.files), lambda name: None, os.environ)


def _only(table: Table, keys: Mapping[str, Any]) -> Table:
    kept = Table()
    kept.files = table.files
    for key in keys.keys() & table.keys():
        kept[key] = (
            _only(table[key], keys[key]) if keys[key] and isinstance(table[key], Table) else table[key]
        )
    return kept


def _configured_address(config: Config, path: Path | None) -> tuple[str, int]:
    # Never the built-in port, which is OpenClaw's too.
    if "port" not in config.gateway.model_fields_set:
        fix = "start it with `loopfuse run`" if path else "name the config that yours runs on"
        raise Failure(
            Exit.NOT_RUNNING,
            f"no gateway is running {_on(path)}; {fix}, or pass --url if it has another machine or state folder",
        )
    host, port = config.gateway.address
    return reachable_host(host), port


def _on(config: Path | None) -> str:
    return "that was started without a config" if config is None else f"on {config}"


def _url_of(address: tuple[str, int]) -> URL:
    return URL.build(scheme="http", host=address[0], port=address[1])


def _parse(text: str) -> URL:
    # A login or a query is likely a secret, and the address is printed.
    if not is_url(text, "http", "https", "ws", "wss") or not set(text).isdisjoint("@?#"):
        raise Failure(
            Exit.USAGE, "--url must be an address such as https://HOST:PORT, with no login or query"
        )
    try:
        url = URL(text)
    except ValueError:
        raise Failure(Exit.USAGE, "--url has no valid host") from None
    return url.with_scheme(url.scheme.replace("ws", "http"))
