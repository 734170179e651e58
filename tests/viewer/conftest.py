from contextlib import ExitStack

import httpx
import pytest

from robotmem.viewer import serving
from tests.doubles import WordEmbedder


@pytest.fixture
def memory(open_memory):
    return open_memory()


@pytest.fixture
def start(db, memory):
    """Starts a viewer on `db`, and gives its address."""
    with ExitStack() as stack:
        yield lambda **options: stack.enter_context(
            serving(db, **{"embedder": WordEmbedder()} | options)
        )


@pytest.fixture
def connect(start):
    """Starts a viewer, and gives a client for its address, which needs no certificates."""
    with ExitStack() as stack:
        yield lambda **options: stack.enter_context(
            httpx.Client(base_url=start(**options), trust_env=False, verify=False, timeout=60)
        )


@pytest.fixture
def client(connect):
    return connect()


@pytest.fixture
def read(client):
    return lambda name, **params: client.get(f"api/{name}", params=params).raise_for_status().json()
