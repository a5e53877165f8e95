"""The few things that loopfuse asks of a Redis or Valkey server, or of a cluster of them."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import AsyncIterator, Iterable, Sequence
from typing import Any, NamedTuple

import msgpack
from redis import exceptions
from redis.asyncio import Redis, RedisCluster
from redis.asyncio.cluster import ClusterNode
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff

from loopfuse.core import faults
from loopfuse.core.shared.records import PREFIX, STAMP_BYTES

# Callers stop waiting long before this. It only decides when a connection is given up.
_SOCKET_SECONDS = 2.0
_SCAN_STEP = 1000
_TURN_MILLISECONDS = 200

# A missing key is no conflict, so a server that comes back empty is filled again from the processes.
# That is why a key's life is never shortened: it must outlive every older copy.
# A process that conflicts twice claims the conversation's next turn, or a nearer one could always beat it.
# Sent whole each time: a server that has restarted or failed over would not know it by its hash.
_COMPARE_AND_SET = f"""
local outcomes, me, turn = {{}}, ARGV[1], 1
for n, group in ipairs(cmsgpack.unpack(ARGV[2])) do
  local writes, claims_turn, whose = group[1], group[2], redis.call('GET', KEYS[turn])
  local conflict = whose and whose ~= me
  for i, write in ipairs(writes) do
    local held = redis.call('GETRANGE', KEYS[turn + i], 0, {STAMP_BYTES - 1})
    conflict = conflict or (held ~= '' and held ~= write[1])
  end
  outcomes[n] = {{}}
  for i, write in ipairs(writes) do
    local key, value = KEYS[turn + i], write[2]
    if conflict then
      outcomes[n][i] = redis.call('GET', key)
    elseif value ~= '' then
      redis.call('SET', key, value, 'PX', math.max(write[3], redis.call('PTTL', key)))
    end
  end
  if conflict and claims_turn and not whose then
    redis.call('SET', KEYS[turn], me, 'PX', {_TURN_MILLISECONDS})
  elseif whose and not conflict then
    redis.call('DEL', KEYS[turn])
  end
  turn = turn + #writes + 1
end
return outcomes""".encode()


class Write(NamedTuple):
    name: str
    seen: bytes  # the stamp of the value that this one was made from
    value: bytes  # empty to compare only
    lifetime_ms: int


class Group(NamedTuple):
    """One conversation's writes."""

    tag: str
    writes: Sequence[Write]
    claims_turn: bool = False


Conflict = list[bytes | None]
"""The values that the server holds instead, in the order of the writes. Empty if they were made."""


class Server:
    def __init__(self, client: Any) -> None:
        self._client = client
        self._me = os.urandom(8)

    async def commit(self, groups: Sequence[Group]) -> list[Conflict]:
        """Make each group's writes, or none of them if another process wrote first. One round trip."""
        if not isinstance(self._client, RedisCluster):
            outcomes: list[Conflict] = await self._client.execute_command(*self._command(groups))
            return outcomes
        # There a script reaches only one slot.
        return [outcome for (outcome,) in await self._each(self._command([group]) for group in groups)]

    async def probe(self, tags: Sequence[str]) -> None:
        """Write where these conversations live. Not PING, which a full or read-only server answers too."""
        await self.commit(
            [Group(tag, [Write(f"{PREFIX}probe:{tag}", b"1", b"1", 1000)]) for tag in tags or ["{any}"]]
        )

    async def stamps(self, names: Sequence[str]) -> list[bytes]:
        return await self._each(("GETRANGE", name, 0, STAMP_BYTES - 1) for name in names)

    async def names(self) -> list[bytes]:
        """Of every record."""
        return list({name async for name in self._client.scan_iter(match=f"{PREFIX}{{*", count=_SCAN_STEP)})

    async def values(self, names: Sequence[bytes]) -> list[bytes]:
        fetch = self._client.mget_nonatomic if isinstance(self._client, RedisCluster) else self._client.mget
        return [value for value in await fetch(names) if value]

    async def _each(self, commands: Iterable[tuple[Any, ...]]) -> list[Any]:
        pipeline = self._client.pipeline(transaction=False)
        for command in commands:
            pipeline.execute_command(*command)
        answers: list[Any] = await pipeline.execute()
        return answers

    def _command(self, groups: Sequence[Group]) -> tuple[Any, ...]:
        names, rest = [], []
        for tag, writes, claims_turn in groups:
            names += [f"{PREFIX}next:{tag}", *[write.name for write in writes]]
            rest.append(([write[1:] for write in writes], claims_turn))
        # As one argument, because the client's cost is per argument. Lua's reader knows no binary type.
        return "EVAL", _COMPARE_AND_SET, len(names), *names, self._me, msgpack.packb(rest, use_bin_type=False)


class Address:
    def __init__(self, url: str) -> None:
        scheme, _, rest = url.partition(":")
        self._url = f"{scheme.lower().replace('valkey', 'redis')}:{rest}"
        self._nodes: list[tuple[str, int]] = []  # of a cluster, in case the one in the URL fails

    @contextlib.asynccontextmanager
    async def connect(self) -> AsyncIterator[Server]:
        options: dict[str, Any] = {
            "socket_timeout": _SOCKET_SECONDS,
            "socket_connect_timeout": _SOCKET_SECONDS,
            # A commit that is sent again would conflict with itself, and its messages would count twice.
            "retry": Retry(NoBackoff(), 0),
            "protocol": 2,
        }
        if not self._nodes:
            async with Redis.from_url(self._url, **options) as client:
                if not await _is_cluster(client):
                    yield Server(client)
                    return
        known = [ClusterNode(*node) for node in self._nodes]
        options |= {"startup_nodes": known, "require_full_coverage": False}
        async with RedisCluster.from_url(self._url, **options) as cluster:
            self._nodes = [(node.host, int(node.port)) for node in cluster.get_nodes()]
            yield Server(cluster)


async def _is_cluster(client: Any) -> bool:
    try:
        await client.execute_command("CLUSTER SLOTS")
    except exceptions.ResponseError:
        return False
    return True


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
    (exceptions.NoPermissionError, "its user lacks a permission that docs/store.md lists"),
    (exceptions.ReadOnlyError, "it is a read-only replica"),
    (exceptions.OutOfMemoryError, "it is out of memory"),
    (exceptions.TimeoutError, "it does not answer"),
    (TimeoutError, "it does not answer"),
    (exceptions.ClusterError, "part of the cluster is down"),
    (exceptions.RedisClusterException, "the cluster cannot be reached"),
    (exceptions.ConnectionError, "{}"),  # the client's words: the host, the port and the system's error
)
