"""The few things that loopfuse asks of a Redis or Valkey server, or of a cluster of them."""

from __future__ import annotations

import contextlib
import re
from collections.abc import AsyncIterator, Sequence
from typing import Any, NamedTuple

import msgpack
from redis import exceptions
from redis.asyncio import Redis, RedisCluster
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff

from loopfuse.core import faults
from loopfuse.core.shared.records import PREFIX, STAMP_BYTES

ANY_STAMP = b"*"

# Callers stop waiting long before this. It only decides when a connection is given up.
_SOCKET_SECONDS = 2.0
_SCAN_STEP = 500

# A missing key is no conflict, so a server that comes back empty is filled again from the processes.
# That is why a key's life is never shortened: it must outlive every older copy.
# Sent whole each time: a server that has restarted or failed over would not know it by its hash.
_COMPARE_AND_SET = f"""
local outcomes, last = {{}}, 0
for group, writes in ipairs(cmsgpack.unpack(ARGV[1])) do
  local first, conflict = last + 1, false
  last = last + #writes
  for i, write in ipairs(writes) do
    local held, seen = redis.call('GETRANGE', KEYS[first + i - 1], 0, {STAMP_BYTES - 1}), write[1]
    conflict = conflict or (held ~= '' and held ~= seen and seen ~= '{ANY_STAMP.decode()}')
  end
  outcomes[group] = {{}}
  for i, write in ipairs(writes) do
    local key, value = KEYS[first + i - 1], write[2]
    if conflict then
      outcomes[group][i] = redis.call('GET', key)
    elseif value ~= '' then
      redis.call('SET', key, value, 'PX', math.max(write[3], redis.call('PTTL', key)))
    end
  end
end
return outcomes""".encode()


class Write(NamedTuple):
    name: str
    seen: bytes  # the stamp of the value that this one was made from
    value: bytes  # empty to compare only
    lifetime_ms: int


Conflict = list[bytes | None]
"""The values that the server holds instead, in the order of the writes. Empty if they were made."""


class Server:
    def __init__(self, client: Any) -> None:
        self._client = client

    async def commit(self, groups: Sequence[Sequence[Write]]) -> list[Conflict]:
        """Make each group's writes, or none of them if another process wrote first. One round trip."""
        if not isinstance(self._client, RedisCluster):
            outcomes: list[Conflict] = await self._client.execute_command(*_command(groups))
            return outcomes
        # There a script reaches only one slot.
        pipeline = self._client.pipeline()
        for writes in groups:
            pipeline.execute_command(*_command([writes]))
        return [outcome for (outcome,) in await pipeline.execute()]

    async def probe(self) -> None:
        # Not PING, which a full or read-only server answers too.
        await self.commit([[Write(f"{PREFIX}probe", ANY_STAMP, b"1", 1000)]])

    async def values(self) -> list[bytes]:
        """Every record."""
        found = self._client.scan_iter(match=f"{PREFIX}{{*", count=_SCAN_STEP)
        names = list({name async for name in found})
        fetch = self._client.mget_nonatomic if isinstance(self._client, RedisCluster) else self._client.mget
        values = []
        for start in range(0, len(names), _SCAN_STEP):
            values += [value for value in await fetch(names[start : start + _SCAN_STEP]) if value]
        return values


def _command(groups: Sequence[Sequence[Write]]) -> tuple[Any, ...]:
    names = [write.name for writes in groups for write in writes]
    # As one argument, because the client's cost is per argument. Lua's reader knows no binary type.
    rest = msgpack.packb([[write[1:] for write in writes] for writes in groups], use_bin_type=False)
    return "EVAL", _COMPARE_AND_SET, len(names), *names, rest


@contextlib.asynccontextmanager
async def connect(url: str) -> AsyncIterator[Server]:
    scheme, _, rest = url.partition(":")
    url = f"{scheme.lower().replace('valkey', 'redis')}:{rest}"
    options: dict[str, Any] = {
        "socket_timeout": _SOCKET_SECONDS,
        "socket_connect_timeout": _SOCKET_SECONDS,
        # A commit that is sent again would conflict with itself, and its messages would count twice.
        "retry": Retry(NoBackoff(), 0),
        "protocol": 2,
    }
    async with Redis.from_url(url, **options) as client:
        try:
            await client.execute_command("CLUSTER SLOTS")  # type: ignore[no-untyped-call]
        except exceptions.ResponseError:
            yield Server(client)
            return
    async with RedisCluster.from_url(url, **options) as cluster:
        yield Server(cluster)


def explain(error: Exception) -> str:
    """Why the server cannot be used. What it quotes is left out, because that can be the password."""
    for kind, cause in _CAUSES:
        if isinstance(error, kind):
            return cause.format(error)
    if isinstance(error, exceptions.ResponseError):
        return "it answers: " + re.split("['`]", str(error))[0]
    return faults.describe(error)


_CAUSES = (
    (exceptions.AuthenticationError, "it refuses the user name or password in store.url"),
    (exceptions.NoPermissionError, "its user may not run EVAL on keys that start with loopfuse:"),
    (exceptions.ReadOnlyError, "it is a read-only replica"),
    (exceptions.OutOfMemoryError, "it is out of memory"),
    (exceptions.TimeoutError, "it does not answer"),
    (exceptions.ConnectionError, "{}"),  # the client's words: the host, the port and the system's error
)
