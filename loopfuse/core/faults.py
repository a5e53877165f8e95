"""Describing a failure for the log."""

from __future__ import annotations

import shlex
import sys
import traceback

_FRAMES = 6


def install_hint(missing: str | None, package: str, extra: str) -> str:
    # This interpreter's pip: any other would not find the package installed, and fetch a namesake.
    return (
        f'needs {missing}; install it with: {shlex.quote(sys.executable)} -m pip install "{package}[{extra}]"'
    )


def describe(error: BaseException) -> str:
    """The error's type and where it arose. Its text is left out: it often quotes a message or a secret."""
    walked = traceback.walk_tb(error.__traceback__)
    frames = [(frame, line) for frame, line in walked if not frame.f_code.co_filename.startswith("<frozen")]
    del frames[:-_FRAMES]
    places = (f"{frame.f_code.co_filename}:{line} in {frame.f_code.co_name}" for frame, line in frames[::-1])
    return f"{type(error).__name__} at {' < '.join(places)}" if frames else type(error).__name__
