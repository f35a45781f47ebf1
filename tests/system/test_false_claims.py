"""A real tracker, an executor, and a backup that claims its block. The test plays both nodes."""

from contextlib import asynccontextmanager

import pytest
from msgspec.structs import replace

from rvp_protocol import link
from rvp_protocol.access import Invite
from rvp_protocol.backups import Appointment, Mandate, Takeover, taken_over
from rvp_protocol.checkpoints import Standing
from rvp_protocol.leases import Lease
from tests.harness import Network
from tests.system.by_hand import Project, forged
from tests.system.played_node import played_node, success


@pytest.fixture(scope="module")
def tracker(tmp_path_factory):
    with Network(tmp_path_factory.mktemp("false-claims"), heartbeat_s=600.0) as network:
        yield network.tracker
        assert network.tracker.audit()["sound"] and not network.tracebacks()


class Scene:
    def __init__(self, project, job, executor, backup, signed):
        self.project, self.job, self.executor, self.backup, self.signed = (
            project,
            job,
            executor,
            backup,
            signed,
        )
        self.lease = signed.verified_earlier(Lease)
        self.appointment = Appointment(self.lease.id, 1, backup.identity.id, b"boot", self.lease.tasks, 10**6)

    async def claim(self, appointment):
        """Gives the lease that the backup then pretends to."""
        lease = taken_over(self.lease, appointment)
        mandate = Mandate(self.signed, (self.backup.identity.sign(Takeover(appointment)),))
        await self.backup.channel.send(link.Claim(mandate, 1 << 50, Standing(lease.id, 0, 0, 1 << 50)))
        return lease

    async def earns(self, node, lease):
        return (await node.deliver(node.identity.sign(success(lease)))).earned

    @property
    def attempts(self):
        [task] = self.project.get(f"/jobs/{self.job}/tasks")["tasks"]
        return [(attempt["placed_by"], attempt["outcome"]) for attempt in task["attempts"]]


@asynccontextmanager
async def leased(tracker):
    invite, project = Invite.parse(tracker.invite(uses=2)), Project(tracker)
    async with played_node(invite) as executor:
        job = project.submit(project.job())
        signed = (await executor.next(link.Offer)).lease
        async with played_node(invite) as backup:
            yield Scene(project, job, executor, backup, signed)


async def test_a_takeover_without_a_true_appointment_earns_nothing(tracker):
    async with leased(tracker) as scene:
        executor, backup, true = scene.executor, scene.backup, scene.appointment
        for appointment in [
            backup.identity.sign(true),
            forged(true, executor.identity.id),
            executor.identity.sign(replace(true, backup=executor.identity.id)),
            executor.identity.sign(replace(true, lease="0-test-1")),
            executor.identity.sign(replace(true, allowance_us=1 << 50)),
        ]:
            assert await scene.earns(backup, await scene.claim(appointment)) == 0
        assert await scene.earns(executor, scene.lease) > 0
        assert scene.attempts == [("tracker", "succeeded")]


async def test_a_takeover_from_an_executor_that_answers_is_void_for_good(tracker):
    async with leased(tracker) as scene:
        executor, backup = scene.executor, scene.backup
        appointment = executor.identity.sign(scene.appointment)
        lease = await scene.claim(appointment)
        await executor.next(link.Challenge)
        await executor.channel.send(link.Present())
        assert await backup.next(link.Revoke | link.Adopt) == link.Revoke(lease.id)
        await scene.claim(appointment)
        assert await backup.next(link.Revoke | link.Adopt) == link.Revoke(lease.id)
        assert await scene.earns(backup, lease) == 0
        assert await scene.earns(executor, scene.lease) > 0
        assert scene.attempts == [("tracker", "succeeded")]


async def test_an_accused_node_that_answers_keeps_its_work(tracker):
    async with leased(tracker) as scene:
        for _ in range(200):
            await scene.backup.channel.send(link.Accuse(scene.executor.identity.id))
        await scene.executor.next(link.Challenge)
        await scene.executor.channel.send(link.Present())
        assert await scene.earns(scene.executor, scene.lease) > 0
        assert scene.attempts == [("tracker", "succeeded")]
