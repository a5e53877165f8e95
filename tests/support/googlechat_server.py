"""A loopback stand-in for Google: tokens, certificates, the Chat API, and events sent to apps.

It follows Google's published formats. As there, an app gets interaction events only from people, and hears
other apps and itself only through a subscription.
"""

import base64
import http.client
import itertools
import json
import queue
import re
import threading
import time
from collections import deque
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from google.auth import crypt, jwt

from benchmarks.ports import free_port

SPACE, DM = "spaces/OPS", "spaces/DM"
PERSON, OTHER_BOT = "users/100", "users/200"
PROJECT = "123456789012"
CHAT = "chat@system.gserviceaccount.com"
ADD_ON = f"service-{PROJECT}@gcp-sa-gsuiteaddons.iam.gserviceaccount.com"
PUSHER = "push@demo.iam.gserviceaccount.com"
CREATED, UPDATED = (f"google.workspace.chat.message.v1.{kind}" for kind in ("created", "updated"))

_CERTIFICATES = {"/oauth2/v1/certs": "google", f"/service_accounts/v1/metadata/x509/{CHAT}": "chat"}
_PING = re.compile(r"<(users/[^>\s]+)>")


@cache
def _key(name):
    return rsa.generate_private_key(65537, 2048)


def private_pem(name):
    form = serialization.PrivateFormat.PKCS8
    return _key(name).private_bytes(serialization.Encoding.PEM, form, serialization.NoEncryption()).decode()


def public_pem(name):
    form = serialization.PublicFormat.SubjectPublicKeyInfo
    return _key(name).public_key().public_bytes(serialization.Encoding.PEM, form).decode()


def token(key="google", kid=None, **claims):
    now = int(time.time())
    usual = {"iss": "https://accounts.google.com", "email_verified": True} if key != "chat" else {"iss": CHAT}
    signer = crypt.RSASigner(_key(key), kid or key)
    return jwt.encode(signer, {"iat": now, "exp": now + 3600, **usual, **claims}).decode()


def interaction(message, space_type="SPACE", *, add_on=False):
    space = {**message["space"], "spaceType": space_type}
    common = {"eventTime": message["createTime"], "user": message["sender"]}
    if not add_on:
        return {"type": "MESSAGE", **common, "space": space, "message": message}
    payload = {"messagePayload": {"space": space, "message": message}}
    return {"commonEventObject": {"hostApp": "CHAT"}, "chat": {**common, **payload}}


def push(data, kind=CREATED):
    message = {"data": base64.b64encode(json.dumps(data).encode()).decode(), "messageId": "1"}
    if kind:
        message["attributes"] = {"ce-type": kind}
    return {"message": message, "subscription": "projects/demo/subscriptions/chat"}


@dataclass
class App:
    google: "GoogleChat"
    name: str
    user: str
    mode: str  # "project-number", "app-url" or "add-on"
    subscribed: bool

    @property
    def url(self):
        return f"https://bots.example.org/{self.name}"

    @property
    def email(self):
        return f"{self.name}@demo.iam.gserviceaccount.com"

    def key(self, signed_with="app"):
        return {
            "type": "service_account",
            "client_email": self.email,
            "private_key": private_pem(signed_with),
            "token_uri": f"{self.google.url}/token",
        }

    @property
    def keys(self):
        """The account's config, with every one of Google's addresses pointed at the stand-in."""
        keys = {
            "serviceAccount": self.key(),
            "apiUrl": self.google.url,
            "certificatesUrl": self.google.url,
            "webhookPath": f"/{self.name}",
            "audienceType": "app-url",
            "audience": self.url,
        }
        if self.mode == "project-number":
            keys |= {"audienceType": self.mode, "audience": PROJECT, "pushAudience": self.url}
        if self.mode == "add-on":
            keys["appPrincipal"] = ADD_ON
        if self.subscribed:
            keys |= {"botUser": self.user, "pushServiceAccount": PUSHER}
        return keys

    @property
    def chat_token(self):
        if self.mode == "project-number":
            return token("chat", aud=PROJECT)
        return token(aud=self.url, email=ADD_ON if self.mode == "add-on" else CHAT, sub="42")

    @property
    def push_token(self):
        return token(aud=self.url, email=PUSHER)

    def request(self, event, bearer):
        """Post to the app's endpoint, and return the status and body."""
        body = event if isinstance(event, bytes) else json.dumps(event).encode()
        headers = {"Authorization": f"Bearer {bearer}"} if bearer else {}
        connection = http.client.HTTPConnection("127.0.0.1", self.google.gateway["port"], timeout=20)
        try:
            connection.request("POST", f"/{self.name}", body, headers)
            response = connection.getresponse()
            return response.status, response.read()
        finally:
            connection.close()


