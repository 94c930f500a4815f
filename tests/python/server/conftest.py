import pytest

from support.server import Server


@pytest.fixture(scope="session")
def server(echo_model):
    """Tests share it, so they must leave it idle."""
    with Server(echo_model, "--max-num-seqs", 8) as running:
        yield running


@pytest.fixture(scope="session")
def client(server):
    with server.client() as connected:
        yield connected


@pytest.fixture(scope="session")
def toy_server(toy_model):
    with Server(toy_model, "--max-num-seqs", 8) as running:
        yield running


@pytest.fixture(scope="session")
def anthropic_client(server):
    with server.anthropic() as connected:
        yield connected
