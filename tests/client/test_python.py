"""`import rvp`, blocking and async."""

import hashlib
import os

import pytest
import trio

import rvp
from tests.client.harness import eventually, read_files, write_files


def test_every_public_name_exists():
    assert all(getattr(rvp, name) for name in rvp.__all__)
    with pytest.raises(AttributeError):
        _ = rvp.conect


def test_results_have_their_items_and_outlive_the_network(network, tmp_path):
    write_files(tmp_path, {"books/b/é.txt": "one two", "books/a.txt": "three"})
    steps = set()
    with rvp.connect() as own:
        job = own.submit(
            ["wc", "-w", "{}"],
            inputs={"books": tmp_path / "books"},
            each_file="books",
            on_progress=lambda progress: steps.add(progress.step),
        )
        tasks = list(job.results())
    assert steps == {"reading", "uploading"}
    assert [(task.item, task.stdout) for task in tasks] == [
        ("/in/books/a.txt", "1 /in/books/a.txt\n"),
        ("/in/books/b/é.txt", "2 /in/books/b/é.txt\n"),
    ]
    with pytest.raises(rvp.RvpError, match="closed"):
        job.status()
    assert [task.item for task in network.job(job.id).results()] == [task.item for task in tasks]


def test_batches_of_lines_are_what_the_tasks_saw(network, tmp_path):
    write_files(tmp_path, {"items": "".join(f"line {number}\n" for number in range(25))})
    script = 'echo "${RVP_ITEM-unset}"; cat $RVP_ITEMS'
    tasks = list(network.submit(script, each_line="items", batch=10).results())
    assert [len(task.items) for task in tasks] == [10, 10, 5]
    assert all(task.stdout.splitlines() == ["unset", *task.items] for task in tasks)
    assert [task.item for task in tasks] == [None] * 3


def test_tasks_without_a_result_are_results_too(network):
    stages = {
        "after": {"run": "true", "needs": "first", "array": range(5, 7)},
        "first": {"run": "printf 'bad \\377' >&2; exit $RVP_TASK", "array": "0-1"},
    }
    job = network.submit(stages=stages)
    tasks = list(job.results())
    assert [(task.stage, task.task, task.state, task.exit_code) for task in tasks] == [
        ("after", 5, "skipped", None),
        ("after", 6, "skipped", None),
        ("first", 0, "succeeded", 0),
        ("first", 1, "failed", 1),
    ]
    assert (tasks[3].stderr, tasks[3].stderr_bytes, tasks[3].reason) == (
        "bad \ufffd",
        b"bad \xff",
        "exit code 1",
    )
    assert (tasks[0].item, tasks[0].stdout) == ("5", "")
    assert job.wait().state is rvp.State.FAILED
    assert [task.task for task in job.tasks("skipped")] == [5, 6]


def test_a_cancelled_task_keeps_what_it_wrote(network):
    job = network.submit("echo begun; sleep 600", array="1-3")
    assert next(job.logs(follow=True)) == rvp.Log("main", 1, "stdout", b"begun\n")
    job.cancel()
    tasks = list(job.results())
    assert [task.state for task in tasks] == ["cancelled"] * 3
    assert (tasks[0].stdout, tasks[0].exit_code) == ("begun\n", None)


def test_long_output_streams_and_the_store_is_removed(network, shared_home, tmp_path):
    data = os.urandom(6 << 20)
    write_files(tmp_path, {"blob": data})
    with rvp.connect() as own:
        job = own.submit("cat /in/in/blob; sha256sum < /in/in/blob > $RVP_OUT/sum", inputs={"in": "blob"})
        (task,) = job.results()
        parts = list(task.read("stdout"))
        assert len(parts) > 1 and b"".join(parts) == data
        assert b"".join(task.read("stdout", -10)) == data[-10:]
        assert job.get("out") == rvp.Saved(tasks=1, files=1, size_bytes=68)
    assert read_files(tmp_path / "out")["sum"].split()[0] == hashlib.sha256(data).hexdigest()
    assert not [path for path in (shared_home / "scratch").iterdir() if path.is_dir()]


def test_many_tasks_each_come_once(network):
    job = network.submit(["true"], array=range(1500))
    assert [task.task for task in job.results() if task.succeeded] == list(range(1500))
    assert [task.task for task in job.tasks()] == list(range(1500))


def test_results_say_what_a_job_waits_for(network, monkeypatch):
    job = network.submit(["true"], cpus=64)
    said = []
    monkeypatch.setattr("rvp.reading.warn", lambda message: (said.append(message), job.cancel()))
    assert [task.state for task in job.results()] == ["cancelled"]
    assert said == [f"Job {job.id} waits: 2 nodes refused: too few CPUs (a task needs 64)"]


def test_a_job_stops_at_its_budget(network):
    status = network.submit(["sleep", "600"], budget="0.000001").wait()
    assert (status.state, status.held) == ("stopped", "0.000000")
    assert "budget" in status.reason


async def test_the_async_twin_runs_jobs_side_by_side(network, tmp_path):
    printed = {}

    async def run(twin, word):
        write_files(
            tmp_path, {f"{word}/word": word, f"{word}/job.yaml": "workdir: .\nrun: tee $RVP_OUT/w <word"}
        )
        job = await twin.submit_file(f"{word}/job.yaml", name=word)
        printed[word] = [task.stdout async for task in job.results()]
        assert (await job.wait()).name == word
        assert (await job.get(f"{word}/out")).files == 1
        assert [log.data async for log in job.logs()] == [word.encode()]
        assert [task.state async for task in job.tasks()] == ["succeeded"]
        assert (await (await job.rerun()).wait()).state == "succeeded"

    async with rvp.connect_async() as twin, trio.open_nursery() as nursery:
        assert len([node async for node in twin.nodes()]) == 2
        assert await twin.balance() == network.balance()
        nursery.start_soon(run, twin, "one")
        nursery.start_soon(run, twin, "two")
    assert printed == {"one": ["one"], "two": ["two"]}


async def test_cancelling_an_async_call_stops_its_work(network, shared_home, tmp_path):
    write_files(tmp_path, {"data/a": "a", "data/b": "b"})
    async with rvp.connect_async() as twin:
        job = await twin.submit(["sleep", "600"])
        with trio.CancelScope() as scope:
            await job.wait(lambda status: trio.from_thread.run_sync(scope.cancel))
        assert scope.cancelled_caught
        assert (await job.cancel()).state == "cancelled"

        with trio.CancelScope() as scope:
            await twin.submit(
                "true", workdir="data", on_progress=lambda _: trio.from_thread.run_sync(scope.cancel)
            )
        eventually(lambda: not list(shared_home.glob("scratch/*/*")))
        assert (await twin.job("last")).id == job.id
