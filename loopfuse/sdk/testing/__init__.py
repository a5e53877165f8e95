"""The test kit for channel authors. Only `ChannelConformance` needs pytest and pytest-asyncio."""

from typing import TYPE_CHECKING

from loopfuse.sdk.testing.clock import ManualClock
from loopfuse.sdk.testing.platform import Platform, Posted
from loopfuse.sdk.testing.recording import RecordingChannel

if TYPE_CHECKING:
    from loopfuse.sdk.testing.conformance import ChannelConformance

__all__ = ["ChannelConformance", "ManualClock", "Platform", "Posted", "RecordingChannel"]


def __getattr__(name: str) -> object:
    if name != "ChannelConformance":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    import pytest

    pytest.register_assert_rewrite(f"{__name__}.conformance")
    from loopfuse.sdk.testing.conformance import ChannelConformance

    globals()[name] = ChannelConformance
    return ChannelConformance
