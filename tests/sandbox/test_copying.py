"""Trees in and out of a running task. Python's tarfile is the other side, as it is in the client."""

import io
import os
import random
import tarfile
from pathlib import Path

import pytest

from tests.sandbox.slot import MIB, also_gvisor, only_bubblewrap
from tests.sandbox.visit import Said, finish, read_until, visiting

DONE = Said(0, b"", "")


@pytest.fixture(scope="module")
def task(isolation):
    with visiting(isolation, disk_bytes=32 * MIB) as visit:
        yield visit


def archive_of(files: dict[str, bytes], kind=tarfile.GNU_FORMAT) -> bytes:
    """A name that ends in a slash is a folder."""
    with tarfile.open(fileobj=(data := io.BytesIO()), mode="w|", format=kind) as tar:
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            entry.size, entry.type = len(content), tarfile.DIRTYPE if name.endswith("/") else tarfile.REGTYPE
            tar.addfile(entry, io.BytesIO(content))
    return data.getvalue()


async def copy_in(task, path, archive) -> Said:
    return await finish(await task.entrance.unpack(path), archive)


async def copy_out(task, path) -> Said:
    return await finish(await task.entrance.pack(path))


async def names(task, path) -> list[str]:
    said = await copy_out(task, path)
    with tarfile.open(fileobj=io.BytesIO(said.stdout)) as tar:
        return tar.getnames()


def grow_tree(root: Path, rng: random.Random) -> None:
    folders = [root]
    root.mkdir()
    for number in range(120):
        name = rng.choice(
            ["a", "with space", "日本語", "-n\n", os.fsdecode(b"\xff"), "x" * rng.randrange(80, 240)]
        )
        path = rng.choice(folders) / f"{name}{number}"
        if number % 10 == 0:
            path.mkdir()
            folders.append(path)
        elif number % 10 == 1:
            path.symlink_to("t" * rng.choice([1, 99, 100, 101, 600]))
        else:
            path.write_bytes(rng.randbytes(rng.choice([0, 1, 511, 512, 513, 65536, 200_000])))
            path.chmod(rng.choice([0o644, 0o755, 0o400]))
            os.utime(path, (0, rng.randrange(2**31)))
    os.link(path, root / "second name")
    for length in range(90, 100):  # Around the longest name that fits in a header.
        (root / ("n" * length)).touch()


def describe(root: Path) -> dict:
    def of(path):
        if path.is_symlink():
            return os.readlink(path)
        status = path.stat()
        return status.st_mode if path.is_dir() else (path.read_bytes(), status.st_mode, int(status.st_mtime))

    # In Python 3.11.2, `rglob` follows links, and fails on the long ones.
    paths = (Path(folder, name) for folder, folders, files in os.walk(root) for name in folders + files)
    return {path.relative_to(root): of(path) for path in paths}


async def check_round_trip(task, folder: Path):
    grow_tree(folder / "tree", random.Random(9))
    with tarfile.open(fileobj=(data := io.BytesIO()), mode="w|", format=tarfile.GNU_FORMAT) as tar:
        tar.add(folder / "tree", "tree")
    for _ in ("new", "over itself"):
        assert await copy_in(task, "/tmp", data.getvalue()) == DONE
    said = await copy_out(task, "/tmp/tree")
    assert (said.exit_code, said.stderr) == (0, "")
    with tarfile.open(fileobj=io.BytesIO(said.stdout), mode="r|") as tar:
        tar.extraction_filter = lambda entry, _: entry  # As an argument, it needs Python 3.11.4.
        tar.extractall(folder / "back")
    assert describe(folder / "back/tree") == describe(folder / "tree")


@also_gvisor
async def test_a_tree_comes_back_as_it_went_in(task, tmp_path):
    await check_round_trip(task, tmp_path)


@only_bubblewrap
async def test_paths_mean_what_they_do_to_cp(task):
    file, tree = archive_of({"f": b"1"}), archive_of({"d/": b"", "d/f": b"2"})
    content = archive_of({"./": b"", "./g": b"3"})
    for path, archive in [
        ("paths/made/", file),
        ("paths", file),
        ("paths/renamed", file),
        ("/job/paths/new", tree),
        ("paths/new", tree),
        ("paths/made", content),
    ]:
        assert await copy_in(task, path, archive) == DONE
    below = ["f", "made", "made/f", "made/g", "new", "new/d", "new/d/f", "new/f", "renamed"]
    for path, top in ("paths", "paths"), ("/job/paths//", "paths"), ("paths/.", "."), ("paths/new/..", "."):
        assert await names(task, path) == [top, *(f"{top}/{name}" for name in below)]
    await task.sh("ln -s paths/made latest")
    assert await names(task, "latest") == ["latest", "latest/f", "latest/g"]


