"""A job's checkpoints: saving them here, and going on from them."""

from functools import partial
from pathlib import Path

from rvp.connection import Connection
from rvp.feed import statuses
from rvp.outputs import Saved, check_folder, task_folder
from rvp.progress import Watcher
from rvp_protocol.api import JobStatus
from rvp_protocol.ids import Id
from rvp_protocol.job import Job
from rvp_protocol.units import parse_money


def save_checkpoints(connection: Connection, job: Job, folder: Path, watcher: Watcher) -> Saved:
    from rvp.remote_tree import RemoteTree
    from rvp_data.tree import manifest_key

    check_folder(folder)
    saved = Saved()
    for checkpoint in connection.tracker.checkpoints(job.id):
        remote = RemoteTree(connection, checkpoint.source, partial(manifest_key, job.key), watcher)
        tree = remote.tree
        remote.fetch(tree.files)
        tree.extract(tree.entries, task_folder(folder, job, checkpoint.stage, checkpoint.task))
        saved.tasks += 1
        saved.files += len(tree.files)
        saved.size_bytes += tree.size_bytes
    return saved


def resume_job(connection: Connection, job: Id, budget: str | None) -> JobStatus:
    """A job that is still stopping is waited for, since its tasks are saving what they will go on from."""
    if budget is not None:
        parse_money(budget)
    for status in statuses(connection.tracker, job):
        if not status.state.ended:
            break
    return connection.tracker.resume(job, budget)
