from contextlib import aclosing

import pytest

from model_layer import Endpoint, Registry
from tests.support.fakes import HELLO


@pytest.fixture
async def registry(lab):
    async with aclosing(Registry({"lab": Endpoint(base_url=lab.url)})) as registry:
        yield registry


@pytest.fixture
def ask(registry):
    """One request to one model, with no gateway: all its events."""

    async def ask(spec="lab:m", request=HELLO):
        return [event async for event in registry.resolve(spec).stream(request)]

    return ask
