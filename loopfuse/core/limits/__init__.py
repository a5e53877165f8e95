"""The gateway's limiters. Each works alone, in memory, on a monotonic clock, from any thread."""

from loopfuse.core.limits import addresses
from loopfuse.core.limits.addresses import ProxyRefused, client_address, client_key, is_loopback
from loopfuse.core.limits.auth import Attempt, AuthLimiter, LockedOut, Scope
from loopfuse.core.limits.limiters import Limiters
from loopfuse.core.limits.origin import normalise_origin
from loopfuse.core.limits.refusal import Lockout, Refusal
from loopfuse.core.limits.restart import RestartLimiter, RestartPlan
from loopfuse.core.limits.sessions import SessionLimiter
from loopfuse.core.limits.webhook import WebhookLimiter
from loopfuse.core.limits.writes import WriteLimiter, is_write

__all__ = [
    "Attempt",
    "AuthLimiter",
    "Limiters",
    "LockedOut",
    "Lockout",
    "ProxyRefused",
    "Refusal",
    "RestartLimiter",
    "RestartPlan",
    "Scope",
    "SessionLimiter",
    "WebhookLimiter",
    "WriteLimiter",
    "addresses",
    "client_address",
    "client_key",
    "is_loopback",
    "is_write",
    "normalise_origin",
]
