from contextlib import aclosing
from dataclasses import replace

import pytest

from model_layer import AllModelsFailedError, Endpoint, Gateway, Policy, Registry
from tests.support.fakes import HELLO


@pytest.fixture
async def registry(lab):
    async with aclosing(Registry({"lab": Endpoint(base_url=lab.url)})) as registry:
        yield registry


@pytest.fixture
def ask(registry):
    """One request to one model, through a gateway that asks once: the reply, or its error."""

    async def ask(spec="lab:m", request=HELLO, **changes):
        gateway = Gateway(Policy(primary=spec, max_attempts=1), registry)
        try:
            return await gateway.complete(replace(request, **changes))
        except AllModelsFailedError as error:
            raise error.causes[0] from None

    return ask
