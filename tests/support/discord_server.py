"""A loopback stand-in for Discord's REST API and gateway, and builders of its payloads."""

import asyncio
import itertools
import json
import re
import time
from collections import deque
from dataclasses import dataclass, field
from datetime import UTC, datetime

import discord
import yarl
from aiohttp import web

GUILD, ROOM, OTHER_ROOM, DIRECT = (str(700_000_000_000_000_000 + n) for n in range(4))
_MESSAGE_CONTENT_INTENT = 1 << 15
_serials = itertools.count()


def snowflake(at=None):
    moment = datetime.fromtimestamp(time.time() if at is None else at, UTC)
    return str(discord.utils.time_snowflake(moment) + next(_serials) % 2**22)


def user(name, *, bot=False):
    flag = {"bot": True} if bot else {}  # people have no such key
    return {"id": snowflake(), "username": name, "discriminator": "0", "avatar": None, **flag}


PERSON, ANN, BOB = user("pat"), user("ann", bot=True), user("bob", bot=True)


def mention(someone):
    return f"<@{someone['id']}>"


def token_of(bot):
    return f"secret.of.{bot['username']}"


def role_of(bot):
    """The id of the role that Discord makes for a bot."""
    return str(int(bot["id"]) + 1_000_000)


def message(author, content, *, room=ROOM, guild=GUILD, at=None, **fields):
    """A MESSAGE_CREATE. With `guild=None` it is a direct message."""
    member = {} if "webhook_id" in fields else {"member": {"roles": [], "joined_at": None, "flags": 0}}
    return {
        "id": snowflake(at),
        "channel_id": room,
        "type": 0,
        "content": content,
        "author": author,
        "mentions": [],
        "mention_roles": [],
        "embeds": [],
        "attachments": [],
        "edited_timestamp": None,
        **({"guild_id": guild, **member} if guild else {}),
        **fields,
    }


def edited(original, content, **fields):
    return {**original, "content": content, "edited_timestamp": datetime.now(UTC).isoformat(), **fields}


def channel(channel_id, name, kind=0):
    return {"id": channel_id, "type": kind, "name": name, "position": 0, "bitrate": 0, "user_limit": 0}


def thread(thread_id, room=ROOM):
    metadata = {"archived": False, "auto_archive_duration": 60, "archive_timestamp": "2026-01-01T00:00:00Z"}
    return {
        "id": thread_id,
        "guild_id": GUILD,
        "parent_id": room,
        "owner_id": PERSON["id"],
        "name": "a thread",
        "type": 11,
        "message_count": 0,
        "member_count": 1,
        "thread_metadata": metadata,
    }


def guild(guild_id=GUILD, name="The Workshop", channels=None):
    """A GUILD_CREATE."""
    return {
        "id": guild_id,
        "name": name,
        "unavailable": False,
        "channels": channels or [channel(ROOM, "general"), channel(OTHER_ROOM, "ops")],
        "roles": [{"id": role_of(b), "name": b["username"], "tags": {"bot_id": b["id"]}} for b in (ANN, BOB)],
    }


def redirect(url, assign=setattr):
    """Point discord.py at a stand-in, for the whole process."""
    assign(discord.http.Route, "BASE", f"{url}/api/v10")
    assign(discord.gateway.DiscordWebSocket, "DEFAULT_GATEWAY", yarl.URL(url).with_scheme("ws") / "gateway")


async def until(condition, seconds=20):
    """Return the first true result of `condition()`."""
    async with asyncio.timeout(seconds):
        while not (result := condition()):
            await asyncio.sleep(0.005)
    return result


def _json(body, status=200, **headers):
    # discord.py takes the body for text if the type has a charset, as aiohttp's json_response gives it.
    headers["Content-Type"] = "application/json"
    return web.Response(body=json.dumps(body).encode(), status=status, headers=headers)


def refusal(status, code=0):
    return _json({"code": code, "message": "refused"}, status)


def rate_limit(seconds):
    return _json({"retry_after": seconds}, 429, Via="1.1 google")


@dataclass
class _Session:
    socket: web.WebSocketResponse | None
    frames: list = field(default_factory=list)  # kept, to replay on a resume

    async def send(self, event, data):
        self.frames.append(frame := {"op": 0, "t": event, "s": len(self.frames) + 1, "d": data})
        if self.socket is not None and not self.socket.closed:
            await self.socket.send_json(frame)


