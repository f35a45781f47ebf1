"""A node that a test plays against a real tracker."""

import os
from contextlib import asynccontextmanager

from rvp_net.host import open_host
from rvp_protocol import link
from rvp_protocol.job import Resources
from rvp_protocol.leases import Ending, Lease, Receipt, Result
from rvp_protocol.prices import Prices
from tests.harness import PATIENCE_S
from tests.system.by_hand import new_identity

PRICE = Prices(cpu_hour=3_600_000, gib_hour=0)


class PlayedNode:
    def __init__(self, identity, channel):
        self.identity, self.channel = identity, channel

    async def next(self, kind):
        while True:
            if isinstance(
                message := await self.channel.receive_any(link.FromTracker, timeout_s=PATIENCE_S), kind
            ):
                return message

    async def lease(self):
        return (await self.next(link.Offer)).lease.verified_earlier(Lease)

    async def deliver(self, *receipts):
        """The first settlement that follows. The tracker takes a channel's messages in order."""
        for receipt in receipts:
            await self.channel.send(link.Deliver(receipt))
        return (await self.next(link.Settle)).settlement.verified_earlier(link.Settlement)


@asynccontextmanager
async def played_node(invite):
    identity = new_identity()
    async with open_host(identity) as host:
        await host.call(
            invite.tracker, link.JOIN, link.Join(invite.secret), link.Joined, timeout_s=PATIENCE_S
        )
        async with await host.open(invite.tracker, link.LINK) as channel:
            terms = link.Terms(1, Resources(), PRICE, system_image=True)
            await channel.send(
                link.Hello(os.urandom(16), 9, link.Hardware("x", 1, 1), terms, link.Load(), ())
            )
            node = PlayedNode(identity, channel)
            await node.next(link.Welcome)
            yield node
            await channel.send(link.Goodbye())
            await node.deliver(identity.sign(Receipt("0-test-1", 0)))  # Now the tracker has heard it.


def success(lease, run_us=1000, task=0):
    return Receipt(lease.id, 0, (Result(task, Ending.EXITED, 0, 0, run_us, 0, 0, b""),), final=True)
