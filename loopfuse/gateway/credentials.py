"""The gateway's secrets: where they come from, and how a guess is compared with them."""

from __future__ import annotations

import contextlib
import hashlib
import hmac
import logging
import os
import secrets
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

from loopfuse.core.config import Config, ConfigError
from loopfuse.core.config.document import read_text
from loopfuse.core.config.problems import KeyPath, dotted, located
from loopfuse.gateway.methods import ADMIN, with_included
from loopfuse.gateway.redaction import REDACTED
from loopfuse.sdk.state import state_dir

log = logging.getLogger("loopfuse.gateway")

_AUTH = ("gateway", "auth")
_KINDS = ("token", "password")


def digest(secret: str) -> bytes:
    """Secrets are compared as digests, so that the time taken does not depend on their length either."""
    return hashlib.sha256(secret.encode("utf-8", "surrogatepass")).digest()


def matches(guess: str, expected: bytes) -> bool:
    return hmac.compare_digest(digest(guess), expected)


@dataclass(frozen=True, slots=True)
class Grant:
    """A secret, and what it allows. A session lasts while its grant is among the credentials."""

    device_id: str | None  # None for the shared secret
    secret: bytes = field(repr=False)
    scopes: frozenset[str]


@dataclass(frozen=True, slots=True)
class Credentials:
    """Digests of everything that the gateway accepts."""

    kind: str  # what the shared secret is called: "token" or "password"
    shared: Grant
    devices: tuple[Grant, ...]
    hooks: bytes | None = field(repr=False)  # None while hooks are off
    file: Path | None  # holds the shared secret when the config gives none

    def __contains__(self, grant: Grant) -> bool:
        return grant == self.shared or grant in self.devices


def load_credentials(config: Config, earlier: Credentials | None = None) -> Credentials:
    """Makes the secret file if the config has no secret. Raises `ConfigError`.

    The secret of `earlier` outlasts the deletion of its file.
    """
    kind, secret = _configured_secret(config)
    if secret is not None:
        file, shared = None, digest(secret)
    elif earlier and earlier.file and not earlier.file.exists():
        file, shared = earlier.file, earlier.shared.secret
        log.warning("%s is gone; its secret holds until a restart makes a new one", file)
    else:
        file = secret_file(create=True)
        shared = digest(_read_secret(file))
    grant = Grant(None, shared, with_included([ADMIN]))
    return Credentials(kind, grant, *_other_credentials(config, shared), file)


def check_credentials(config: Config) -> None:
    """Raise `ConfigError` if the gateway must not run on this config. Makes no secret."""
    secret = _existing_secret(config)
    _other_credentials(config, None if secret is None else digest(secret))


def find_secret(config: Config) -> str:
    """The secret that a client of this config's gateway sends. Raises `ConfigError` if there is none yet."""
    if (secret := _existing_secret(config)) is None:
        raise ConfigError(
            f"gateway.auth has no secret and {secret_file()} does not exist; "
            "start the gateway with `loopfuse run`, or name the config that it runs on"
        )
    return secret


def secret_file(*, create: bool = False) -> Path:
    try:
        file = state_dir("gateway") / "token"
        if create and not file.exists():
            # Written aside and linked, so that two gateways starting at once agree on one whole secret.
            with tempfile.NamedTemporaryFile("w", dir=file.parent) as draft:
                print(secrets.token_hex(32), file=draft, flush=True)
                with contextlib.suppress(FileExistsError):
                    os.link(draft.name, file)
        elif create:
            file.chmod(0o600)
    except OSError as error:
        raise ConfigError(
            f"cannot keep a gateway secret at {error.filename} ({error.strerror}); "
            "set gateway.auth.token, or point LOOPFUSE_STATE_DIR at a folder that you can write to"
        ) from None
    return file


def _read_secret(file: Path) -> str:
    if not (secret := read_text(file).strip()):
        raise ConfigError(located(file, (), "is empty; delete it, and a new secret is made"))
    return secret


def _existing_secret(config: Config) -> str | None:
    _, secret = _configured_secret(config)
    if secret is None and (file := secret_file()).exists():
        return _read_secret(file)
    return secret


def _configured_secret(config: Config) -> tuple[str, str | None]:
    """The modes "none" and "trusted-proxy" count as no mode, so they too end with a secret."""
    auth = config.gateway.auth
    kinds = [kind for kind in _KINDS if kind == auth.mode] or _KINDS
    found = {kind: getattr(auth, kind) for kind in kinds if getattr(auth, kind) is not None}
    if not found:
        variables = {kind: f"OPENCLAW_GATEWAY_{kind.upper()}" for kind in kinds}
        found = {kind: f"${{{name}}}" for kind, name in variables.items() if os.environ.get(name)}
    if len(found) > 1:
        raise _error(config, (*_AUTH, "mode"), 'set it to "token" or "password", since both secrets are set')
    for kind, written in found.items():
        return kind, _resolve(config, written, (*_AUTH, kind))
    return kinds[0], None


def _other_credentials(config: Config, shared: bytes | None) -> tuple[tuple[Grant, ...], bytes | None]:
    owners = {shared: "the gateway's secret"}

    def distinct(written: object, path: KeyPath) -> bytes:
        secret = digest(_resolve(config, written, path))
        if secret in owners:
            raise _error(config, path, f"must differ from {owners[secret]}, or either would open both")
        owners[secret] = dotted(path)
        return secret

    devices = tuple(
        Grant(name, distinct(device.token, (*_AUTH, "devices", name, "token")), with_included(device.scopes))
        for name, device in config.gateway.auth.devices.items()
    )
    return devices, distinct(config.hooks.token, ("hooks", "token")) if config.hooks.enabled else None


def _resolve(config: Config, written: object, path: KeyPath) -> str:
    # HTTP drops the spaces around a header's value, so they cannot be part of a secret.
    secret = config.resolve_secret(written, ".".join(map(str, path))).strip()
    if secret in ("", REDACTED):
        raise _error(config, path, "is blank or a placeholder; set a real secret")
    return secret


def _error(config: Config, path: KeyPath, message: str) -> ConfigError:
    return ConfigError(located(config.path, path, message))
