"""The life of a block on its node, from the offer to the last receipt."""

from collections.abc import Iterator

from rvp_node.core import allowance, consent, receipts
from rvp_node.core.events import (
    CheckAllowance,
    Fetch,
    Fetched,
    GaveBack,
    GiveBack,
    Halt,
    Packed,
    Run,
    ShutDown,
    SlotFreed,
)
from rvp_node.core.state import Block, NodeState, Phase
from rvp_protocol.effects import Effect, Seconds, Timer
from rvp_protocol.errors import RvpError
from rvp_protocol.leases import MAX_FAULT_CHARS, Receipt
from rvp_protocol.link import Goodbye, Offer, Revoke, TakeBack


def on_offer(node: NodeState, offer: Offer, now: Seconds) -> Iterator[Effect]:
    lease = consent.verified_lease(node, offer)
    node.newest_lease = consent.lease_order(lease)
    try:
        job = consent.verified_job(node, offer, lease)
        consent.check_terms(node, lease, job)
    except RvpError as error:
        yield from receipts.issue(node, Receipt(lease.id, 0, final=True, fault=str(error)[:MAX_FAULT_CHARS]))
        return
    block = node.blocks[lease.id] = Block(offer, lease, job, now, lease.allowance_us)
    yield Fetch(block)


def _start_blocks(node: NodeState, now: Seconds) -> Iterator[Effect]:
    """A block that was sent ahead waits for the one before it, and leaves other free slots alone."""
    terms = node.setup.terms
    reserved = [block.stage.resources for block in node.blocks.values() if block.phase is Phase.RUNNING]
    for block in node.blocks.values():
        before = node.blocks.get(block.lease.after or "")
        if block.phase is not Phase.READY or block.halted or (before and before.phase is not Phase.REPORTING):
            continue
        if len(reserved) < terms.slots and terms.resources.covers([*reserved, block.stage.resources]):
            reserved.append(block.stage.resources)
            block.phase = Phase.RUNNING
            yield Run(block.lease.id)
            yield from allowance.start_clock(node, block, now)


def on_fetched(node: NodeState, event: Fetched, now: Seconds) -> Iterator[Effect]:
    node.blocks[event.lease].phase = Phase.READY
    yield from _start_blocks(node, now)


def on_slot_freed(node: NodeState, event: SlotFreed, now: Seconds) -> Iterator[Effect]:
    node.blocks[event.lease].phase = Phase.REPORTING
    yield Timer(CheckAllowance(event.lease), None)
    yield from _start_blocks(node, now)


def _next_number(block: Block) -> int:
    block.receipts += 1
    return block.receipts - 1


def on_packed(node: NodeState, event: Packed, now: Seconds) -> Iterator[Effect]:
    block = node.blocks[event.lease]
    allowance.count_results(block, event.results)
    receipt = Receipt(
        lease=event.lease,
        number=_next_number(block),
        results=event.results,
        manifest=event.manifest,
        holding=event.holding,
        final=event.final,
        fault=event.fault and event.fault[:MAX_FAULT_CHARS],
    )
    yield from receipts.issue(node, receipt)
    if event.final:
        del node.blocks[event.lease]
        yield from _start_blocks(node, now)


def on_take_back(node: NodeState, message: TakeBack, now: Seconds) -> Iterator[Effect]:
    if message.lease in node.blocks:
        yield GiveBack(message.lease)


def on_gave_back(node: NodeState, event: GaveBack, now: Seconds) -> Iterator[Effect]:
    number = _next_number(node.blocks[event.lease])
    yield from receipts.issue(node, Receipt(event.lease, number, returned=event.tasks))


def on_revoke(node: NodeState, message: Revoke, now: Seconds) -> Iterator[Effect]:
    if block := node.blocks.get(message.lease):
        block.halted = True
        yield Halt(message.lease)


def on_shut_down(node: NodeState, event: ShutDown, now: Seconds) -> Iterator[Effect]:
    node.leaving = True
    yield from receipts.tell_tracker(node, Goodbye())
    for lease in node.blocks:
        yield from on_revoke(node, Revoke(lease), now)
