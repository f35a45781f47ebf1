import pytest

from rvp_data.store import ChunkStore


@pytest.fixture
def store(tmp_path):
    return ChunkStore(tmp_path / "chunks")