class DiscordServer:
    """Use it with `async with`. Every connected bot hears every message, its own too."""

    def __init__(self):
        self.clock = time.time  # read once for each message
        self.guilds = [guild()]
        self.threads = {}
        self.posts = []  # what bots posted through the API
        self.attempts = 0  # to post
        self.refusals = deque()  # answers to the next attempts
        self.answers_to_lose = 0  # the next posts are made, and their connections cut
        self.grants_message_content = True
        self.gateway_is_up = True
        self.door = asyncio.Lock()  # while it is held, new connections wait
        self.sessions = {}
        self._by_nonce = {}

    async def __aenter__(self):
        app = web.Application(middlewares=[self._authorise])
        app.router.add_get("/gateway", self._gateway)
        app.router.add_get("/api/v10/users/@me", self._me)
        app.router.add_get("/api/v10/oauth2/applications/@me", self._application)
        app.router.add_get("/api/v10/channels/{id}", self._channel)
        app.router.add_post("/api/v10/channels/{id}/messages", self._post)
        self._runner = web.AppRunner(app, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        return self

    async def __aexit__(self, *exception):
        await self._runner.cleanup()

    async def push(self, event, data):
        for session in list(self.sessions.values()):
            await session.send(event, data)
        return data

    async def say(self, author, text, *pinged, **fields):
        content = " ".join([*map(mention, pinged), text])
        fields = {"mentions": list(pinged), **fields}
        return await self.push("MESSAGE_CREATE", message(author, content, at=self.clock(), **fields))

    async def open_thread(self, room=ROOM, *, announced=True):
        thread_id = snowflake()
        self.threads[thread_id] = thread(thread_id, room)
        if announced:
            await self.push("THREAD_CREATE", self.threads[thread_id])
        return thread_id

    async def ask_to_reconnect(self):
        """Whatever is pushed next reaches a client only when it resumes."""
        for session in self.sessions.values():
            socket, session.socket = session.socket, None
            await socket.send_json({"op": 7, "d": None})

    async def end_sessions(self):
        """Clients must identify again."""
        sessions, self.sessions = self.sessions, {}
        for session in sessions.values():
            await session.socket.send_json({"op": 9, "d": False})

    def texts(self, bot):
        """What `bot` posted, without its leading mention."""
        own = (post["content"] for post in self.posts if post["author"] is bot)
        return [re.sub(r"^<@\d+> ", "", content) for content in own]

    @web.middleware
    async def _authorise(self, request, handler):
        bot = _bot_with(request.headers.get("Authorization", "").removeprefix("Bot "))
        if request.path == "/gateway":
            return await handler(request)
        return await handler(request, bot) if bot else refusal(401)

    async def _me(self, request, bot):
        return _json(bot)

    async def _application(self, request, bot):
        flags = {"bot_public": False, "bot_require_code_grant": False}
        about = {"name": bot["username"], "description": "", "icon": None, "verify_key": ""}
        return _json({"id": bot["id"], "owner": PERSON, **about, **flags})

    async def _channel(self, request, bot):
        found = self.threads.get(request.match_info["id"])
        return _json(found) if found else refusal(403, 50001)

    async def _post(self, request, bot):
        self.attempts += 1
        body, room = await request.json(), request.match_info["id"]
        content, nonce = body.get("content") or "", body.get("nonce", "")
        if self.refusals:
            return self.refusals.popleft()
        if len(content) > 2000 or len(nonce) > 25:
            return refusal(400, 50035)
        if body.get("enforce_nonce") and (bot["id"], nonce) in self._by_nonce:
            return _json(self._by_nonce[bot["id"], nonce])
        place = {"room": room, "guild": None if room == DIRECT else GUILD}
        post = message(
            bot, content, at=self.clock(), **place, **_pings(content, body.get("allowed_mentions"))
        )
        self._by_nonce[bot["id"], nonce] = post
        self.posts.append(post)
        await self.push("MESSAGE_CREATE", post)
        if self.answers_to_lose:
            self.answers_to_lose -= 1
            request.transport.abort()
        return _json(post)

    async def _gateway(self, request):
        if not self.gateway_is_up:
            return web.Response(status=503)
        socket = web.WebSocketResponse()
        async with self.door:
            await socket.prepare(request)
        await socket.send_json({"op": 10, "d": {"heartbeat_interval": 45_000}})
        async for frame in socket:
            op, data = (frame.json()[key] for key in ("op", "d"))
            if op == 1:
                await socket.send_json({"op": 11})
            elif op == 2:
                await self._identify(socket, data)
            elif op == 6:
                session = self.sessions[data["session_id"]]
                for missed in session.frames[data["seq"] :]:
                    await socket.send_json(missed)
                session.socket = socket
                await session.send("RESUMED", {})
        return socket

    async def _identify(self, socket, data):
        if data["intents"] & _MESSAGE_CONTENT_INTENT and not self.grants_message_content:
            await socket.close(code=4014)
            return
        session, session_id = _Session(socket), snowflake()
        ready = {
            "user": _bot_with(data["token"]),
            "guilds": [{"id": each["id"], "unavailable": True} for each in self.guilds],
            "session_id": session_id,
            "resume_gateway_url": f"{self.url.replace('http', 'ws')}/gateway",
            "shard": data.get("shard"),
        }
        await session.send("READY", ready)
        for each in self.guilds:
            await session.send("GUILD_CREATE", each)
        self.sessions[session_id] = session


def _bot_with(token):
    return next((bot for bot in (ANN, BOB) if token_of(bot) == token), None)


def _pings(content, allowed):
    """Whom Discord notifies. Without `allowed_mentions`, that is everybody whom the text names."""
    allowed = allowed or {"parse": ["users", "roles", "everyone"]}
    kinds, listed = allowed.get("parse", ()), set(map(str, allowed.get("users", ())))
    named = (someone for someone in (PERSON, ANN, BOB) if mention(someone) in content)
    return {
        "mentions": [someone for someone in named if "users" in kinds or someone["id"] in listed],
        "mention_roles": re.findall(r"<@&(\d+)>", content) if "roles" in kinds else [],
        "mention_everyone": "everyone" in kinds and bool(re.search("@everyone|@here", content)),
    }
