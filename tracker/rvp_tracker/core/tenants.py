"""Projects, and what they ask for: places for their uploads, jobs, and cancellations."""

from collections.abc import Iterator

from blake3 import blake3
from pyroaring import BitMap

from rvp_protocol.effects import Effect, Reply, Seconds, Write
from rvp_protocol.errors import BadInput, Refused, Unreachable
from rvp_protocol.holding import COPIES, Grant, Holding
from rvp_protocol.ids import Id, PeerId, origin_of, short
from rvp_protocol.job import MAX_JOB_BYTES, MAX_MONEY, Job, check_job
from rvp_protocol.ledger import available_account, held_account
from rvp_protocol.manifests import Manifest
from rvp_protocol.signing import Signed
from rvp_protocol.units import format_money, format_size
from rvp_tracker.core import money, tasks
from rvp_tracker.core.events import GrantAsked, JobCancelled, JobSubmitted, KeyAdded, OpenAccount
from rvp_tracker.core.fleet import HOLDERS_OFFERED
from rvp_tracker.core.records import JobRecord, JobSpec, Project, StageRecord, Token, UploadRecord, upload_key
from rvp_tracker.core.state import LiveJob, Tracker

MAX_KEYS = 1000
"""A script that starts with an empty home makes a new key each time, so the oldest keys make way."""
MAX_LIVE_JOBS = 10_000
MAX_HOLDERS = 8


def on_open_account(tracker: Tracker, event: OpenAccount, now: Seconds) -> Iterator[Effect]:
    project = next((each for each in tracker.projects.values() if each.name == event.name), None)
    project = project or Project(tracker.region.origin.name(event.unique), event.name, event.secret)
    if money.balance(tracker, available_account(project.id)) + event.credit > MAX_MONEY:
        raise BadInput(f"A balance may be at most {format_money(MAX_MONEY)}.")
    tracker.projects[project.id] = project
    token = tracker.tokens[event.token_hash] = Token(event.token_hash, project.id)
    yield Write(project)
    yield Write(token)
    yield from money.credit(tracker, project.id, event.credit, now)
    yield Reply(money.balance(tracker, available_account(project.id)))


def on_key_added(tracker: Tracker, event: KeyAdded, now: Seconds) -> Iterator[Effect]:
    project = tracker.projects[event.project]
    if event.key not in project.keys:
        project.keys = [*project.keys, event.key][-MAX_KEYS:]
        yield Write(project)


def _check_funded(tracker: Tracker, project: Id) -> None:
    accounts = (available_account(project), held_account(project))
    if not tracker.region.free and not any(money.balance(tracker, account) for account in accounts):
        name = tracker.projects[project].name
        raise Refused(
            f"Project '{name}' has no money. An admin adds some with `rvp-tracker account --credit`."
        )


def check_room(tracker: Tracker, project: Id) -> None:
    """For one more unfinished job."""
    _check_funded(tracker, project)
    if sum(job.record.project == project for job in tracker.jobs.values()) >= MAX_LIVE_JOBS:
        raise Refused(f"The project has {MAX_LIVE_JOBS:,} unfinished jobs. Wait for some, or cancel them.")


def on_grant_asked(tracker: Tracker, event: GrantAsked, now: Seconds) -> Iterator[Effect]:
    """A project's uploads go to the same nodes each time, which then fetch only the chunks that are new."""
    _check_funded(tracker, event.project)
    request = event.request
    size_bytes = sum(manifest.size_bytes for manifest in request.manifests)
    online = [node for node in tracker.fleet.online if not node.leaving]
    roomy = [node for node in online if node.load.free_disk_bytes > size_bytes]
    if not roomy:
        cause = f"has {format_size(size_bytes)} of free disk" if online else "is online"
        raise Unreachable(f"No node {cause} to take the job's data. See `rvp nodes`, and try again later.")
    roomy.sort(key=lambda node: blake3(f"{event.project}/{node.id}".encode()).digest())
    first, *others = roomy
    others.sort(key=lambda node: node.record.owner == first.record.owner)
    holders = tuple(node.peer for node in [first, *others][:HOLDERS_OFFERED])
    yield Reply(
        tracker.region.identity.sign(Grant(event.project, request.uploader, request.manifests, holders))
    )


