"""A node's core: `restore` its state from records, then `handle` one event at a time."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from rvp_node.core import allowance, blocks, events, receipts
from rvp_node.core.state import NodeState, Setup, StoredReceipt
from rvp_protocol import link
from rvp_protocol.effects import Effect, Record, Seconds

HANDLERS: dict[type, Callable[[NodeState, Any, Seconds], Iterator[Effect]]] = {
    events.Connected: receipts.on_connected,
    events.Disconnected: receipts.on_disconnected,
    link.Settle: receipts.on_settle,
    link.Offer: blocks.on_offer,
    link.TakeBack: blocks.on_take_back,
    link.Revoke: blocks.on_revoke,
    events.Fetched: blocks.on_fetched,
    events.SlotFreed: blocks.on_slot_freed,
    events.Packed: blocks.on_packed,
    events.GaveBack: blocks.on_gave_back,
    events.ShutDown: blocks.on_shut_down,
    events.CheckAllowance: allowance.on_check,
    link.Renew: allowance.on_renew,
}


def handle(node: NodeState, event: object, now: Seconds) -> Iterator[Effect]:
    return HANDLERS[type(event)](node, event, now)


def restore(setup: Setup, stored: Iterable[Record]) -> NodeState:
    """Blocks end with the process. What they had finished is in the receipts."""
    waiting = [each for each in stored if isinstance(each, StoredReceipt) and each.settlement is None]
    waiting.sort(key=lambda each: (each.lease, each.number))
    return NodeState(setup, unsettled={(each.lease, each.number): each for each in waiting})
