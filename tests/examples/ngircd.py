"""A real ngircd on loopback, and a client for it that shares no code with the plugin."""

import shutil
import socket
import subprocess
from contextlib import contextmanager

from tests.support.programs import skip_unless_ci
from tests.support.running import wait_until

PASSWORD = "correct horse"

_CONFIG = """
[Global]
Name = irc.test
Info = test
Listen = 127.0.0.1
Ports = {port}
Password = {password}
MotdPhrase = test
[Limits]
MaxConnectionsIP = 0
MaxPenaltyTime = 0
MaxNickLength = 20
[Options]
DNS = no
Ident = no
PAM = no
IncludeDir = {empty}
"""


@contextmanager
def ngircd(folder):
    """Yields its port."""
    program = shutil.which("ngircd") or shutil.which("ngircd", path="/usr/sbin")
    if program is None:
        skip_unless_ci("ngircd is not installed; on Debian run: sudo apt-get install ngircd")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    config, log, empty = folder / "ngircd.conf", folder / "ngircd.log", folder / "conf.d"
    empty.mkdir()
    config.write_text(_CONFIG.format(port=port, password=PASSWORD, empty=empty))
    with log.open("wb") as output:
        process = subprocess.Popen([program, "--nodaemon", "--config", config], stdout=output, stderr=output)

    def listens():
        assert process.poll() is None, f"ngircd ended:\n{log.read_text()}"
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    try:
        wait_until(listens, "ngircd to start")
        yield port
    finally:
        process.kill()
        process.wait()


class Client:
    def __init__(self, port, nick, room):
        self.nick = nick
        self._messages = []
        self._socket = socket.create_connection(("127.0.0.1", port), timeout=20)
        self._lines = self._socket.makefile("rb")
        self._send(f"PASS :{PASSWORD}", f"NICK {nick}", "USER test 0 * :test")
        self._read_until("001")
        self.command(f"JOIN {room}")

    def command(self, *lines):
        """Returns once the server has acted on them."""
        self._send(*lines, "PING :done")
        self._read_until("PONG")

    def say(self, target, text):
        self.command(f"PRIVMSG {target} :{text}")

    def heard(self, nick):
        """The target and text of each message from `nick` so far."""
        self.command()
        return [(target, text) for sender, target, text in self._messages if sender == nick]

    def texts(self, nick):
        return [text for _, text in self.heard(nick)]

    def close(self):
        self._lines.close()
        self._socket.close()

    def _send(self, *lines):
        self._socket.sendall("".join(f"{line}\r\n" for line in lines).encode())

    def _read_until(self, wanted):
        for line in self._lines:
            source, command, rest = line.decode().rstrip("\r\n").split(" ", 2)
            if command == wanted:
                return
            if command == "PRIVMSG":
                self._messages.append((source[1:].partition("!")[0], *rest.split(" :", 1)))
        raise ConnectionError("ngircd closed the connection")
