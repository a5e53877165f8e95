"""A stand-in for the Telegram Bot API on loopback, and builders of its payloads.

Every bot hears every group, as an admin with bot-to-bot mode does, and never its own posts.
"""

import itertools
import json
import re
import threading
import time
from collections import defaultdict, deque
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl

GROUP = {"id": -1001234567890, "type": "supergroup", "title": "Workshop"}
DROP = object()  # for `fail`: take the request, then hang up without an answer

_TEXT_PARAMETERS = ("text", "caption", "guest_query_id", "business_connection_id")


def user(user_id, username, *, is_bot=False):
    return {"id": user_id, "is_bot": is_bot, "first_name": username.title(), "username": username}


PERSON = user(501, "patricia")
ANN = user(7001, "ann_bot", is_bot=True)
BOB = user(7002, "bob_bot", is_bot=True)


def token(bot):
    return f"{bot['id']}:secret-of-{bot['id']}"


def private_chat(other):
    return {"id": other["id"], "type": "private", "first_name": other["first_name"]}


def message(sender, text, *, message_id=1, date=1_700_000_000, chat=GROUP, **fields):
    """A Message, with the mentions and commands that Telegram would find. Fields set to None are left out."""
    fields["entities"] = _with_found_entities(text or "", fields.get("entities") or []) or None
    whole = {"message_id": message_id, "date": date, "chat": chat, "from": sender, "text": text, **fields}
    return {key: value for key, value in whole.items() if value is not None}


def update(posted, kind="message", update_id=1):
    return {"update_id": update_id, kind: posted}


def in_topic(topic):
    """The fields of a message in a forum topic that answers nothing."""
    return {"message_thread_id": topic, "is_topic_message": True} if topic else {}


def pinged(posted):
    """The ids of the users that a message notifies."""
    ids = {f"@{known['username']}": known["id"] for known in (PERSON, ANN, BOB)}
    found = {posted["reply_to_message"]["from"]["id"]} if "reply_to_message" in posted else set()
    for entity in posted.get("entities", ()):
        if entity["type"] == "mention":
            found.add(ids.get(entity_text(posted, entity), entity_text(posted, entity)))
        elif entity["type"] == "text_mention":
            found.add(entity["user"]["id"])
    return found


def entity_text(posted, entity):
    start, end = entity["offset"], entity["offset"] + entity["length"]
    return posted["text"].encode("utf-16-le")[2 * start : 2 * end].decode("utf-16-le")


def _units(text):
    return len(text.encode("utf-16-le")) // 2


def _with_found_entities(text, given):
    entities = list(given[:100])
    for found in re.finditer(r"(?<!\w)@\w{3,}|(?<!\S)/\w+(?:@\w+)?(?!\S)", text, re.ASCII):
        offset, length = _units(text[: found.start()]), len(found[0])
        if not any(e["offset"] < offset + length and offset < e["offset"] + e["length"] for e in given[:100]):
            kind = "mention" if found[0][0] == "@" else "bot_command"
            entities.append({"type": kind, "offset": offset, "length": length})
    return entities


class Refusal(Exception):
    def __init__(self, status, description, **parameters):
        self.status = status
        self.body = {"ok": False, "error_code": status, "description": description, "parameters": parameters}


