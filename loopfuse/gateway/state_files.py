"""What the service writes to disk: the overlay, and the address at which it can be found."""

from __future__ import annotations

import hashlib
import json
import os
import tempfile
from pathlib import Path

from loopfuse.sdk.state import state_dir

_WILDCARDS = {"0.0.0.0": "127.0.0.1", "::": "::1"}


def write_atomically(file: Path, text: str) -> None:
    """Readers see the old text or the new, whole. Only the owner may read the file."""
    descriptor, name = tempfile.mkstemp(dir=file.parent, prefix=f".{file.name}.")
    try:
        with open(descriptor, "w", encoding="utf-8") as draft:
            draft.write(text)
            draft.flush()
            os.fsync(descriptor)
        os.replace(name, file)
    finally:
        Path(name).unlink(missing_ok=True)


def reachable_host(host: str) -> str:
    """Where a program on this machine finds a gateway that is bound to `host`."""
    return _WILDCARDS.get(host, host)


def record_address(config: Path | None, address: tuple[str, int]) -> None:
    host, port = address
    record = {
        "host": reachable_host(host),
        "port": port,
        "pid": os.getpid(),
        "config": config and str(config),
    }
    write_atomically(_address_file(config), json.dumps(record))


def forget_address(config: Path | None) -> None:
    """Unless another process has taken the record over."""
    file = _address_file(config)
    if json.loads(file.read_bytes())["pid"] == os.getpid():
        file.unlink()


def find_address(config: str | os.PathLike[str] | None) -> tuple[str, int] | None:
    """Where to reach the gateway that runs on this config file, or on none. One that was killed stays listed."""
    try:
        record = json.loads(_address_file(config).read_bytes())
    except FileNotFoundError:
        return None
    return record["host"], record["port"]


def recorded_configs() -> list[Path | None]:
    """What each gateway with a recorded address runs on."""
    records = (json.loads(file.read_bytes()) for file in sorted(_address_file(None).parent.glob("*.json")))
    return [record["config"] and Path(record["config"]) for record in records]


def _address_file(config: str | os.PathLike[str] | None) -> Path:
    name = "no-config"
    if config is not None:
        # The folder is resolved and the file is not, since it may be a link that is swapped on each change.
        file = Path(config).expanduser()
        name = hashlib.sha256(os.fsencode(file.parent.resolve() / file.name)).hexdigest()[:32]
    return state_dir("gateway", "addresses") / f"{name}.json"