class GoogleChat:
    def __init__(self):
        self.gateway = {"port": free_port()}
        self.apps, self.messages = {}, []
        self.requests = []  # (path, query) of each call to us
        self.answers = []  # (status, body) of each event that we sent
        self.faults = {}  # end of a path -> statuses to answer first; "drop" posts, then hangs up
        self.spaces = {SPACE: "SPACE", DM: "DIRECT_MESSAGE"}
        self.now = time.time
        self._numbers = itertools.count(1)
        self._by_request_id = {}
        self._lock = threading.RLock()
        self._outbox = queue.Queue()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler, bind_and_activate=False)
        self._server.google, self._server.request_queue_size = self, 64
        self._server.server_bind()
        self._server.server_activate()
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        threading.Thread(target=self._send_events, daemon=True).start()
        return self

    def __exit__(self, *exception):
        self._outbox.put(None)
        self._server.shutdown()
        self._server.server_close()

    def app(self, name, mode="project-number", *, subscribed=True):
        app = App(self, name, f"users/{900 + len(self.apps)}", mode, subscribed)
        self.apps[app.email] = app
        return app

    def fail(self, path_end, *statuses):
        self.faults[path_end] = deque(statuses)

    def calls(self, path_end):
        return [query for path, query in self.requests if path.endswith(path_end)]

    def posts(self, *apps):
        return [post for post in self.messages if post["sender"]["name"] in [app.user for app in apps]]

    def texts(self, *apps):
        return [post["text"] for post in self.posts(*apps)]

    def message(self, sender, text, space=SPACE, thread=None):
        """A message that nobody is told of. `<users/N>` in `text` is a mention, as in Chat."""
        own = f"M{next(self._numbers)}"
        root = thread.rpartition("/")[2] if thread else own
        created = datetime.fromtimestamp(self.now(), UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        return {
            "name": f"{space}/messages/{root}.{own}",
            "sender": _user(sender),
            "createTime": created,
            "space": {"name": space},
            "thread": {"name": f"{space}/threads/{root}"},
            **({"threadReply": True} if thread else {}),
            **_content(text),
        }

    def say(self, sender, text, space=SPACE, thread=None):
        with self._lock:
            message = self.message(sender, text, space, thread)
            self.messages.append(message)
            self.announce(message)
        return message

    def edit(self, message, text):
        self.announce({**message, **_content(text), "lastUpdateTime": message["createTime"]}, UPDATED)

    def announce(self, message, kind=CREATED):
        space_type = self.spaces[message["space"]["name"]]
        for app in self.apps.values():
            addressed = app.user in pinged(message) or space_type == "DIRECT_MESSAGE"
            if kind == CREATED and addressed and message["sender"]["type"] == "HUMAN":
                event = interaction(message, space_type, add_on=app.mode == "add-on")
                self._outbox.put((app, event, app.chat_token))
            if app.subscribed:
                self._outbox.put((app, push({"message": message}, kind), app.push_token))

    def flush(self):
        """Wait until every event so far has been answered."""
        self._outbox.join()

    def _send_events(self):
        while job := self._outbox.get():
            app, event, bearer = job
            try:
                self.answers.append(app.request(event, bearer))
            except (OSError, http.client.HTTPException):
                self.answers.append((None, b""))
            self._outbox.task_done()

    def serve(self, path, query, authorization, body):
        with self._lock:
            self.requests.append((path, query))
            fault = next((due.popleft() for end, due in self.faults.items() if due and path.endswith(end)), 0)
            if fault and fault != "drop":
                return fault, {"error": {"code": fault, "message": f"cannot take {body!r}"}}
            answer = self._route(path, query, authorization, body)
            return None if fault else answer

    def _route(self, path, query, authorization, body):
        if name := _CERTIFICATES.get(path):
            return 200, {name: public_pem(name)}
        if path == "/token":
            try:
                claims = jwt.decode(dict(parse_qsl(body.decode()))["assertion"], public_pem("app"))
            except ValueError:
                return 400, {"error": "invalid_grant", "error_description": "Invalid JWT Signature."}
            assert claims["scope"] == "https://www.googleapis.com/auth/chat.bot"
            return 200, {"access_token": f"ya29.{claims['iss']}", "expires_in": 3600}
        app = self.apps.get(authorization.removeprefix("Bearer ya29."))
        space = path.removeprefix("/v1/").removesuffix("/messages")
        if app is None or space not in self.spaces:
            return 403 if app else 401, {"error": {"message": "denied"}}
        if not path.endswith("/messages"):
            return 200, {"name": space, "spaceType": self.spaces[space]}
        return self._create(app, space, query, json.loads(body))

    def _create(self, app, space, query, wanted):
        if len(json.dumps(wanted, ensure_ascii=False).encode()) > 32_000 or not wanted["text"]:
            return 400, {"error": {"message": "too long or empty"}}
        if earlier := self._by_request_id.get(query.get("requestId")):
            if earlier["sender"]["name"] != app.user:
                return 409, {"error": {"message": "another caller used this request id"}}
            return 200, {**wanted, "name": earlier["name"]}
        known = [message["thread"] for message in self.messages]
        is_reply = "messageReplyOption" in query and wanted.get("thread") in known
        message = self.say(app.user, wanted["text"], space, wanted["thread"]["name"] if is_reply else None)
        if "requestId" in query:
            self._by_request_id[query["requestId"]] = message
        return 200, message


def pinged(message):
    return [note["userMention"]["user"]["name"] for note in message.get("annotations", ())]


def _user(name):
    return {"name": name, "type": "HUMAN" if name in (PERSON, "users/all") else "BOT"}


def _content(text):
    notes = [{"type": "USER_MENTION", "userMention": {"user": _user(name)}} for name in _PING.findall(text)]
    return {"text": _PING.sub("@Name", text), **({"annotations": notes} if notes else {})}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        url = urlsplit(self.path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        authorization = self.headers.get("Authorization", "")
        answer = self.server.google.serve(unquote(url.path), dict(parse_qsl(url.query)), authorization, body)
        if answer is not None:
            content = json.dumps(answer[1]).encode()
            self.send_response(answer[0])
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(content)

    do_GET = do_POST

    def log_message(self, *arguments):
        pass
