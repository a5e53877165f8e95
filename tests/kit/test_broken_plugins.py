"""The suite passes a sound plugin, and each of its checks fails a plugin with the fault that it looks for."""

import inspect
import logging
import uuid
from dataclasses import replace

import pytest

from loopfuse.sdk import AccountError, RetryError
from loopfuse.sdk.discovery import Plugins
from loopfuse.sdk.testing import ChannelConformance
from tests.kit.pigeon import TOKEN, Loft, Pigeon

log = logging.getLogger(__name__)


def misreading(**fields):
    """A plugin that gets these facts wrong. Each value is a function of the right facts."""

    class Misreading(Pigeon):
        def read(self, event, account):
            facts = super().read(event, account)
            return replace(facts, **{name: wrong(facts) for name, wrong in fields.items()})

    return Misreading


def misposting(change):
    class Misposting(Pigeon):
        def post(self, message):
            return super().post(change(message))

    return Misposting


def having(**methods):
    return type("Broken", (Pigeon,), {name: staticmethod(method) for name, method in methods.items()})


def logged(value, line):
    log.debug("%s", line)
    return value


class EagerImport(Pigeon):
    requires = ("hypothesis",)

    def __init__(self):
        import hypothesis  # noqa: F401


FAULTS = {
    "imports its library early": ("light_half", EagerImport),
    "leaves out the parent": ("config_level", misreading(parent=lambda f: None)),
    "takes people for bots": ("told_apart", misreading(sender_is_bot=lambda f: True)),
    "has two id spaces": ("told_apart", misreading(receiver=lambda f: "app-us")),
    "makes ids up": ("platforms_ids", misreading(id=lambda f: uuid.uuid4().hex)),
    "reads local time as UTC": ("timestamps", misreading(timestamp=lambda f: f.timestamp - 3600)),
    "always feels mentioned": ("only_a_mention", misreading(mentioned=lambda f: True)),
    "takes a thread for a room": ("thread_belongs", misreading(conversation=lambda f: f.thread or "loft")),
    "answers outside the thread": (
        "thread_belongs",
        misposting(lambda m: replace(m, to=replace(m.to, thread=None))),
    ),
    "answers a DM in public": (
        "direct_message",
        misposting(lambda m: replace(m, to=replace(m.to, conversation="loft"))),
    ),
    "takes an edit for news": ("an_edit", misreading(is_edit=lambda f: False)),
    "does not know itself": ("own_posts", misreading(sender=lambda f: f.sender.replace("us", "app-us"))),
    "drops ids": ("redelivery", misreading(id=lambda f: None)),
    "counts characters for bytes": ("long_reply", having(measure=len)),
    "does not escape": ("pings_only", having(escape=str)),
    "drops mentions": ("pings_only", misposting(lambda m: replace(m, mentions=()))),
    "takes bots for people": ("fast_loop", misreading(sender_is_bot=lambda f: False)),
    "puts raw payloads in the text": (
        "slow_polite_loop",
        misreading(
            text=lambda f: f.text + "".join(f" {chr(0x4E00 + int(f.id) * 50 + n)}" for n in range(40))
        ),
    ),
    "retries a bad token": ("bad_credential", having(refusal=lambda token: RetryError("refused"))),
    "shows a bad token": ("bad_credential", having(refusal=lambda token: AccountError(f"{token} refused"))),
    "logs what it hears": ("logs_hold", misreading(text=lambda f: logged(f.text, f.text))),
    "logs what it posts": ("logs_hold", misposting(lambda m: logged(m, m.text))),
    "logs its token": ("logs_hold", misposting(lambda m: logged(m, TOKEN))),
}


def checks(suite):
    return {name for name in dir(suite) if name.startswith("test_") and getattr(suite, name)}


class TestASoundPlugin(ChannelConformance):
    channel = "pigeon"

    @pytest.fixture
    def plugins(self):
        return Plugins({"pigeon": Pigeon()})

    @pytest.fixture
    def platform(self, plugin):
        plugin.loft = Loft()
        return plugin.loft


class TestBrokenPlugins(TestASoundPlugin):
    """Has the suite's fixtures, but runs each check by hand to see it fail."""

    @pytest.fixture
    def plugins(self, fault):
        return Plugins({"pigeon": FAULTS[fault][1]()})

    @pytest.mark.parametrize("fault", FAULTS)
    async def test_the_fault_is_caught(self, fault, request):
        [check] = (
            getattr(TestASoundPlugin(), name)
            for name in checks(ChannelConformance)
            if FAULTS[fault][0] in name
        )
        fixtures = {name: request.getfixturevalue(name) for name in inspect.signature(check).parameters}
        with pytest.raises(AssertionError) as failure:
            if inspect.isawaitable(running := check(**fixtures)):
                await running
        assert failure.traceback[-1].name == check.__name__, "it failed, but not on the check's own terms"


for _name in checks(ChannelConformance):
    setattr(TestBrokenPlugins, _name, None)


def test_every_check_is_shown_to_fail():
    assert all(any(part in name for part, _ in FAULTS.values()) for name in checks(ChannelConformance))


def test_what_a_platform_lacks_removes_checks_and_a_typo_is_refused():
    plain = type("Plain", (ChannelConformance,), {"lacks": ("edits",)})
    assert checks(ChannelConformance) - checks(plain) == {"test_an_edit_is_not_a_new_message"}
    assert checks(type("Richer", (plain,), {"lacks": ()})) == checks(ChannelConformance)
    with pytest.raises(ValueError, match=r"lacks has \['thread'\]; choose from .*threads"):
        type("Typo", (ChannelConformance,), {"lacks": ("thread",)})
