"""A loopback stand-in for Slack: its Web API, Socket Mode and signed HTTP events.

The builders at the top need no server. The server runs in a thread, so that sync clients can use it too.
"""

import asyncio
import hashlib
import hmac
import json
import threading
import time
import uuid
from collections import defaultdict
from dataclasses import dataclass, field

import aiohttp
from aiohttp import web

TEAM, ROOM, DIRECT, PERSON = "T0TEAM0001", "C0ROOM0001", "D0CHAT0001", "U0PERSON01"
TS = "1800000000.000100"


@dataclass(eq=False)
class SlackApp:
    """One installed app. Without `request_url` its events go over Socket Mode."""

    name: str
    events: tuple = ("message", "app_mention")
    request_url: str | None = None
    identity: dict = field(default_factory=dict)  # laid over auth.test's answer
    connections: int = 0
    socket: web.WebSocketResponse | None = None

    def __post_init__(self):
        self.user, self.bot_id, self.app_id = (f"{kind}0{self.name.upper()}00001" for kind in "UBA")
        self.bot_token, self.app_token = f"xoxb-{self.name}-hush", f"xapp-{self.name}-hush"
        self.signing_secret = f"signing-{self.name}-hush"


def person_event(text, *, user=PERSON, channel=ROOM, ts=TS, **more):
    line = {"type": "rich_text_section", "elements": [{"type": "text", "text": text}]}
    return {
        "type": "message",
        "user": user,
        "text": text,
        "blocks": [{"type": "rich_text", "block_id": "b1", "elements": [line]}],
        "channel": channel,
        "channel_type": "im" if channel.startswith("D") else "channel",
        "ts": ts,
        **more,
    }


def bot_event(app, text, **more):
    return person_event(text, **{"user": app.user, "bot_id": app.bot_id, "app_id": app.app_id, **more})


def webhook_event(bot_id, text, **more):
    """An incoming webhook's, classic app's or workflow's post, which has no user."""
    event = person_event(text, subtype="bot_message", bot_id=bot_id, **more)
    return {key: value for key, value in event.items() if key != "user"}


def mention_event(event):
    return {key: value for key, value in event.items() if key != "channel_type"} | {"type": "app_mention"}


def edit_event(event, text, *, ts=TS):
    before = {key: value for key, value in event.items() if key not in ("channel", "channel_type", "blocks")}
    return {
        "type": "message",
        "subtype": "message_changed",
        "hidden": True,
        "channel": event["channel"],
        "ts": ts,
        "message": {**before, "text": text, "edited": {"ts": ts}},
        "previous_message": before,
    }


def callback(app, event):
    """The payload that carries `event` to `app`. Its `is_bot` describes the receiver, not the sender."""
    return {
        "type": "event_callback",
        "team_id": TEAM,
        "api_app_id": app.app_id,
        "event_id": f"Ev{uuid.uuid4().hex}",
        "event": event,
        "authorizations": [{"team_id": TEAM, "user_id": app.user, "is_bot": True}],
    }


def signed_headers(secret, body, *, age=0):
    at = str(int(time.time() - age))
    digest = hmac.new(secret.encode(), b"v0:%b:%b" % (at.encode(), body), hashlib.sha256).hexdigest()
    return {
        "Content-Type": "application/json",
        "X-Slack-Request-Timestamp": at,
        "X-Slack-Signature": f"v0={digest}",
    }