class TelegramServer:
    """A context manager. Once `step` is set, its clock moves only by that many seconds per message."""

    def __init__(self, *bots):
        self.step = None
        self.messages = []
        self.calls = []  # (bot's id, method, parameters)
        self.chats = {GROUP["id"]: GROUP}
        self._now = time.time() - 86_400
        self._bots = {token(bot): bot for bot in bots}
        self._queues = {bot["id"]: [] for bot in bots}
        self._failures = defaultdict(deque)
        self._message_ids = itertools.count(1)
        self.update_ids = itertools.count(1000)
        self._changed = threading.Condition()
        self._closed = False
        self._http = _Server(("127.0.0.1", 0), _Handler)
        self._http.telegram = self
        self.url = f"http://127.0.0.1:{self._http.server_port}"

    def __enter__(self):
        threading.Thread(target=self._http.serve_forever, args=(0.005,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        with self._changed:
            self._closed = True
            self._changed.notify_all()
        self._http.shutdown()
        self._http.server_close()

    def clock(self):
        return time.time() if self.step is None else self._now

    def credentials(self, bot):
        """This bot as an account in a loopfuse config."""
        return {"botToken": token(bot), "apiRoot": self.url}

    def fail(self, method, *failures):
        """Meet the next calls of `method` with these: each a `Refusal`, or DROP."""
        self._failures[method].extend(failures)

    def say(self, sender, text, *, kind="message", chat=GROUP, **fields):
        with self._changed:
            self._now += self.step or 0
            self.chats[chat["id"]] = chat
            fields = {"message_id": next(self._message_ids), "date": int(self.clock()), **fields}
            self.messages.append(posted := message(sender, text, chat=chat, **fields))
            self.deliver(posted, kind)
        return posted

    def edit(self, posted, text):
        kept = {key: value for key, value in posted.items() if key not in ("from", "text", "entities")}
        edited = message(posted.get("from"), text, **kept, edit_date=int(self.clock()))
        self.deliver(edited, "edited_message")
        return edited

    def deliver(self, payload, kind="message"):
        with self._changed:
            for bot_id, queue in self._queues.items():
                if bot_id != payload.get("from", {}).get("id"):
                    queue.append(update(payload, kind, next(self.update_ids)))
            self._changed.notify_all()

    def posts(self, *senders):
        return [posted for posted in self.messages if posted.get("from") in senders]

    def texts(self, *senders):
        return [posted.get("text") for posted in self.posts(*senders)]

    def count(self, method):
        return sum(called == method for _, called, _ in self.calls)

    def call(self, bot_token, method, parameters):
        if (bot := self._bots.get(bot_token)) is None:
            raise Refusal(401, "Unauthorized")
        self.calls.append((bot["id"], method, parameters))
        failure = self._failures[method].popleft() if self._failures[method] else None
        if isinstance(failure, Refusal):
            raise failure
        result = self._answer(bot, method, parameters)
        return failure or result

    def _answer(self, bot, method, asked):
        match method:
            case "getMe":
                return bot
            case "getUpdates":
                return self._updates(self._queues[bot["id"]], asked.get("offset", 0), asked.get("timeout", 0))
            case "deleteWebhook" | "sendChatAction":
                return True
            case "sendMessage":
                if not 0 < _units(asked["text"]) <= 4096:
                    raise Refusal(400, "Bad Request: message is too long")
                return self._post(bot, asked, asked["text"], entities=asked.get("entities"))
            case "sendPhoto":
                return self._post(bot, asked, None, photo=[PHOTO], caption=asked.get("caption"))
            case "sendMediaGroup":
                return [self._post(bot, asked, None, photo=[PHOTO]) for _ in asked["media"]]
            case "copyMessage":
                return {"message_id": self._post(bot, asked, self._find(asked)["text"])["message_id"]}
            case "editMessageText":
                return self.edit(self._find(asked), asked["text"])
            case "answerGuestQuery":
                self.say(bot, asked["result"]["input_message_content"]["message_text"])
                return {"inline_message_id": "inline"}
        raise Refusal(404, "Not Found")

    def _find(self, asked):
        return next(posted for posted in self.messages if posted["message_id"] == asked["message_id"])

    def _post(self, bot, asked, text, **fields):
        named = (c for c in self.chats.values() if asked["chat_id"] in (c["id"], f"@{c.get('username')}"))
        if (chat := next(named, None)) is None:
            raise Refusal(400, "Bad Request: chat not found")
        if "reply_parameters" in asked:
            answered = self._find(asked["reply_parameters"])
            fields["reply_to_message"] = {k: v for k, v in answered.items() if k != "reply_to_message"}
        if chat["type"] == "channel":
            fields["sender_chat"] = chat
        fields["business_connection_id"] = asked.get("business_connection_id")
        return self.say(bot, text, chat=chat, **in_topic(asked.get("message_thread_id")), **fields)

    def _updates(self, queue, offset, timeout):
        def waiting():
            queue[:] = [queued for queued in queue if queued["update_id"] >= offset]
            return queue or self._closed

        with self._changed:
            self._changed.wait_for(waiting, timeout)
            return queue[:100]


PHOTO = {"file_id": "photo", "file_unique_id": "photo", "width": 1, "height": 1}


class _Server(ThreadingHTTPServer):
    request_queue_size = 64


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        bot_token, method = re.search(r"/bot([^/]+)/(\w+)$", self.path).groups()
        form = parse_qsl(self.rfile.read(int(self.headers.get("Content-Length", 0))).decode())
        parameters = {key: _value(key, value) for key, value in form}
        try:
            result = self.server.telegram.call(bot_token, method, parameters)
            if result is DROP:
                return
            status, body = 200, {"ok": True, "result": result}
        except Refusal as refusal:
            status, body = refusal.status, refusal.body
        try:
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())
        except ConnectionError:
            pass  # the client gave up on its long poll

    def log_message(self, *arguments):
        """Silent, as each path holds a token."""


def _value(key, written):
    try:
        return written if key in _TEXT_PARAMETERS else json.loads(written)
    except ValueError:
        return written
