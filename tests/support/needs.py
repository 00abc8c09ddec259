import os

import pytest


def need(condition, reason):
    """Skip a test whose program or model this machine lacks. CI must have them all."""
    if condition:
        return
    if os.environ.get("CI") == "true":
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason)
