import pytest

from tests.node.rig import open_node


@pytest.fixture
async def node(tmp_path):
    async with open_node(tmp_path / "node") as node:
        yield node


@pytest.fixture
async def holder(tmp_path):
    async with open_node(tmp_path / "holder") as node:
        yield node


@pytest.fixture
async def third(tmp_path):
    async with open_node(tmp_path / "third") as node:
        yield node
