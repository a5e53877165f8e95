"""A real Synapse on loopback, shared by the whole test session.

To use it in a folder, put `from tests.support.synapse import synapse` in that folder's conftest.py.
"""

import hashlib
import hmac
import http.client
import itertools
import json
import os
import socket
import subprocess
import uuid
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

import pytest

from tests.support.programs import skip_unless_ci
from tests.support.running import wait_until

PASSWORD = "correct-horse-battery"

_CHECKOUT = Path(__file__).parents[2]
_INSTALL = "python -m venv .venv-synapse && .venv-synapse/bin/pip install matrix-synapse"
_REGISTRATION_SECRET = "test"
_CLIENT_API = "/_matrix/client/v3"
_SHARED = pytest.StashKey()


@pytest.fixture(scope="session")
def synapse(request, tmp_path_factory):
    # Each conftest that imports a fixture gets a copy of it, so the one server is kept in the stash.
    stash = request.config.stash
    if _SHARED not in stash:
        server = Synapse(_interpreter(), tmp_path_factory.mktemp("synapse"))
        request.config.add_cleanup(server.kill)
        server.start()
        stash[_SHARED] = server
    return stash[_SHARED]


def _interpreter():
    # Synapse is AGPL and only for tests, so it has an environment of its own.
    if chosen := os.environ.get("LOOPFUSE_SYNAPSE_PYTHON"):
        return Path(chosen).absolute()
    if (beside := _CHECKOUT / ".venv-synapse/bin/python").exists():
        return beside
    skip_unless_ci(f"Synapse is not installed; in the checkout run: {_INSTALL}")


class Synapse:
    def __init__(self, python, folder):
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            self.port = probe.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}"
        self._python, self._folder = python, folder
        self._process = None
        self._numbers = itertools.count()
        (folder / "homeserver.yaml").write_text(json.dumps(_config(folder, self.port)))

    def start(self):
        """Start it, or start it again with its data after `kill`."""
        log = self._folder / "synapse.log"
        with log.open("ab") as output:
            command = [self._python, "-m", "synapse.app.homeserver", "-c", "homeserver.yaml"]
            self._process = subprocess.Popen(command, cwd=self._folder, stdout=output, stderr=output)

        def answers():
            assert self._process.poll() is None, f"Synapse ended:\n{log.read_text()[-3000:]}"
            try:
                return self.request("GET", "/_matrix/client/versions")
            except ConnectionError:
                return False

        wait_until(answers, "Synapse to start", timeout=60)

    def kill(self):
        if self._process:
            self._process.kill()
            self._process.wait()

    def request(self, method, path, body=None, token=None):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=30)
        try:
            headers = {"Authorization": f"Bearer {token}"} if token else {}
            connection.request(method, path, None if body is None else json.dumps(body), headers)
            response = connection.getresponse()
            answer = json.load(response)
        finally:
            connection.close()
        assert response.status == 200, f"{method} {path}: {response.status} {answer}"
        return answer

    def user(self, name, *, admin=False):
        """Register a new user, whose localpart starts with `name`."""
        path, name = "/_synapse/admin/v1/register", f"{name}{next(self._numbers)}"
        nonce = self.request("GET", path)["nonce"]
        signed = "\0".join([nonce, name, PASSWORD, "admin" if admin else "notadmin"])
        mac = hmac.new(_REGISTRATION_SECRET.encode(), signed.encode(), hashlib.sha1).hexdigest()
        body = {"nonce": nonce, "username": name, "password": PASSWORD, "admin": admin, "mac": mac}
        made = self.request("POST", path, body)
        return User(self, made["user_id"], made["access_token"])

    def limit_rate(self, user, *, per_second, burst):
        body = {"messages_per_second": per_second, "burst_count": burst}
        path = f"/_synapse/admin/v1/users/{user.id}/override_ratelimit"
        self.request("POST", path, body, self.user("admin", admin=True).token)


