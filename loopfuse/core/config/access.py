"""Access policy: who may reach an account, and the config line that would let a refused sender in."""

from __future__ import annotations

from collections.abc import Mapping

from loopfuse.core.config.ids import ANY
from loopfuse.core.config.levels import Level, Setting
from loopfuse.core.config.lookup import AccountTable, Resolved
from loopfuse.core.config.problems import dotted, quoted
from loopfuse.core.facts import Facts


def access_policy(key: str, table: AccountTable, here: Resolved) -> str:
    """The value of "groupPolicy" or "dmPolicy" that is in force."""
    # Writing a list of senders asks for an allowlist, even on a channel that is open by default.
    is_open = table.channel.shape.open_by_default and not (key == "dmPolicy" and "allowFrom" in here.settings)
    policy: str = here.get(key, "open" if is_open else "allowlist")
    return "allowlist" if policy == "open" and here.get("allowlistOnly") else policy


def refusal(table: AccountTable, here: Resolved, facts: Facts) -> str | None:
    if table.switched_off:
        return _switch(f"Account {quoted(facts.account)} is", table.switched_off.settings["enabled"], "true")
    return _direct_refusal(table, here, facts) if facts.is_direct else _room_refusal(table, here, facts)


def _direct_refusal(table: AccountTable, here: Resolved, facts: Facts) -> str | None:
    settings = here.settings
    if "dm.blocked" in settings:
        return _unenforceable(settings["dm.blocked"])
    if here.get("dm.enabled") is False:
        return _switch("Direct messages are", settings["dm.enabled"], "true")
    policy = access_policy("dmPolicy", table, here)
    if policy == "disabled":
        return _switch("Direct messages are", settings["dmPolicy"], '"allowlist"')
    if policy == "allowlist" and "allowFrom" not in settings:
        sender = quoted(facts.sender)
        fix = f"add allowFrom: [{sender}] to {dotted(table.home.path)}"
        return f"Sender {sender} may not send direct messages; to allow it, {fix}."
    if policy == "allowlist" and (refused := _sender_refusal(settings["allowFrom"], facts)):
        return refused
    # On some platforms a direct chat is a room with an id. An entry for that id can narrow access further.
    return next(filter(None, (_restriction(level.settings, facts) for level in here.own)), None)


def _room_refusal(table: AccountTable, here: Resolved, facts: Facts) -> str | None:
    if refused := _restriction(here.settings, facts):
        return refused
    if not here.listed and access_policy("groupPolicy", table, here) == "allowlist":
        rooms, room = table.channel.shape.rooms, quoted(facts.conversation)
        line = f"{rooms.key}: {{ {room}: {{}} }}"
        if rooms.parent_key:
            line = f"{rooms.parent_key}: {{ {quoted(facts.parent or ANY)}: {{ {line} }} }}"
        return f"Room {room} is not on the allowlist; to allow it, add {line} to {dotted(table.home.path)}."
    for level in here.unmatched:
        if _restriction(level.settings, facts):
            return _unmatched(level, facts)
    return None


def _restriction(settings: Mapping[str, Setting], facts: Facts) -> str | None:
    if "rooms.blocked" in settings:
        return _unenforceable(settings["rooms.blocked"])
    if (enabled := settings.get("room.enabled")) and not enabled.value:
        return _switch(f"Room {quoted(facts.conversation)} is", enabled, "true")
    if (policy := settings.get("groupPolicy")) and policy.value == "disabled":
        return _switch("Rooms are", policy, '"allowlist"')
    users, roles = settings.get("users"), settings.get("roles")
    # Roles in a room or guild narrow the channel's wider list, so only a list that is as close can admit.
    if roles and roles.value and not (users and users.level in ("room", "guild")):
        fix = f"add users: [{quoted(facts.sender)}] to {dotted(roles.path[:-1])}"
        return f"Roles cannot be checked; to allow this sender, {fix}."
    return _sender_refusal(users, facts) if users else None


def _sender_refusal(allowed: Setting, facts: Facts) -> str | None:
    if facts.sender in allowed.value or ANY in allowed.value:
        return None
    sender = quoted(facts.sender)
    return f"Sender {sender} is not on the allowlist; to allow it, add {sender} to {dotted(allowed.path)}."


def _switch(subject: str, setting: Setting, value: str) -> str:
    return f"{subject} switched off; to allow this message, set {dotted(setting.path)}: {value}."


def _unenforceable(setting: Setting) -> str:
    return f"The restriction in {dotted(setting.path)} cannot be enforced; to allow this message, remove it."


def _unmatched(level: Level, facts: Facts) -> str:
    return (
        f"Room {quoted(facts.conversation)} may be the one that {dotted(level.path)} restricts by name; "
        "to allow it, replace that name with an id."
    )
