"""An IRC channel for loopfuse. IRC ignores case, so every nick and room id is in lower case."""

import asyncio
import re
from typing import Annotated

from pydantic import Field, SecretStr

from loopfuse import sdk

MAX_BYTES = 320  # a line holds 512, and the server adds our address and the room's name
SILENCE_SECONDS = 600  # servers ping far more often than this
NICK = r"[\w\[\]\\`^{|}-]+"
ADDRESS = re.compile(rf"(?:{NICK}[:,] ?)+")  # "ann: bob: hello" mentions ann and bob
LINE = re.compile(r"(?::(?P<nick>[^! ]*+)\S* +)?(?P<command>\S*)(?P<words>.*?)(?: :(?P<text>.*))?", re.DOTALL)
CONTROLS = dict.fromkeys(range(0x20), " ")  # a line break in a reply would start a command
JOIN_REFUSALS = ("403", "405", "471", "473", "474", "475", "477")


def fold(name: str) -> str:
    return name.encode().lower().decode()  # ASCII only, as servers do


class IrcSettings(sdk.Settings):
    host: str
    port: int = Field(6697, ge=1, le=65535)
    tls: bool = True
    nick: str = Field(pattern=f"^{NICK}$")
    password: SecretStr | None = None
    channels: tuple[Annotated[str, Field(pattern=r"^[#&][^\s,]+$")], ...] = ()
    pause_seconds: float = Field(1, ge=0)  # between posts: networks disconnect a client that floods


class IrcChannel(sdk.Channel[IrcSettings]):
    settings = IrcSettings
    rooms = sdk.Rooms(key="groups", id_pattern="[^A-Z]+", user_pattern="[^A-Z]+", user_example="helper")
    credential_keys = ("nick",)
    max_message_size = MAX_BYTES

    def transport(self, account: sdk.Account[IrcSettings]) -> sdk.Transport:
        return IrcTransport(account)

    def measure(self, text: str) -> int:
        # No line break fits in a message, so each line of a reply becomes a post of its own.
        return len(text.encode()) + MAX_BYTES * text.count("\n")


class IrcTransport(sdk.Transport):
    def __init__(self, account: sdk.Account[IrcSettings]) -> None:
        self._account = account
        self._nick = fold(account.settings.nick)
        self._writer: asyncio.StreamWriter | None = None
        self._sending = asyncio.Lock()

    async def run(self) -> None:
        settings = self._account.settings
        for name in self._account.named_rooms:  # room keys with capitals in them
            self._account.room_resolved(name, fold(name))
        reader, self._writer = await asyncio.open_connection(settings.host, settings.port, ssl=settings.tls)
        try:
            if settings.password:
                self._write(f"PASS :{settings.password.get_secret_value()}")
            self._write(f"NICK {settings.nick}", "USER loopfuse 0 * :loopfuse")
            while True:
                async with asyncio.timeout(SILENCE_SECONDS):
                    line = await reader.readline()
                if not line:
                    raise sdk.RetryError("the server closed the connection")
                if parts := LINE.fullmatch(line.decode(errors="replace").rstrip("\r\n")):
                    words = [*parts["words"].split(), *([] if parts["text"] is None else [parts["text"]])]
                    await self._handle(fold(parts["nick"] or ""), parts["command"], words)
        finally:
            self._writer.close()

    async def _handle(self, sender: str, command: str, words: list[str]) -> None:
        match command, words:
            case "PING", [token, *_]:
                self._write(f"PONG :{token}")
            case "001", [nick, *_]:
                self._nick = fold(nick)
                # The server answers in order, so its PONG comes once every room is joined.
                self._write(*(f"JOIN {room}" for room in self._account.settings.channels), "PING :joined")
            case "PONG", [*_, "joined"]:
                self._account.connected(self._nick)
            case "PRIVMSG", [target, text] if not text.startswith("\x01"):  # \x01 opens a client's query
                await self._account.receive(self._facts(sender, fold(target), text))
            case "464" | "ERROR", [*_, reason] if command == "464" or "bad password" in reason.lower():
                raise sdk.AccountError("the server refused the password; check `password`")
            case "432", _:
                raise sdk.AccountError("the server does not allow this nick; change `nick`")
            case "433", _:
                raise sdk.RetryError("the nick is in use")
            case _, [_, room, reason] if command in JOIN_REFUSALS:
                raise sdk.AccountError(f"cannot join {room!r}: {reason!r}; change `channels`")

    def _facts(self, sender: str, target: str, text: str) -> sdk.Facts:
        address, is_direct = ADDRESS.match(text), target == self._nick
        return sdk.Facts(
            channel=self._account.channel,
            account=self._account.id,
            conversation=sender if is_direct else target,
            sender=sender,
            receiver=self._nick,
            sender_is_bot=False,  # IRC has no flag, so the config's `bots` decides
            text=text,
            mentioned=address is not None and self._nick in re.findall(NICK, fold(address[0])),
            is_direct=is_direct,
        )

    async def send(self, message: sdk.Outgoing) -> None:
        # A zero-width space keeps text such as "ann: hello" from addressing anyone.
        text = "\u200b" + message.text if ADDRESS.match(message.text) else message.text
        address = "".join(f"{nick}: " for nick in message.mentions)
        async with self._sending:
            self._write(f"PRIVMSG {message.to.conversation} :{address}{text}")
            await asyncio.sleep(self._account.settings.pause_seconds)

    def _write(self, *lines: str) -> None:
        if self._writer is None or self._writer.is_closing():
            raise sdk.SendError("the account is not connected")
        self._writer.writelines(line.translate(CONTROLS).encode(errors="replace") + b"\r\n" for line in lines)
