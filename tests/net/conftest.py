import pytest

from rvp_net.host import open_host
from tests.net.peers import new_identity, open_server


@pytest.fixture
async def server():
    async with open_server() as host:
        yield host


@pytest.fixture
async def client():
    async with open_host(new_identity()) as host:
        yield host
