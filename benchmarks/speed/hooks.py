"""`/hooks/check` beside an aiohttp handler that only echoes JSON."""

import asyncio
import itertools
import json
import multiprocessing
import os
import random
import socket
import statistics
import tempfile
import time
from pathlib import Path

from aiohttp import web

from benchmarks.arena.texts import prose
from loopfuse.gateway.service import Service

TOKEN = "the-benchmarks-hook-token"
CONNECTIONS, REQUESTS, ROUNDS = 32, 8_000, 7
TEXTS = prose(random.Random(1))
NUMBERS = itertools.count()


def serve_echo(pipe):
    async def echo(request):
        return web.json_response(await request.json())

    app = web.Application()
    app.router.add_post("/hooks/check", echo)
    listening = socket.create_server(("127.0.0.1", 0))
    pipe.send(listening.getsockname()[1])
    web.run_app(app, sock=listening, access_log=None, print=None)


def serve_gateway(pipe, config):
    async def serve():
        async with Service(config, port=0) as service:
            pipe.send(service.server.port)
            await asyncio.Future()

    asyncio.run(serve())


def request(kind):
    """Ten messages to a room, so that none is suppressed and every rule runs."""
    number = next(NUMBERS)
    facts = {
        "channel": "chat",
        "account": "default",
        "conversation": f"room{number // 10}",
        "id": f"m{number}",
    }
    facts |= {"sender": "A", "receiver": "B", "sender_is_bot": kind != "a person"}
    if kind != "a bot, no text":
        facts["text"] = next(TEXTS)[:200].replace("}", ")")  # an answer is read up to its brace
    body = json.dumps(facts)
    headers = f"Host: localhost\r\nAuthorization: Bearer {TOKEN}\r\nContent-Type: application/json"
    return f"POST /hooks/check HTTP/1.1\r\n{headers}\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode()


async def per_second(port, requests):
    waiting = iter(requests)

    async def connection():
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        for data in waiting:
            writer.write(data)
            assert (await reader.readuntil(b"}")).startswith(b"HTTP/1.1 200")
        writer.close()

    began = time.perf_counter()
    await asyncio.gather(*(connection() for _ in range(CONNECTIONS)))
    return len(requests) / (time.perf_counter() - began)


def start(target, *arguments):
    ours, theirs = multiprocessing.Pipe()
    multiprocessing.Process(target=target, args=(theirs, *arguments), daemon=True).start()
    return ours.recv()


def speed():
    with tempfile.TemporaryDirectory() as folder:
        os.environ["LOOPFUSE_STATE_DIR"] = folder
        config = Path(folder, "loopfuse.json5")
        config.write_text(json.dumps({"hooks": {"enabled": True, "token": TOKEN}}))
        ports = start(serve_echo), start(serve_gateway, config)
        for kind in ("a person", "a bot, no text", "a bot, 200 characters"):
            rounds = []
            for _ in range(ROUNDS):
                requests = [request(kind) for _ in range(REQUESTS)]
                echo, check = (asyncio.run(per_second(port, requests)) for port in ports)
                rounds.append((echo, check, check / echo))
            echo, check, ratio = map(statistics.median, zip(*rounds, strict=True))
            print(f"  {kind:26} echo {echo:7,.0f}/s  check {check:7,.0f}/s  ratio {ratio:.0%}")
