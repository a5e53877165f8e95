"""One wrong credential each from many addresses: memory stays flat, locks hold, and nobody else is locked.

python -m benchmarks.limiter_flood [ADDRESSES]
"""

import logging
import sys
import tracemalloc
from dataclasses import dataclass

from loopfuse.core.limits import Limiters, Scope

SCOPE = Scope.SHARED_SECRET
LOCKED = [f"203.0.113.{number}" for number in range(100)]
BYSTANDER = "198.51.100.7"


@dataclass
class Reading:
    addresses: int
    entries: int
    megabytes: float
    locks_held: int
    others_refused: int


def address(number):
    """Every other one is IPv6, each in a /64 of its own."""
    if number % 2:
        return f"2001:db8:{number >> 16:x}:{number & 0xFFFF:x}::1"
    return f"10.{number >> 16 & 255}.{number >> 8 & 255}.{number & 255}"


def flood(addresses, readings=5):
    """Flood the auth and webhook limiters. The clock stands still, so that expiry frees nothing."""
    limiters = Limiters(clock=lambda: 0.0)

    def fail(client):
        limiters.auth.fail(client, SCOPE)
        limiters.webhook.fail(client)

    def refusals(client):
        return bool(limiters.auth.check(client, SCOPE)) + bool(limiters.webhook.check(client))

    for client in LOCKED * 20:
        fail(client)
    tracemalloc.start()
    try:
        refused = 0
        for number in range(1, addresses + 1):
            client = address(number)
            fail(client)
            refused += refusals(client)
            if number % (addresses // readings) == 0:
                yield Reading(
                    addresses=number,
                    entries=sum(limiters.sizes().values()),
                    megabytes=tracemalloc.get_traced_memory()[0] / 1e6,
                    locks_held=sum(map(refusals, LOCKED)),
                    others_refused=refused + refusals(BYSTANDER),
                )
    finally:
        tracemalloc.stop()


def main():
    logging.disable()
    print(f"addresses  entries     MB  locks held, of {2 * len(LOCKED)}  others refused")
    for row in flood(int(sys.argv[1]) if len(sys.argv) > 1 else 1_000_000):
        print(
            f"{row.addresses:9,}  {row.entries:7,}  {row.megabytes:5.1f}",
            f"{row.locks_held:19}  {row.others_refused:14}",
            flush=True,
        )


if __name__ == "__main__":
    main()
