import pytest

import rvp
from tests.client.harness import Tenant


@pytest.fixture(scope="session")
def shared_home(tmp_path_factory):
    """A local network of two nodes with one slot each."""
    home = tmp_path_factory.mktemp("home")
    owner = Tenant(home, home)
    try:
        owner.run("local", "up", "--cpus", "1")
        yield home
    finally:
        owner.run("local", "down")


@pytest.fixture
def network(shared_home, tmp_path, monkeypatch):
    """Jobs that a test leaves running would take the slots of the next."""
    monkeypatch.setenv("RVP_HOME", str(shared_home))
    monkeypatch.delenv("RVP_TRACKER", raising=False)
    monkeypatch.delenv("RVP_TOKEN", raising=False)
    monkeypatch.chdir(tmp_path)
    with rvp.connect(profile="local") as network:
        yield network
        for job in network.jobs():
            if not job.state.ended:
                network.job(job.id).cancel()
        if latest := next(network.jobs(), None):
            network.job(latest.id).wait()


@pytest.fixture
def tenant(shared_home, network, tmp_path):
    return Tenant(shared_home, tmp_path)


@pytest.fixture
def newcomer(tmp_path):
    """A tenant with an empty home."""
    return Tenant(tmp_path / "home", tmp_path)
