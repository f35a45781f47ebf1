from collections.abc import Iterator
from contextlib import closing

import pytest

from rvp_sandbox import Isolation
from tests.harness.docker import GVISOR, docker_daemon
from tests.sandbox.slot import Slot

QUICK_UNDER_ALL = ("test_confinement", "test_limits")
"""Elsewhere, what runs under Docker or gVisor is in the slow tier."""


def pytest_generate_tests(metafunc):
    """A test that uses `backend`, through whichever fixture, runs under both unless it names its own."""
    if "backend" in metafunc.fixturenames:
        chosen = getattr(metafunc.function, "backends", ["bubblewrap", "docker"])
        slow = [] if metafunc.definition.path.stem in QUICK_UNDER_ALL else [pytest.mark.slow]
        cases = [pytest.param(name, marks=[] if name == "bubblewrap" else slow) for name in chosen]
        metafunc.parametrize("backend", cases, indirect=True, scope="module")


@pytest.fixture(scope="module")
def backend(request) -> str:
    return request.param


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    with docker_daemon(tmp_path_factory.getbasetemp()) as daemon:
        yield daemon


@pytest.fixture(scope="module")
def docker_options(backend, request):
    if backend == "bubblewrap":
        return None
    return request.getfixturevalue("daemon").options(GVISOR if backend == "gvisor" else None)


@pytest.fixture(scope="module")
def isolation(tmp_path_factory, docker_options) -> Iterator[Isolation]:
    isolation = Isolation(tmp_path_factory.mktemp("node") / "sandboxes", docker_options)
    yield isolation
    isolation.close()


@pytest.fixture
def open_slot(isolation):
    slots = []

    def open_slot(workdir=None, **limits) -> Slot:
        slots.append(Slot(isolation, workdir, **limits))
        return slots[-1]

    yield open_slot
    for slot in slots:
        slot.close()


@pytest.fixture
def slot(open_slot) -> Slot:
    return open_slot()


@pytest.fixture(scope="module")
def shared_slot(isolation) -> Iterator[Slot]:
    """For many small cases that neither stop nor close it, since a container is slow to start."""
    with closing(Slot(isolation)) as slot:
        yield slot


@pytest.fixture
def workdir(tmp_path):
    root = tmp_path / "workdir"
    (root / "lib/deep").mkdir(parents=True)
    (root / "lib/deep/data.txt").write_text("data\n")
    (root / "notes.txt").write_text("notes\n")
    (root / "notes.txt").chmod(0o444)
    (root / "tool").write_text("#!/bin/sh\necho tool\n")
    (root / "tool").chmod(0o555)
    (root / "link").symlink_to("notes.txt")
    return root
