"""What a release has stored must open in every later one. format-1.json was written by format 1."""

import json
from pathlib import Path

import pytest

from loopfuse import Reason
from loopfuse.core.policy import Limits
from loopfuse.core.shared import records
from loopfuse.core.verdict import Verdict
from tests.support.messages import bot

STORED = json.loads(Path(__file__).with_name("format-1.json").read_text())


@pytest.mark.parametrize("layout", records.LAYOUTS, ids=lambda layout: layout.kind.__name__)
def test_every_field_of_a_record_is_stored(layout):
    left_out = set(layout.kind.__slots__) - {*layout.names, "stamp", "was_used"}
    assert not left_out or layout.kind in (Limits, Verdict)


def test_stored_records_open_whole():
    for name, value in STORED["records"].items():
        key, record = records.decode(bytes.fromhex(value))
        encoder = records.Encoder()
        assert (encoder.name(key), encoder.value(key, record, record.stamp).hex()) == (name, value)


def test_stored_stops_still_hold(process, server, clock):
    server.client.mset({name: bytes.fromhex(value) for name, value in STORED["records"].items()})
    clock.now = STORED["now"]
    guard = process()
    assert guard.check(bot("A", text="Thank you.")).reason is Reason.STALE_TURNS
    assert guard.check(bot("B")).retry_after == 60
