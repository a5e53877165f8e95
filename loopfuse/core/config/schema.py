"""The config's JSON Schema, for editors. Loading checks more: spelling, variables and plugins' keys."""

from __future__ import annotations

from typing import Any

from pydantic import ConfigDict

from loopfuse.core.config.blocks import Gateway, Hooks, Store
from loopfuse.core.config.keys import Block, LevelKeys, RoomKeys, optional


class Guild(RoomKeys):
    channels: dict[str, RoomKeys] = optional("The guild's rooms, by id")


class Account(LevelKeys):
    groups: dict[str, RoomKeys] = optional('Rooms by id, or "*"')
    rooms: dict[str, RoomKeys] = optional("The same as groups, on Matrix")
    channels: dict[str, RoomKeys] = optional("Rooms by id, on Slack")
    guilds: dict[str, Guild] = optional("Guilds by id, on Discord")


class Channel(Account):
    accounts: dict[str, Account] = optional("Accounts, by a name of your choice")


class Root(Block):
    model_config = ConfigDict(title="loopfuse config")

    channels: dict[str, Channel] = optional('Channels by name; "defaults" applies to all')
    store: Store = optional("Where the guard keeps its state")
    gateway: Gateway = optional("The service's listener")
    hooks: Hooks = optional("The service's HTTP hooks")


def json_schema() -> dict[str, Any]:
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **Root.model_json_schema()}
