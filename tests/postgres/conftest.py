import pytest

from tests.postgres.server import OwnServer, new_stores, server_url


@pytest.fixture
def new_db():
    """Here, only on PostgreSQL."""
    with new_stores() as new_url:
        yield new_url


@pytest.fixture
def own_server():
    server_url()
    with OwnServer() as server:
        yield server
