import itertools
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.examples.ngircd import PASSWORD, Client, ngircd

_NUMBERS = itertools.count()


@pytest.fixture(scope="session")
def irc_site(tmp_path_factory):
    """A folder into which pip has installed the example, without a network."""
    site = tmp_path_factory.mktemp("site")
    package = Path(__file__).parents[2] / "examples/irc"
    offline = ["--no-index", "--no-deps", "--no-build-isolation", "--disable-pip-version-check"]
    subprocess.run([sys.executable, "-m", "pip", "install", *offline, "--target", site, package], check=True)
    return site


@pytest.fixture(scope="session")
def irc_port(tmp_path_factory):
    with ngircd(tmp_path_factory.mktemp("ngircd")) as port:
        yield port


class Room:
    """A fresh room on the server. Nicks end in its number, as the server may still hold earlier ones."""

    def __init__(self, port):
        self.number = next(_NUMBERS)
        self.id = f"#room{self.number}"
        self.clients = []
        self._port = port

    def join(self, name):
        self.clients.append(Client(self._port, f"{name}{self.number}", self.id))
        return self.clients[-1]

    def account(self, name):
        server = {"host": "127.0.0.1", "port": self._port, "tls": False, "password": PASSWORD}
        return {**server, "nick": f"{name}{self.number}", "channels": [self.id], "pauseSeconds": 0}


@pytest.fixture
def room(irc_port, irc_site, monkeypatch):
    monkeypatch.syspath_prepend(irc_site)
    monkeypatch.setenv("PYTHONPATH", str(irc_site), prepend=os.pathsep)
    yield (room := Room(irc_port))
    for client in room.clients:
        client.close()
