"""The checks that every channel plugin passes."""

from __future__ import annotations

import inspect
import logging
import os
import re
import subprocess
import sys
import time
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any, ClassVar, TypeVar

import pytest
from pydantic import SecretStr

from loopfuse.core.reply import Reply
from loopfuse.core.verdict import Reason
from loopfuse.sdk.account import AccountState
from loopfuse.sdk.channel import Channel
from loopfuse.sdk.discovery import Plugins
from loopfuse.sdk.testing.bench import ACCOUNT, Bench
from loopfuse.sdk.testing.levels import levels_of, limited_at
from loopfuse.sdk.testing.platform import FEATURES, Platform

CheckT = TypeVar("CheckT", bound=Callable[..., object])

_NEEDS: dict[str, str] = {}
_WITHOUT_LIBRARY = """
import pkgutil, sys
target, *libraries = sys.argv[1:]
sys.modules.update(dict.fromkeys(libraries))
channel = pkgutil.resolve_name(target)()
channel.environment("default"), channel.user_id({}), channel.measure("text"), channel.measure_mention("id")
"""


def _needs(feature: str) -> Callable[[CheckT], CheckT]:
    def note(check: CheckT) -> CheckT:
        _NEEDS[check.__name__] = feature
        return check

    return note


class ChannelConformance:
    """Subclass it as `Test...`, set `channel`, and supply a `platform` fixture that gives a `Platform`.

    An async fixture needs `@pytest_asyncio.fixture`, unless pytest's `asyncio_mode` is "auto".
    """

    channel: ClassVar[str]  # the entry point's name
    lacks: ClassVar[Collection[str]] = ()  # keys of `FEATURES`; checks that need one are not collected
    patience: ClassVar[float] = 20.0  # seconds to wait for anything before a check fails

    def __init_subclass__(cls) -> None:
        if unknown := set(cls.lacks) - FEATURES.keys():
            raise ValueError(f"{cls.__name__}.lacks has {sorted(unknown)}; choose from {', '.join(FEATURES)}")
        for check, feature in _NEEDS.items():
            if feature in cls.lacks:
                setattr(cls, check, None)
            elif getattr(cls, check) is None:  # a base class lacked it
                setattr(cls, check, getattr(ChannelConformance, check))

    @pytest.fixture
    def plugins(self) -> Plugins:
        """Discovery by entry point. For a plugin that is not installed, return `Plugins({name: channel})`."""
        return Plugins()

    @pytest.fixture
    def plugin(self, plugins: Plugins) -> Channel[Any]:
        found = plugins.get(self.channel)
        assert found and found.channel and not found.problem, f"it {plugins.problem(self.channel)}"
        return found.channel

    @pytest.fixture
    def shown_log(self, plugin: Channel[Any], caplog: pytest.LogCaptureFixture) -> Callable[[], str]:
        """All that loopfuse and the plugin log. `loopfuse run` withholds the text of libraries' records."""
        packages = {"loopfuse", type(plugin).__module__.partition(".")[0]}
        for package in packages:
            caplog.set_level(logging.DEBUG, package)
        return lambda: "\n".join(
            caplog.handler.format(record)
            for record in caplog.records
            if record.name.partition(".")[0] in packages
        )

    @pytest.fixture
    def bench(
        self,
        plugins: Plugins,
        plugin: Channel[Any],
        platform: Platform,
        monkeypatch: pytest.MonkeyPatch,
        tmp_path: Path,
    ) -> Bench:
        monkeypatch.setenv("LOOPFUSE_STATE_DIR", str(tmp_path / "state"))
        bench = Bench(self.channel, plugins, platform, self.patience)
        if "bot_flag" in self.lacks:
            bench.keys["bots"] = [platform.bot]
        return bench

    def test_the_light_half_imports_without_the_platform_library(self, plugin: Channel[Any]) -> None:
        target = f"{type(plugin).__module__}:{type(plugin).__qualname__}"
        command = [sys.executable, "-c", _WITHOUT_LIBRARY, target, *plugin.requires]
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
        done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stderr

    async def test_every_config_level_resolves(self, bench: Bench, plugin: Channel[Any]) -> None:
        async with bench.connected():
            _, facts = await bench.say(bench.platform.person, "Which limit holds here")
        if plugin.rooms.parent_key:
            assert facts.parent is not None and facts.parent == bench.platform.parent
        levels = levels_of(facts, plugin.rooms)
        for narrowest, level in enumerate(levels):
            limits = bench.load(limited_at(levels[narrowest:])).limits(facts)
            assert limits.max_events_per_window == 1, f"channels.{'.'.join(level)} does not apply"

    async def test_people_and_bots_are_told_apart_in_one_id_space(
        self, bench: Bench, platform: Platform, plugin: Channel[Any]
    ) -> None:
        assert plugin.identifies_bots == ("bot_identity" not in self.lacks)
        async with bench.connected():
            assert bench.health.user_id == platform.user_id
            _, human = await bench.say(platform.person, "A person speaks")
            _, machine = await bench.say(platform.bot, "A bot speaks")
        assert (human.sender, human.sender_is_bot) == (platform.person, False)
        assert machine.sender == platform.bot or not plugin.identifies_bots
        assert machine.sender_is_bot or "bot_flag" in self.lacks
        for facts in (human, machine):
            assert (facts.channel, facts.account, facts.receiver) == (self.channel, ACCOUNT, platform.user_id)
            assert (facts.conversation, facts.is_direct, facts.is_edit) == (platform.room, False, False)

    @_needs("ids")
    async def test_messages_have_the_platforms_ids(self, bench: Bench, platform: Platform) -> None:
        async with bench.connected():
            said = [await bench.say(platform.person, "The same words") for _ in range(2)]
            await bench.settle()
        assert [facts.id for _, facts in said] == [message_id for message_id, _ in said]
        ids = [*(facts.id for _, facts in said), *bench.sent_ids]
        assert all(ids) and len(set(ids)) == len(ids), "each message needs its own id, and send() returns it"
        assert {facts.id for facts in bench.heard if facts.sender == facts.receiver} <= set(bench.sent_ids)

    @_needs("timestamps")
    async def test_timestamps_are_epoch_seconds(self, bench: Bench, platform: Platform) -> None:
        async with bench.connected():
            _, facts = await bench.say(platform.person, "What time is it")
        # Wide enough for any slow run, and narrow enough to catch a wrong time zone.
        assert facts.timestamp == pytest.approx(time.time(), abs=600)

    async def test_only_a_mention_is_answered(self, bench: Bench, platform: Platform) -> None:
        async with bench.connected():
            _, overheard = await bench.say(platform.person, "Talking among ourselves", mention=False)
            assert not overheard.mentioned
            assert await bench.settle() == []

    @_needs("threads")
    async def test_a_thread_belongs_to_its_room_and_is_answered_in_place(
        self, bench: Bench, platform: Platform
    ) -> None:
        async with bench.connected():
            thread = await platform.open_thread()
            _, inside = await bench.say(platform.person, "Inside the thread", thread=thread)
            assert (inside.conversation, inside.thread) == (platform.room, thread)
            assert [post.thread for post in await bench.settle()] == [thread]
            _, outside = await bench.say(platform.person, "Outside the thread")
            assert outside.thread != thread

    @_needs("direct_messages")
    async def test_a_direct_message_is_answered_in_private(self, bench: Bench, platform: Platform) -> None:
        async with bench.connected():
            _, facts = await bench.say(platform.person, "Between us", direct=True, mention=False)
            assert facts.is_direct and facts.conversation != platform.room
            assert [post.direct for post in await bench.settle()] == [True]

    @_needs("edits")
    async def test_an_edit_is_not_a_new_message(self, bench: Bench, platform: Platform) -> None:
        async with bench.connected():
            message_id, _ = await bench.say(platform.person, "First draft")
            await platform.edit(str(message_id), "Second draft")
            assert len(await bench.settle()) == 1
        edits = {(facts.id, facts.is_edit) for facts in bench.heard if "Second draft" in (facts.text or "")}
        assert edits <= {(message_id, True)}

    async def test_its_own_posts_are_not_answered(self, bench: Bench, platform: Platform) -> None:
        async with bench.connected(requireMention=False):
            await bench.settle()
            await bench.settle()
        assert [facts.sender for facts in bench.asked] == [platform.person] * 2

    @_needs("redelivery")
    async def test_a_redelivery_is_answered_once(self, bench: Bench, platform: Platform) -> None:
        async with bench.connected():
            await bench.say(platform.person, "Only once please")
            await platform.redeliver()
            assert len(await bench.settle()) == 1

    async def test_a_long_reply_is_split_and_loses_nothing(self, bench: Bench, plugin: Channel[Any]) -> None:
        # Characters that grow when they are encoded or escaped show a `measure` that counts too little.
        word = "w{:05} é<日&😀 "
        count = 5 * plugin.max_message_size // (2 * plugin.measure(word.format(0))) + 1
        bench.reply = Reply("".join(map(word.format, range(count))), (bench.platform.person,))
        async with bench.connected():
            await bench.say(bench.platform.person, "Tell me everything")
            posts = await bench.settle()
        assert len(posts) > 1
        arrived = [int(number) for post in posts for number in re.findall(r"w(\d{5})", post.text)]
        assert arrived == list(range(count))
        assert [bool(post.pinged) for post in posts] == [True] + [False] * (len(posts) - 1)

    async def test_a_reply_pings_only_whom_it_asks_to(self, bench: Bench, platform: Platform) -> None:
        async with bench.connected():
            for mentions in ((), (platform.bot,)):
                bench.reply = Reply(platform.pinging_text, mentions)
                await bench.say(platform.person, "Repeat after me")
            assert [set(post.pinged) for post in await bench.settle()] == [set(), {platform.bot}]

    @_needs("bot_identity")
    async def test_a_fast_loop_is_stopped_and_a_person_is_answered(
        self, bench: Bench, platform: Platform
    ) -> None:
        async with bench.connected(botLoopProtection={"maxEventsPerWindow": 3}):
            for _ in range(5):
                await bench.say(platform.bot, "Your turn")
                bench.clock.advance(0.1)
            assert len(await bench.settle()) == 3
        assert [(trip.reason, trip.sender) for trip in bench.trips] == [(Reason.PAIR_WINDOW, platform.bot)]

    @_needs("bot_identity")
    async def test_a_slow_polite_loop_is_stopped_until_a_person_speaks(
        self, bench: Bench, platform: Platform
    ) -> None:
        bench.reply = Reply("You are welcome, have a great day")
        async with bench.connected():
            place = {} if "threads" in self.lacks else {"thread": await platform.open_thread()}
            turns = 0
            while not bench.trips and turns < 8:
                bench.clock.advance(30)
                await bench.say(platform.bot, "Thank you so much, talk to you soon", **place)
                turns += 1
            assert [trip.reason for trip in bench.trips] == [Reason.STALE_TURNS]
            assert len(await bench.settle(**place)) == turns - 1
            bench.clock.advance(30)
            await bench.say(platform.bot, "Thank you so much, talk to you soon", **place)
            assert len(await bench.settle(**place)) >= turns, "the person did not lift the stop"

    @_needs("credentials")
    async def test_a_bad_credential_stops_the_account_and_is_not_shown(
        self, bench: Bench, platform: Platform, shown_log: Callable[[], str]
    ) -> None:
        assert platform.bad_credential, 'set bad_credential, or add "credentials" to `lacks`'
        async with bench.started({**platform.account, **platform.bad_credential}):
            await bench.until(lambda: bench.health.state is not AccountState.CONNECTED, "the refusal")
            assert bench.health.state is AccountState.FAILED, "a refused login must raise AccountError"
            shown = f"{bench.health.problem}\n{shown_log()}"
        secrets = _secrets(bench)
        assert secrets, "declare credentials as pydantic.SecretStr"
        assert [secret for secret in secrets if secret in shown] == []

    async def test_logs_hold_no_message_text_and_no_secret(
        self, bench: Bench, platform: Platform, shown_log: Callable[[], str]
    ) -> None:
        bench.reply = Reply("Confidential answer")
        async with bench.connected(botLoopProtection={"maxEventsPerWindow": 1}):
            for sender in (platform.person, platform.bot, platform.bot):
                await bench.say(sender, "Confidential question")
            await bench.settle()
        assert "connected as" in shown_log(), "loopfuse's log is not being captured"
        assert [secret for secret in ("Confidential", *_secrets(bench)) if secret in shown_log()] == []


# One by one, since pytest-asyncio warns of its mark on a plain function. Its strict mode needs the mark.
for _, _check in inspect.getmembers(ChannelConformance, inspect.iscoroutinefunction):
    pytest.mark.asyncio(_check)


def _secrets(bench: Bench) -> list[str]:
    [account] = bench.config.accounts()
    values = (value for _, value in account.settings())
    return [value.get_secret_value() for value in values if isinstance(value, SecretStr) and value]