@dataclass
class User:
    """Drives one user over plain HTTP, so that what a test sees does not depend on nio."""

    server: Synapse
    id: str
    token: str

    @property
    def credentials(self):
        """This user as an account in a loopfuse config."""
        return {"homeserver": self.server.url, "userId": self.id, "accessToken": self.token}

    def request(self, method, path, body=None):
        return self.server.request(method, _CLIENT_API + path, body, self.token)

    def create_room(self, *members, encrypted=False, **options):
        """A room that `members` are invited to and have joined. `options` go to /createRoom."""
        if encrypted:
            encryption = {"type": "m.room.encryption", "content": {"algorithm": "m.megolm.v1.aes-sha2"}}
            options["initial_state"] = [encryption]
        options.setdefault("invite", [member.id for member in members])
        room = self.request("POST", "/createRoom", options)["room_id"]
        for member in members:
            member.join(room)
        return room

    def invite(self, room, user):
        self.request("POST", f"/rooms/{quote(room)}/invite", {"user_id": user.id})

    def join(self, room):
        self.request("POST", f"/join/{quote(room)}", {})

    def leave(self, room):
        self.request("POST", f"/rooms/{quote(room)}/leave", {})

    def joined_rooms(self):
        return self.request("GET", "/joined_rooms")["joined_rooms"]

    def rename(self, room, name):
        content = {"membership": "join", "displayname": name}
        self.request("PUT", f"/rooms/{quote(room)}/state/m.room.member/{self.id}", content)

    def send(self, room, content, kind="m.room.message"):
        return self.request("PUT", f"/rooms/{quote(room)}/send/{kind}/{uuid.uuid4()}", content)["event_id"]

    def say(self, room, text, *, mention=(), thread=None, msgtype="m.text"):
        content = {
            "msgtype": msgtype,
            "body": text,
            "m.mentions": {"user_ids": [user.id for user in mention]},
        }
        if thread:
            content["m.relates_to"] = {"rel_type": "m.thread", "event_id": thread}
        return self.send(room, content)

    def edit(self, room, event_id, text):
        new = {"msgtype": "m.text", "body": text}
        relation = {"rel_type": "m.replace", "event_id": event_id}
        return self.send(room, {**new, "body": f"* {text}", "m.new_content": new, "m.relates_to": relation})

    def messages(self, room, *senders):
        """The room's message events as the server holds them, oldest first; only by `senders`, if given."""
        wanted = {"types": ["m.room.message", "m.room.encrypted"]}
        if senders:
            wanted["senders"] = [sender.id for sender in senders]
        path = f"/rooms/{quote(room)}/messages?dir=b&limit=1000&filter={quote(json.dumps(wanted))}"
        return self.request("GET", path)["chunk"][::-1]

    def texts(self, room, *senders):
        return [event["content"].get("body") for event in self.messages(room, *senders)]


def _config(folder, port):
    plenty = {"per_second": 10_000, "burst_count": 10_000}
    listener = {"port": port, "bind_addresses": ["127.0.0.1"], "type": "http", "tls": False}
    return {
        "server_name": "localhost",
        "report_stats": False,
        "signing_key_path": str(folder / "signing.key"),
        "media_store_path": str(folder / "media"),
        "macaroon_secret_key": "test",
        "registration_shared_secret": _REGISTRATION_SECRET,
        "database": {"name": "sqlite3", "args": {"database": str(folder / "synapse.db")}},
        "listeners": [{**listener, "resources": [{"names": ["client"]}]}],
        # It talks to no other server.
        "trusted_key_servers": [],
        "federation_domain_whitelist": [],
        "send_federation": False,
        "presence": {"enabled": False},
        "bcrypt_rounds": 4,
        "rc_message": plenty,
        "rc_registration": plenty,
        "rc_room_creation": plenty,
        "rc_login": {"address": plenty, "account": plenty},
        "rc_joins": {"local": plenty},
        "rc_joins_per_room": plenty,
        "rc_invites": {"per_room": plenty, "per_user": plenty, "per_issuer": plenty},
    }
