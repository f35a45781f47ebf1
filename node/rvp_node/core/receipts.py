"""Receipts are stored before they are sent, and sent on each new channel until they are settled."""

from collections.abc import Iterator

from rvp_node.core.events import Connected, Disconnected
from rvp_node.core.state import NodeState, StoredReceipt
from rvp_protocol.effects import Effect, Seconds, Send, Write
from rvp_protocol.leases import Receipt, Settlement
from rvp_protocol.link import Deliver, Goodbye, Hello, Settle


def tell_tracker(node: NodeState, message: object) -> Iterator[Effect]:
    if node.connected:
        yield Send(node.setup.tracker, message)


def issue(node: NodeState, receipt: Receipt) -> Iterator[Effect]:
    stored = StoredReceipt(receipt.lease, receipt.number, node.setup.identity.sign(receipt))
    node.unsettled[receipt.lease, receipt.number] = stored
    yield Write(stored)
    yield from tell_tracker(node, Deliver(stored.signed))


def on_settle(node: NodeState, message: Settle, now: Seconds) -> Iterator[Effect]:
    settlement = message.settlement.verify(Settlement, node.setup.tracker)
    stored = node.unsettled.get((settlement.lease, settlement.number))
    if stored and stored.signed.digest == settlement.receipt_digest:
        del node.unsettled[settlement.lease, settlement.number]
        stored.settlement = message.settlement
        yield Write(stored)


def on_connected(node: NodeState, event: Connected, now: Seconds) -> Iterator[Effect]:
    node.connected = True
    setup = node.setup
    for stored in node.unsettled.values():
        yield Send(setup.tracker, Deliver(stored.signed))
    hello = Hello(setup.boot, setup.port, setup.hardware, setup.terms, event.load, tuple(node.blocks))
    yield Send(setup.tracker, hello)
    if node.leaving:
        yield Send(setup.tracker, Goodbye())


def on_disconnected(node: NodeState, event: Disconnected, now: Seconds) -> Iterator[Effect]:
    """Work goes on, for as long as its allowance lasts."""
    node.connected = False
    yield from ()