class SlackServer:
    """Every app is in every room. Each message moves the time on by `step`, or else takes the real time."""

    def __init__(self):
        self.apps = []
        self.posts = []  # what apps posted: each request, with its `user` and `ts`
        self.calls = []  # the Web API methods called
        self.unacked = set()
        self.faults = defaultdict(list)  # method -> what its next calls meet: 429, "drop" or an error code
        self.rooms = []  # for conversations.list and conversations.info
        self.scopes = {"channels:read", "groups:read", "users:read"}
        self.now, self.step = time.time(), None
        self._ticking = threading.Lock()

    def __enter__(self):
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self._run(self._start())
        return self

    def __exit__(self, *_):
        self._run(self._stop())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def install(self, name, **options):
        self.apps.append(app := SlackApp(name, **options))
        return app

    def account(self, app):
        """The config keys that run `app` against this server."""
        keys = {"apiUrl": self.api_url, "botToken": app.bot_token}
        if app.request_url is None:
            return {**keys, "appToken": app.app_token}
        path = app.request_url.split("/", 3)[3]
        return {**keys, "mode": "http", "signingSecret": app.signing_secret, "webhookPath": f"/{path}"}

    def clock(self):
        return self.now

    def next_ts(self):
        with self._ticking:
            self.now = self.now + self.step if self.step else max(self.now + 1e-5, time.time())
            return f"{self.now:.6f}"

    def say(self, event):
        """Post an event to every app that is subscribed to it, and return it with its new `ts`."""
        event = {**event, "ts": self.next_ts()}
        self._loop.call_soon_threadsafe(self._publish, event)
        return event

    def deliver(self, app, event, *, retry=0):
        self._loop.call_soon_threadsafe(self._queue, app, event, retry)

    def hang_up(self, app, *, politely):
        frame = {"type": "disconnect", "reason": "refresh_requested"}
        self._run(app.socket.send_json(frame) if politely else app.socket.close())

    def is_quiet(self):
        """Whether every event so far has been delivered and acknowledged."""
        self._run(asyncio.sleep(0))  # so that what `say` has handed to the server's thread is counted
        return not self.unacked

    def posts_by(self, app):
        return [post for post in self.posts if post["user"] == app.user]

    def _run(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result(10)

    async def _start(self):
        routes = web.Application()
        routes.router.add_route("*", "/api/{method}", self._api)
        routes.router.add_get("/socket/{app}", self._socket)
        self._runner = web.AppRunner(routes, access_log=None, shutdown_timeout=0.05)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self._address = f"127.0.0.1:{self._runner.addresses[0][1]}"
        self.api_url = f"http://{self._address}/api/"
        self._session = aiohttp.ClientSession()
        self._in_order = defaultdict(asyncio.Lock)
        self._deliveries = []

    async def _stop(self):
        for delivery in self._deliveries:
            delivery.cancel()
        await self._session.close()
        await self._runner.cleanup()

    def _publish(self, event):
        for app in self.apps:
            if "message" in app.events:
                self._queue(app, event)
            is_mention = f"<@{app.user}>" in event.get("text", "") and event["channel"][0] != "D"
            if is_mention and "app_mention" in app.events:
                self._queue(app, mention_event(event))

    def _queue(self, app, event, retry=0):
        payload = callback(app, event)
        self.unacked.add(payload["event_id"])
        self._deliveries.append(asyncio.create_task(self._send(app, payload, retry)))

    async def _send(self, app, payload, retry):
        async with self._in_order[app]:
            if app.request_url is None:
                while app.socket is None or app.socket.closed:
                    await asyncio.sleep(0.01)
                envelope = {"type": "events_api", "envelope_id": payload["event_id"], "retry_attempt": retry}
                await app.socket.send_json({**envelope, "payload": payload})
                return
            body = json.dumps(payload).encode()
            headers = signed_headers(app.signing_secret, body)
            headers |= {"X-Slack-Retry-Num": str(retry)} if retry else {}
            async with self._session.post(app.request_url, data=body, headers=headers) as answer:
                if answer.status == 200:
                    self.unacked.discard(payload["event_id"])

    async def _socket(self, request):
        app = next(app for app in self.apps if app.name == request.match_info["app"])
        connection = web.WebSocketResponse()
        await connection.prepare(request)
        app.socket, app.connections = connection, app.connections + 1
        await connection.send_json({"type": "hello"})
        async for frame in connection:
            self.unacked.discard(frame.json()["envelope_id"])
        return connection

    async def _api(self, request):
        method = request.match_info["method"]
        is_json = request.content_type == "application/json"
        asked = {**request.query, **await (request.json() if is_json else request.post())}
        self.calls.append(method)
        fault = self.faults[method].pop(0) if self.faults[method] else None
        if fault == 429:
            refusal = {"ok": False, "error": "ratelimited"}
            return web.json_response(refusal, status=429, headers={"Retry-After": "0"})
        token = request.headers.get("Authorization", "").removeprefix("Bearer ")
        kind = "app_token" if method == "apps.connections.open" else "bot_token"
        app = next((app for app in self.apps if getattr(app, kind) == token), None)
        if app is None or fault not in (None, "drop"):
            answer = {"error": fault or "invalid_auth"}
        else:
            answer = getattr(self, "_" + method.replace(".", "_"))(app, asked)
        if fault == "drop":  # done, and the answer lost
            request.transport.abort()
        return web.json_response({"ok": "error" not in answer, **answer})

    def _auth_test(self, app, asked):
        return {"user_id": app.user, "bot_id": app.bot_id, "team_id": TEAM, **app.identity}

    def _apps_connections_open(self, app, asked):
        return {"url": f"ws://{self._address}/socket/{app.name}"}

    def _chat_postMessage(self, app, asked):
        if len(asked.get("text", "")) > 4000:
            return {"error": "msg_too_long"}  # Slack would split or cut it
        channel, thread = asked["channel"], {key: asked[key] for key in asked.keys() & {"thread_ts"}}
        event = bot_event(app, asked.get("text", ""), channel=channel, ts=self.next_ts(), **thread)
        self.posts.append({**asked, "user": app.user, "ts": event["ts"]})
        self._publish(event)
        message = {key: value for key, value in event.items() if not key.startswith("channel")}
        return {"channel": channel, "ts": event["ts"], "message": message}

    def _chat_update(self, app, asked):
        return {"channel": asked["channel"], "ts": asked["ts"], "message": {"text": asked["text"]}}

    def _conversations_replies(self, app, asked):
        return {"messages": []}

    def _bots_info(self, app, asked):
        if "users:read" not in self.scopes:
            return {"error": "missing_scope"}
        users = [other.user for other in self.apps if other.bot_id == asked["bot"]]
        return {"bot": {"id": asked["bot"], "user_id": users[0]}} if users else {"error": "bot_not_found"}

    def _conversations_list(self, app, asked):
        is_private = asked["types"] == "private_channel"
        if ("groups:read" if is_private else "channels:read") not in self.scopes:
            return {"error": "missing_scope"}
        rooms = [room for room in self.rooms if room.get("is_private", False) == is_private]
        at = int(asked.get("cursor") or 0)  # Slack may give fewer than `limit`; this gives one
        cursor = str(at + 1) if at + 1 < len(rooms) else ""
        return {"channels": rooms[at : at + 1], "response_metadata": {"next_cursor": cursor}}

    def _conversations_info(self, app, asked):
        if not self.scopes & {"channels:read", "groups:read"}:
            return {"error": "missing_scope"}
        rooms = [room for room in self.rooms if room["id"] == asked["channel"]]
        return {"channel": rooms[0]} if rooms else {"error": "channel_not_found"}
