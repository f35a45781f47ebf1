from collections.abc import Iterator

import pytest

from rvp_sandbox import Isolation
from tests.sandbox.slot import Slot


@pytest.fixture(scope="module")
def isolation(tmp_path_factory) -> Iterator[Isolation]:
    isolation = Isolation(tmp_path_factory.mktemp("node") / "sandboxes")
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
