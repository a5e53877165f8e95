"""The keys that any level may set, as pydantic models. A field left out of the file is None."""

from __future__ import annotations

import re
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StrictBool,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    model_validator,
)
from pydantic.alias_generators import to_camel
from pydantic_core import PydanticCustomError


class Block(BaseModel):
    """An object that we share with OpenClaw: keys that are not ours are ignored."""

    # Built on first use, so that a small config pays only for the blocks it has.
    model_config = ConfigDict(
        alias_generator=to_camel, frozen=True, hide_input_in_errors=True, defer_build=True
    )


class ClosedBlock(Block):
    """An object in which every key must be ours."""

    model_config = ConfigDict(
        extra="forbid", json_schema_extra={"patternProperties": {r"^(_|//|\$include$)": {}}}
    )


def must_be(wanted: str) -> WrapValidator:
    """One plain message in place of pydantic's one per member of a union."""

    def check(value: Any, handler: ValidatorFunctionWrapHandler) -> Any:
        try:
            # `${NAME}` can only give text, so these two words stand for the booleans.
            return handler(value == "true" if value in ("true", "false") else value)
        except ValidationError:
            raise PydanticCustomError("must_be", "must be {wanted}", {"wanted": wanted}) from None

    return WrapValidator(check)


def _not_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise PydanticCustomError("number_type", "must be a number")
    return value


def _not_number(value: Any) -> Any:
    # To Python 0 is False, and a zero must not switch a rule off.
    if not isinstance(value, bool):
        raise PydanticCustomError("bool_type", "must be a boolean")
    return value


def _id(value: Any) -> str:
    if isinstance(value, bool) or not isinstance(value, str | int) or not str(value).strip():
        raise ValueError("must be an id in quotes")
    return str(value).strip()


def _import_path(value: str) -> str:
    module, _, function = value.partition(":")
    if not all(name.isidentifier() for name in (*module.split("."), *function.split("."))):
        raise ValueError('must be "module:function", such as "my_bot:answer"')
    return value


def is_url(text: str, *schemes: str) -> bool:
    try:
        parts = urlsplit(text)
        return parts.scheme in schemes and bool(parts.hostname) and parts.port != 0
    except ValueError:  # its text quotes the URL
        return False


def _http_url(value: str) -> str:
    if not is_url(value, "http", "https"):
        raise ValueError("must be an http:// or https:// address")
    return value


def _headers(headers: dict[str, str]) -> dict[str, str]:
    if not all(re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", name, re.ASCII) for name in headers):
        raise ValueError("a header's name may hold only letters, digits and hyphens")
    if not all(value.isprintable() for value in headers.values()):
        raise ValueError("a header's value must be one line of text")
    return headers


_Count = Annotated[int, Field(gt=0), BeforeValidator(_not_boolean)]
_Off = Annotated[Literal[False], BeforeValidator(_not_number)]

Flag = Annotated[StrictBool, must_be("true or false")]
Count = Annotated[_Count, must_be("a whole number above 0")]
Seconds = Annotated[
    float, Field(gt=0, allow_inf_nan=False), BeforeValidator(_not_boolean), must_be("a finite number above 0")
]
Turns = Annotated[_Count | _Off, must_be("a whole number above 0, or false for no limit")]
Ids = list[Annotated[str | int, BeforeValidator(_id)]]
AllowBots = Annotated[StrictBool | Literal["mentions"], must_be('true, false or "mentions"')]
Access = Annotated[
    Literal["open", "allowlist", "disabled", "pairing"], must_be('"open", "allowlist" or "disabled"')
]


def optional(description: str) -> Any:
    """A key that may be left out, but not be null: that could mean either "off" or "inherit"."""
    return Field(default_factory=lambda: None, description=description)


class LoopProtection(ClosedBlock):
    enabled: Flag = optional("false switches every rule off")
    max_events_per_window: Count = optional("Messages that one pair of bots may exchange in a window")
    window_seconds: Seconds = optional("The length of the window")
    cooldown_seconds: Seconds = optional("How long a pair that spent its budget is suppressed")
    max_bot_turns: Turns = optional("Turns in a thread since a person spoke there; false is off")
    max_stale_turns: Turns = optional("Turns in a row that say nothing new; false is off")
    exempt: Ids = optional("Senders that are never limited, such as alert feeds")
    dry_run: Flag = optional("Report what would be suppressed, and suppress nothing")
    notice: Flag = optional("Post one line when a loop is stopped")


class Responder(ClosedBlock):
    callable: Annotated[str, AfterValidator(_import_path)] = optional('A Python function: "module:function"')
    url: Annotated[str, AfterValidator(_http_url)] = optional("An HTTP endpoint")
    headers: Annotated[dict[str, str], AfterValidator(_headers)] = optional("Sent with each request to url")
    timeout_seconds: Seconds = optional("How long one answer may take")

    @model_validator(mode="after")
    def _one_kind(self) -> Responder:
        if bool(self.callable) == bool(self.url):
            raise ValueError("set exactly one of callable and url")
        if self.headers and not self.url:
            raise ValueError("headers go only with url; remove them")
        return self


class DirectMessages(Block):
    enabled: Flag = optional("false refuses every direct message")
    policy: Access = optional("The same as dmPolicy")
    allow_from: Ids = optional("The same as allowFrom")


class LevelKeys(Block):
    bot_loop_protection: LoopProtection = optional("The loop guard's limits; merged key by key")
    bots: Ids = optional("Senders that are bots although the platform does not say so")
    people: Ids = optional("Senders that are people although the platform calls them bots")
    allow_bots: AllowBots = optional('Whether bots are answered; "mentions" only when they mention us')
    require_mention: Flag = optional("In rooms, answer only messages that mention us")
    responder: Responder = optional("What writes the answers")
    enabled: Flag = optional("false switches this channel, account or room off")
    group_policy: Access = optional("Which rooms are answered")
    dm_policy: Access = optional("Whose direct messages are answered")
    allow_from: Ids = optional("Senders allowed in direct messages; in a room's entry, the same as users")
    group_allow_from: Ids = optional("Senders allowed in rooms")
    users: Ids = optional("Senders allowed in this room")
    dm: DirectMessages = optional("OpenClaw's other spelling of dmPolicy and allowFrom")
    allowlist_only: Flag = optional('Reads "open" as "allowlist"')


class RoomKeys(LevelKeys):
    account: Annotated[str | int, BeforeValidator(_id)] = optional("The only account this entry applies to")
    allow: Flag = optional("The same as enabled")
    auto_reply: Flag = optional("The opposite of requireMention")
    roles: Ids = optional("Cannot be checked: only senders in users are admitted")
