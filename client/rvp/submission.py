"""From a draft to a job that the tracker has accepted: read, sign, upload, submit."""

import base64
import os

from msgspec.structs import replace

from rvp.connection import Connection
from rvp.draft import Draft, Part
from rvp.progress import OnProgress, Progress
from rvp.scratch import remove_folder
from rvp.waiting import checkpoint, patiently
from rvp_data.store import ChunkStore
from rvp_protocol.api import Session, Submission
from rvp_protocol.errors import BadInput, Unreachable
from rvp_protocol.holding import Holding
from rvp_protocol.ids import Id, Key, Origin
from rvp_protocol.job import MAX_JOB_BYTES, Job, check_job
from rvp_protocol.manifests import Upload
from rvp_protocol.signing import Signed
from rvp_protocol.units import format_size

SUBMIT_PATIENCE_S = 10.0


def submit(connection: Connection, draft: Draft, on_progress: OnProgress) -> Job:
    session, _ = connection.signer()
    if not draft.scans:
        job = _job(session, draft, {})
        _post(connection, job.id, _sign(connection, job))
        return job

    from rvp.upload import upload  # A job with no data never loads libp2p.

    folder = connection.new_folder()
    try:
        store = ChunkStore(folder)
        job = _job(session, draft, _read(draft, store, session.secret, on_progress))
        signed = _sign(connection, job)
        holdings = upload(connection, store, job.manifests, on_progress)
    finally:
        remove_folder(folder)
    _post(connection, job.id, signed, holdings)
    return job


def submit_again(connection: Connection, earlier: Job) -> Job:
    """Nodes still hold the earlier job's data, so nothing is uploaded."""
    session, _ = connection.signer()
    job = replace(earlier, id=_new_id(session), key=os.urandom(32))
    _post(connection, job.id, _sign(connection, job))
    return job


def _read(draft: Draft, store: ChunkStore, secret: Key, on_progress: OnProgress) -> dict[Part, Upload]:
    from rvp_data.writer import TreeWriter

    done_bytes = 0

    def count(size_bytes: int) -> None:
        nonlocal done_bytes
        done_bytes += size_bytes
        checkpoint()
        on_progress(Progress("reading", done_bytes, draft.size_bytes))

    uploads = {}
    for part, scan in draft.scans.items():
        writer = TreeWriter(store, secret, count)
        writer.add_scanned(scan)
        uploads[part] = writer.finish()
    return uploads


def _new_id(session: Session) -> Id:
    return Origin(session.region, session.generation).name(
        base64.b32encode(os.urandom(8))[:12].decode().lower()
    )


def _job(session: Session, draft: Draft, uploads: dict[Part, Upload]) -> Job:
    return Job(
        id=_new_id(session),
        project=session.project,
        tracker=session.tracker,
        key=os.urandom(32),
        stages=draft.stages(uploads),
        name=draft.plan.name,
        staged=draft.plan.staged,
        budget=draft.plan.budget,
    )


def _sign(connection: Connection, job: Job) -> Signed[Job]:
    check_job(job)
    _, identity = connection.signer()
    signed = identity.sign(job)
    if len(signed.body) > MAX_JOB_BYTES:
        raise BadInput(f"The job passes {format_size(MAX_JOB_BYTES)}. Move long text into the workdir.")
    return signed


def _post(
    connection: Connection, id: Id, job: Signed[Job], holdings: tuple[Signed[Holding], ...] = ()
) -> None:
    """The same bytes never make a second job, so a lost answer is safe to ask for again."""
    try:
        patiently(lambda: connection.tracker.submit(Submission(job, holdings)), SUBMIT_PATIENCE_S)
    except Unreachable as error:
        raise Unreachable(f"{error}\nThe job may have arrived. Check with `rvp status {id}`.") from None
