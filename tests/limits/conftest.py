import pytest

from tests.support.messages import Clock


@pytest.fixture
def clock():
    # Where a monotonic clock stands soon after boot: floats there resolve far less than a millisecond.
    return Clock(1000.0)
