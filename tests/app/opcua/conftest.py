import pytest

from tests.support.programs.node_opcua import NodeOpcUa


@pytest.fixture(scope="session")
def node():
    with NodeOpcUa() as client:
        yield client
