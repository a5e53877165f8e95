import json
from typing import NamedTuple

import pytest

from loopfuse.cli import app


class Done(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def report(self):
        assert self.code == 0, self.err
        return json.loads(self.out)


@pytest.fixture
def replay(capsys, monkeypatch):
    """Runs the command, by default with --json."""
    monkeypatch.setenv("COLUMNS", "120")

    def run(*arguments, text=False):
        words = ["replay", *map(str, arguments), *["--json"] * (not text)]
        return Done(app(words, result_action="return_value"), *capsys.readouterr())

    return run
