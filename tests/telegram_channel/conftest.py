import asyncio
import ssl

import httpx
import pytest

from tests.support.telegram_server import ANN, BOB, TelegramServer


@pytest.fixture
def server():
    with TelegramServer(ANN, BOB) as server:
        yield server


@pytest.fixture
def until():
    async def until(condition):
        async with asyncio.timeout(20):
            while not (result := condition()):
                await asyncio.sleep(0.005)
        return result

    return until


@pytest.fixture(autouse=True)
def no_certificates(monkeypatch):
    """Each httpx client would load the CA bundle, which is slow, and the stand-in speaks plain HTTP."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    monkeypatch.setattr(httpx._transports.default, "create_ssl_context", lambda **_: context)