@only_bubblewrap
@pytest.mark.parametrize(
    ("path", "archive", "why"),
    [
        ("/in", archive_of({"f": b"1"}), "Read-only file system"),
        ("missing/f", archive_of({"f": b"1"}), "No such file or directory"),
        ("", archive_of({"f": b"1"}), "No such file or directory"),
        ("/etc/passwd", archive_of({"d/": b""}), "File exists"),
        ("two", archive_of({"f": b"1", "g": b"2"}), "only into a folder"),
        ("/tmp", archive_of({"../out/f": b"1"}), "leads out of it"),
        ("/tmp", archive_of({"/out/f": b"1"}), "leads out of it"),
        ("/tmp", archive_of({"f" * 5000: b"1"}), "File name too long"),
        ("/tmp", archive_of({"f": b"1"}, tarfile.PAX_FORMAT), "GNU tar's format"),
        ("/tmp", b"", "cut short"),
    ],
    ids=range(10),
)
async def test_a_copy_in_that_fails_says_why(task, path, archive, why):
    said = await copy_in(task, path, archive)
    assert said.exit_code == 1
    assert why in said.stderr


@only_bubblewrap
async def test_a_copy_that_is_cut_short_or_too_large_spoils_nothing(task):
    await task.sh("mkdir kept; echo old >kept/f")
    archive = archive_of({"f": bytes(MIB)})
    assert "cut short" in (await copy_in(task, "kept", archive[: MIB // 2])).stderr
    assert "no room" in (await copy_in(task, "kept", archive_of({"f": bytes(33 * MIB)}))).stderr
    async with await task.entrance.unpack("kept") as process:
        await process.stdin.send_all(archive[: MIB // 2])
    assert await task.sh('until test "$(ls -A kept)" = f; do sleep 0.01; done; cat kept/f') == "old\n"


@only_bubblewrap
async def test_a_copy_knows_the_room_that_the_last_one_took_or_a_command_freed(task):
    archive = archive_of({"f": bytes(17 * MIB)})
    assert await copy_in(task, "first", archive) == DONE
    assert "no room" in (await copy_in(task, "second", archive)).stderr
    await task.sh("rm first")
    assert await copy_in(task, "second", archive) == DONE
    await task.sh("rm second")


@only_bubblewrap
async def test_what_cannot_be_read_is_named_and_the_rest_is_copied(task):
    assert await copy_out(task, "none") == Said(
        1, b"", "rvp: can't copy 'none': No such file or directory.\n"
    )
    assert "no file or folder" in (await copy_out(task, "/dev/zero")).stderr
    assert "no size" in (await copy_out(task, "/proc/meminfo")).stderr
    await task.sh("mkdir /dev/shm/odd; cd /dev/shm/odd; mkfifo a; touch b c; chmod 0 b")
    said = await copy_out(task, "/dev/shm/odd")
    assert said.exit_code == 1
    assert said.stderr.splitlines() == [
        "rvp: left out '/dev/shm/odd/a', which is no file, folder or link.",
        "rvp: can't copy '/dev/shm/odd/b': Permission denied.",
    ]
    assert await names(task, "/dev/shm/odd") == ["odd", "odd/c"]


@only_bubblewrap
async def test_links_lead_to_the_tasks_files_and_never_the_hosts(task, tmp_path):
    (tmp_path / "key").write_text("secret")
    await task.sh(f"ln -s {tmp_path} host")
    assert "No such file" in (await copy_out(task, "host/key")).stderr
    assert (await copy_in(task, "host/key", archive_of({"f": b"1"}))).exit_code == 1
    assert (tmp_path / "key").read_text() == "secret"


@only_bubblewrap
async def test_a_huge_file_has_its_size_and_one_that_shrinks_is_not_padded(isolation):
    with visiting(isolation, disk_bytes=1 << 40) as visit:
        await visit.sh("truncate -s 9G /dev/shm/huge")
        process = await visit.entrance.pack("/dev/shm/huge")
        header = await read_until(process.stdout, bytes(512))
        assert tarfile.TarInfo.frombuf(header[:512], "utf-8", "strict").size == 9 << 30
        await visit.sh("truncate -s 0 /dev/shm/huge")
        said = await finish(process)
        assert said.exit_code == 1
        assert "it shrank" in said.stderr
