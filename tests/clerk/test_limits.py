"""What one tenant can take of a gateway."""

from contextlib import ExitStack, suppress

import pytest
import trio

from rvp_clerk import errands, staging
from rvp_clerk.callers import Caller, Owner, Places
from rvp_clerk.contract import NewJob
from rvp_clerk.staging import Staging
from rvp_net.front.server import Refusal
from rvp_protocol.access import Login
from rvp_protocol.clerk import Setup
from rvp_protocol.errors import BadInput
from rvp_protocol.regions.cards import Door

MIB = 1 << 20
ANN = Owner("a-test-1", "ann")


@pytest.fixture
async def room(tmp_path, nursery):
    """Each user may have 4 MiB."""
    return Staging(tmp_path / "folders", 16 * MIB, nursery)


async def put(room, owner, folder, path, mib, breaks=False):
    async def parts():
        for _ in range(mib):
            yield bytes(MIB)
        if breaks:
            raise trio.BrokenResourceError

    with room.using(owner, folder.path.name):
        await room.put(folder, path, parts(), 0)


async def parts_of(size_bytes):
    yield bytes(size_bytes)


def has(room, folder):
    try:
        with room.using(folder.owner, folder.path.name):
            return True
    except Refusal:
        return False


async def test_a_file_that_is_too_large_or_cut_short_leaves_nothing(room, tmp_path):
    folder = room.make(ANN)
    await put(room, ANN, folder, "a/b", 1)
    with pytest.raises(Refusal, match="up to 4 MiB"):
        await put(room, ANN, folder, "a/b", 3)
    with pytest.raises(trio.BrokenResourceError):
        await put(room, ANN, folder, "c", 2, breaks=True)
    for path in "a", "a/b/c":
        with pytest.raises(BadInput, match="both a file and a folder"):
            await put(room, ANN, folder, path, 1)
    for _ in range(4):
        await put(room, ANN, folder, "a/b", 1)
    await put(room, ANN, folder, "c", 2)
    assert (folder.files, folder.size_bytes) == (2, 3 * MIB)
    assert sorted(path.name for path in tmp_path.rglob("*") if path.is_file()) == ["b", "c"]


async def test_empty_files_take_room_too(room):
    folder = room.make(ANN)
    with pytest.raises(Refusal):
        for number in range(4 * MIB // staging.ENTRY_BYTES):
            await put(room, ANN, folder, str(number), 0)


async def test_only_ones_own_idle_folders_make_way(room):
    other, old, new = room.make(Owner("project", "bob")), room.make(ANN), room.make(ANN)
    await put(room, other.owner, other, "file", 3)
    await put(room, ANN, old, "file", 2)
    await room.put(old, "more", parts_of(MIB // 2), 0)
    with room.using(ANN, old.path.name), pytest.raises(Refusal, match=r"room for 3\.2"):
        await put(room, ANN, new, "file", 1)
    await put(room, ANN, new, "file", 1)
    assert not has(room, old) and has(room, other) and has(room, new)


async def test_eight_users_who_take_all_that_they_can_leave_room_for_another(room):
    greedy = [room.make(Owner("project", name)) for name in "bcdefghi"]
    for folder in greedy * 2:
        with room.using(folder.owner, folder.path.name), suppress(Refusal):
            for _ in range(16 * 8):
                await room.put(folder, str(folder.files), parts_of(MIB // 8), 0)
    assert greedy[0].size_bytes > 3 * MIB
    folder = room.make(ANN)
    assert room.info(folder).most_bytes > 4 * MIB * 0.75**8
    await room.put(folder, "file", parts_of(MIB // 8), 0)


async def test_a_folder_expires_unless_it_is_in_use(room, mock_clock):
    idle, used = room.make(ANN), room.make(ANN)
    with room.using(ANN, used.path.name):
        mock_clock.jump(staging.KEPT_S + 1)
        room.expire()
    assert (has(room, idle), has(room, used)) == (False, True)


def test_no_user_takes_all_places():
    places = Places("things", 3, 2)
    with ExitStack() as held:
        for owner in ANN, Owner("another", "ann"), Owner("project", "bob"):
            held.enter_context(places.taken_by(owner))
        for owner, said in (ANN, "You have 2"), (Owner("project", "cy"), "gateway has 3"):
            with pytest.raises(Refusal, match=said):
                held.enter_context(places.taken_by(owner))
    with places.taken_by(ANN):
        pass


def test_seven_users_who_take_all_the_places_that_they_can_leave_one():
    places, taken = Places("things", 16, 4), []
    with ExitStack() as held:
        for name in "bcdefgh":
            with suppress(Refusal):
                for _ in range(16):
                    held.enter_context(places.taken_by(Owner("project", name)))
                    taken.append(name)
        held.enter_context(places.taken_by(ANN))
    assert "".join(taken) == "bbbbcccdddeefgh"


@pytest.mark.parametrize(
    ("limit", "said"), [("QUOTE_S", "took over"), ("MEMORY_BYTES", "memory"), (None, "full")]
)
async def test_an_errand_that_passes_a_limit_is_stopped(tmp_path, monkeypatch, limit, said):
    """Python takes for ever over this line of a .gitignore, and holds its lock meanwhile."""
    (folder := tmp_path / "folder").mkdir()
    (folder / ".gitignore").write_text("*a" * 30 + "b")
    (folder / ("a" * 200)).touch()
    (folder / "lines").write_text("item\n" * 1000)
    if limit:
        monkeypatch.setattr(errands, limit, 2)
    door, homes = Door("http://127.0.0.1:1"), tmp_path / "homes"
    running = errands.Errands(Setup("", 0, door, MIB if limit else 1000, ()), homes, tmp_path / "keys")
    stages = {"first": {"each_line": "lines"}, "second": {"workdir": "."}}
    order = NewJob(keys={"run": "true", "stages": stages})
    errand = errands.Errand(Caller(ANN, Login(door.url, "token"), frozenset()), order, only_quotes=True)
    assert said in (await running.run(errand, folder)).error
    assert not list(homes.iterdir())
