import pytest

from tests.operations.conftest import new_world  # noqa: F401
from tests.support.servers.opensearch import run_opensearch


@pytest.fixture(scope="session")
def opensearch():
    with run_opensearch() as server:
        yield server
