"""Real bots of each library with one idle handler, fed a person's messages with no socket."""

import asyncio
import itertools
import json
import time

import discord
import nio
import telegram
import telegram.ext
from slack_bolt import App, BoltRequest
from slack_bolt.async_app import AsyncApp, AsyncBoltRequest
from slack_bolt.authorization import AuthorizeResult

NOW = int(time.time())
# Nothing here connects. If a library tried to, it would reach no one.
NOWHERE = "http://127.0.0.1:1/"
_serials = itertools.count(1)


async def ignore(*arguments):
    pass


# Each gives the bot, a function that makes an event, and one that delivers it. Sender 0 is the bot itself,
# 1 is another bot and 2 is a person.
def discord_py():
    client = discord.Client(intents=discord.Intents(guilds=True, messages=True, message_content=True))
    client.loop, client.on_message = asyncio.get_running_loop(), ignore
    state = client._connection
    users = [
        {"id": str(10**17 + n), "username": f"user{n}", "discriminator": "0", "avatar": None}
        for n in range(3)
    ]
    users[0]["bot"] = users[1]["bot"] = True
    state.user = discord.ClientUser(state=state, data=users[0])
    room = {"id": str(2 * 10**17), "type": 0, "name": "general", "position": 0}
    guild = {"id": str(3 * 10**17), "name": "guild", "channels": [room]}
    state._add_guild_from_data(guild)

    def event(sender, text):
        message = {
            "id": str(((NOW * 1000 - discord.utils.DISCORD_EPOCH) << 22) + next(_serials)),
            "channel_id": room["id"],
            "guild_id": guild["id"],
            "author": users[sender],
            "member": {"roles": [], "joined_at": "2026-01-01T00:00:00+00:00", "flags": 0},
            "content": text,
            "timestamp": "2027-01-01T00:00:00+00:00",
            "edited_timestamp": None,
            **{key: [] for key in ("mentions", "mention_roles", "attachments", "embeds", "components")},
            "type": 0,
            "flags": 0,
            "pinned": False,
            "tts": False,
            "mention_everyone": False,
        }
        return json.dumps({"op": 0, "t": "MESSAGE_CREATE", "s": 1, "d": message})

    async def deliver(frame):
        received = json.loads(frame)
        state.parsers[received["t"]](received["d"])
        await asyncio.sleep(0)

    return client, event, deliver


def _slack_event(sender, text):
    ts = f"{NOW}.{next(_serials) % 10**6:06}"
    words = {"type": "rich_text_section", "elements": [{"type": "text", "text": text}]}
    message = {
        "type": "message",
        "channel": "C1",
        "user": f"U{sender}",
        "text": text,
        "ts": ts,
        "event_ts": ts,
    }
    message["blocks"] = [{"type": "rich_text", "block_id": "b", "elements": [words]}]
    if sender < 2:
        message["bot_id"] = f"B{sender}"
    return json.dumps({"type": "event_callback", "team_id": "T1", "api_app_id": "A1", "event": message})


def _authorize():
    return AuthorizeResult(enterprise_id=None, team_id="T1", bot_token="none", bot_id="B0", bot_user_id="U0")


def bolt():
    app = App(authorize=_authorize, signing_secret="none", process_before_response=True)
    app.client.base_url = NOWHERE
    app.event("message")(lambda: None)

    async def deliver(body):
        app.dispatch(BoltRequest(body=body, mode="socket_mode"))

    return app, _slack_event, deliver


def bolt_async():
    async def authorize():
        return _authorize()

    async def listener():
        pass

    app = AsyncApp(authorize=authorize, signing_secret="none", process_before_response=True)
    app.client.base_url = NOWHERE
    app.event("message")(listener)

    async def deliver(body):
        await app.async_dispatch(AsyncBoltRequest(body=body, mode="socket_mode"))

    return app, _slack_event, deliver


def matrix_nio():
    client = nio.AsyncClient(NOWHERE)
    client.user_id = "@user0:example.org"
    client.add_event_callback(ignore, nio.RoomMessage)

    def event(sender, text):
        serial = next(_serials)
        message = {
            "type": "m.room.message",
            "event_id": f"${serial}",
            "sender": f"@user{sender}:example.org",
            "origin_server_ts": NOW * 1000,
            "content": {"msgtype": "m.notice" if sender < 2 else "m.text", "body": text},
        }
        rooms = {"join": {"!room:example.org": {"timeline": {"events": [message]}}}}
        return json.dumps({"next_batch": str(serial), "rooms": rooms})

    async def deliver(body):
        await client.receive_response(nio.SyncResponse.from_dict(json.loads(body)))

    return client, event, deliver


def python_telegram_bot():
    application = telegram.ext.Application.builder().token("100:none").base_url(NOWHERE).updater(None).build()
    application.add_handler(telegram.ext.MessageHandler(telegram.ext.filters.TEXT, ignore))
    application._initialized = True
    application.bot._bot_user = telegram.User(100, "user0", True, username="user0")

    def event(sender, text):
        serial, author = next(_serials), {"id": 100 + sender, "is_bot": sender < 2, "first_name": "user"}
        chat = {"id": -1001, "type": "supergroup", "title": "room"}
        message = {"message_id": serial, "date": NOW, "chat": chat, "from": author, "text": text}
        return json.dumps({"update_id": serial, "message": message})

    async def deliver(body):
        await application.process_update(telegram.Update.de_json(json.loads(body), application.bot))

    return application, event, deliver


LIBRARIES = {
    "discord.py": discord_py,
    "Bolt": bolt,
    "Bolt, async": bolt_async,
    "matrix-nio": matrix_nio,
    "python-telegram-bot": python_telegram_bot,
}
