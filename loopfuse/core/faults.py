"""Describing a failure for the log."""

from __future__ import annotations

import traceback

_FRAMES = 6


def describe(error: BaseException) -> str:
    """The error's type and where it arose. Its text is left out: it often quotes a message or a secret."""
    walked = traceback.walk_tb(error.__traceback__)
    frames = [(frame, line) for frame, line in walked if not frame.f_code.co_filename.startswith("<frozen")]
    del frames[:-_FRAMES]
    places = (f"{frame.f_code.co_filename}:{line} in {frame.f_code.co_name}" for frame, line in frames[::-1])
    return f"{type(error).__name__} at {' < '.join(places)}" if frames else type(error).__name__
