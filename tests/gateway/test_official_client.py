"""OpenClaw's own npm client against the gateway."""

import asyncio
import json
import os
import shutil
from pathlib import Path

import jsonschema
import pytest

from tests.support.gateway import DEVICES, TOKEN, gateway_config, running_gateway
from tests.support.programs import skip_unless_ci

_HERE = Path(__file__).parent


@pytest.fixture
def client_folder():
    folder = Path(os.environ.get("LOOPFUSE_NODE_CLIENT") or _HERE.parents[1] / ".venv-node").absolute()
    if not (folder / "node_modules/@openclaw/gateway-client").is_dir():
        skip_unless_ci("@openclaw/gateway-client is not installed; in the checkout run: .ci/node-client")
    return folder


async def test_it_connects_patches_the_config_and_reads_its_lockout(tmp_path, client_folder):
    node = shutil.which("node", path=client_folder / "node/bin") or "node"
    async with running_gateway(tmp_path, gateway_config(auth={"devices": DEVICES})) as gateway:
        arguments = [client_folder, gateway.url.replace("http", "ws"), TOKEN, DEVICES["viewer"]["token"]]
        process = await asyncio.create_subprocess_exec(
            node, _HERE / "official_client.mjs", *arguments, stdout=asyncio.subprocess.PIPE
        )
        try:
            output, _ = await asyncio.wait_for(process.communicate(), 60)
        finally:
            if process.returncode is None:
                process.kill()
        assert process.returncode == 0
        assert gateway.service.config.gateway.auth.rate_limit.max_attempts == 3

    seen = json.loads(output)
    assert seen["patched"]["ok"] and seen["device"]["scopes"] == ["operator.read"]
    assert seen["guesses"] == ["AUTH_TOKEN_MISMATCH"] * 3
    assert (seen["locked"]["retryAfterMs"], seen["locked"]["details"]["code"]) == (
        120_000,
        "AUTH_RATE_LIMITED",
    )
    assert (seen["write"]["retryAfterMs"], seen["write"]["details"]["limit"]) == (60_000, "30 per 60s")
    schema = json.loads(
        (client_folder / "node_modules/@openclaw/gateway-protocol/protocol.schema.json").read_text()
    )
    jsonschema.Draft7Validator(schema["definitions"]["HelloOk"]).validate(seen["hello"])
