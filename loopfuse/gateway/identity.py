"""Lets a client tell which gateway holds a port before it sends the secret.

A killed gateway leaves its address behind, and any program may have taken the port since. A process id
would not settle it: ids are reused, and differ between containers.
"""

from __future__ import annotations

import contextlib
import hmac
import os
import secrets
from pathlib import Path
from typing import TYPE_CHECKING

from aiohttp import web

from loopfuse.gateway.state_files import write_atomically
from loopfuse.sdk.state import state_dir

if TYPE_CHECKING:
    from loopfuse.gateway.service import Service

PATH = "/loopfuse/identity"


def serve_identity(service: Service) -> None:
    with contextlib.suppress(OSError):  # then its address cannot be recorded either, which is logged
        if not _key_file().exists():
            write_atomically(_key_file(), secrets.token_hex(32))

    async def answer(request: web.BaseRequest) -> web.Response:
        nonce = request.query.get("nonce", "")
        config, state = config_mark(nonce, service.live.files.path), state_proof(nonce, service.server.port)
        return web.json_response({"config": config, "state": state})

    service.server.add_public_route(PATH, answer)


def config_mark(nonce: str, config: Path | None) -> str:
    """Names the config file without showing its path. It rules out mistakes, and proves nothing."""
    return _sign(b"" if config is None else os.fsencode(os.path.realpath(config)), nonce)


def state_proof(nonce: str, port: int) -> str | None:
    """Only who can read the state folder can make it. With the port, a relay cannot borrow another's."""
    try:
        return _sign(_key_file().read_bytes(), f"{port} {nonce}")
    except OSError:
        return None


def _sign(key: bytes, text: str) -> str:
    return hmac.new(key, text.encode(errors="replace"), "sha256").hexdigest()


def _key_file() -> Path:
    return state_dir("gateway") / "identity"