def _verified_job(tracker: Tracker, project: Project, signed: Signed[Job]) -> Job:
    if len(signed.body) > MAX_JOB_BYTES:
        raise BadInput(f"The job is larger than {format_size(MAX_JOB_BYTES)}. Put data in `inputs`.")
    if signed.signer not in project.keys:
        raise Refused(f"The job is signed by {short(signed.signer)}, which is not a key of this project.")
    job = signed.verify(Job, signed.signer)
    if job.project != project.id:
        raise Refused("The job was signed for another project.")
    if job.tracker != tracker.region.identity.id or origin_of(job.id) != tracker.region.origin:
        raise Refused("The job was signed for another tracker.")
    check_job(job)
    return job


def _holders_of(
    tracker: Tracker, job: Job, holdings: tuple[Signed[Holding], ...]
) -> dict[Manifest, list[PeerId]]:
    holders: dict[Manifest, list[PeerId]] = {manifest: [] for manifest in job.manifests}
    for holding in holdings:
        if holding.signer not in tracker.fleet.nodes:
            raise Refused(
                f"The job's data is held by {short(holding.signer)}, which is no node of this region."
            )
        holders.get(holding.verify(Holding, holding.signer).manifest, []).append(holding.signer)
    for manifest, nodes in holders.items():
        known = tracker.uploads.get(upload_key(job.project, manifest))
        if known and known.manifest == manifest:
            nodes += known.holders
        if not nodes:
            raise BadInput(f"No node holds the job's manifest {manifest.id.hex()[:12]}. Upload it first.")
    return {manifest: list(dict.fromkeys(nodes))[:MAX_HOLDERS] for manifest, nodes in holders.items()}


def on_job_submitted(tracker: Tracker, event: JobSubmitted, now: Seconds) -> Iterator[Effect]:
    signed = event.submission.job
    spec = _verified_job(tracker, tracker.projects[event.project], signed)
    if spec.id in tracker.job_digests:
        if tracker.job_digests[spec.id] != signed.digest:
            raise Refused(f"Another job already has the id {spec.id}.")
        yield Reply(spec.id)  # A retry, or a replay: either way the job runs once.
        return
    check_room(tracker, event.project)
    holders = _holders_of(tracker, spec, event.submission.holdings)

    for manifest, nodes in holders.items():
        upload = UploadRecord(spec.project, manifest, nodes)
        known, tracker.uploads[upload.key] = tracker.uploads.get(upload.key), upload
        yield Write(upload)
        if known and set(known.holders) != set(nodes):
            tracker.unpark()  # An earlier job may be waiting for this very data.
    tracker.counters.jobs += 1
    record = JobRecord(
        id=spec.id,
        number=tracker.counters.jobs,
        project=spec.project,
        name=spec.name,
        digest=signed.digest,
        budget=spec.budget,
        submitted_at=now,
        stages=[StageRecord(stage.name, stage.tasks, BitMap(range(stage.tasks))) for stage in spec.stages],
        one_copy=any(len(nodes) < COPIES for nodes in holders.values()),
    )
    job = tracker.jobs[spec.id] = LiveJob(record, spec, signed)
    tracker.job_digests[spec.id] = record.digest
    yield Write(tracker.counters)
    yield Write(JobSpec(spec.id, signed))
    yield from tasks.advance(tracker, job, now)
    yield Reply(spec.id)


def on_job_cancelled(tracker: Tracker, event: JobCancelled, now: Seconds) -> Iterator[Effect]:
    if job := tracker.jobs.get(event.job):
        yield from tasks.cancel(tracker, job, now)
        yield from tasks.advance(tracker, job, now)
