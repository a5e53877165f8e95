"""For tests that need a program which may not be installed."""

import os

import pytest


def skip_unless_ci(reason):
    """CI installs everything, so there a missing program is a failure."""
    if os.environ.get("CI") == "true":
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason)
