import os

import pytest
from hypothesis import settings

from tests.support.stores import each_store  # noqa: F401 - a fixture

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

_FOREIGN_PREFIXES = ("MATRIX_", "DISCORD_", "SLACK_", "TELEGRAM_", "GOOGLE_", "OPENCLAW_")


@pytest.fixture(autouse=True)
def isolated_environment(monkeypatch, tmp_path_factory):
    """No test may pick up a real credential, leave through a proxy or write to the user's state."""
    for name in list(os.environ):
        if name.startswith(_FOREIGN_PREFIXES) or name.upper() in ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"):
            monkeypatch.delenv(name)
    monkeypatch.delenv("PYTEST_ADDOPTS", raising=False)  # some tests run a pytest of their own
    monkeypatch.setenv("LOOPFUSE_STATE_DIR", str(tmp_path_factory.mktemp("state")))
