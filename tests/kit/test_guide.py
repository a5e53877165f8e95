"""The SDK guide's tests, pasted into a project with no pytest settings."""

import os
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]

# What the guide leaves to its reader: a platform.
PLATFORM = """
from contextlib import nullcontext
from tests.kit.pigeon import Loft, Pigeon

def pigeon_platform():
    Pigeon.loft = Loft()
    return nullcontext(Pigeon.loft)
"""


def test_they_pass_in_pytests_default_mode(tmp_path):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/sdk.md").read_text(), re.DOTALL)
    conformance, responder = (code for code in blocks if "loopfuse.sdk.testing" in code)
    (tmp_path / "test_conformance.py").write_text(conformance)
    (tmp_path / "test_responder.py").write_text(responder)
    (tmp_path / "pigeon_server.py").write_text(PLATFORM)
    metadata = tmp_path / "loopfuse_pigeon-1.0.dist-info"
    metadata.mkdir()
    (metadata / "METADATA").write_text("Metadata-Version: 2.1\nName: loopfuse-pigeon\nVersion: 1.0\n")
    (metadata / "entry_points.txt").write_text("[loopfuse.channels]\npigeon = tests.kit.pigeon:Pigeon\n")

    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-v"],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(ROOT)},
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stdout
    for test in ("test_a_person_is_greeted", "test_a_fast_loop_is_stopped_and_a_person_is_answered"):
        assert f"{test} PASSED" in done.stdout
