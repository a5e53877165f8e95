import logging

import pytest

from tests.service.support import Rig


@pytest.fixture
def rig(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr("loopfuse.gateway.live_config.POLL_SECONDS", 0.01)
    monkeypatch.setattr("loopfuse.gateway.restart._POLL_SECONDS", 0.01)
    caplog.set_level(logging.INFO)
    return Rig(tmp_path)
