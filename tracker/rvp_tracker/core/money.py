"""Moving money: credits, and the holds behind leases.

A lease's hold always equals the cost of its allowance less the cost of the time billed. It is paid out
receipt by receipt, and what is left returns when the lease closes. Holds come out of the balance and the
budget first, so no tenant can go below zero and no job past its budget.
"""

from collections.abc import Generator, Iterator

from rvp_protocol.effects import Effect, Seconds, Write
from rvp_protocol.ids import Id
from rvp_protocol.job import Micros
from rvp_protocol.ledger import FEES, OUTSIDE, Entry, Kind, available_account, earnings_account, held_account
from rvp_protocol.prices import HOUR_US, cost_of, time_bought
from rvp_tracker.core.records import Account, LeaseRecord
from rvp_tracker.core.state import LiveJob, Tracker

ESTIMATES_ALLOWED = 4
LEAST_WANTED_US = 600_000_000
"""However short a block looks, its work can outlast a tracker's restart."""
LEAST_GRANTED_US = 2_000_000
"""Long enough to ask for a renewal, even when a fair share buys less."""

Paid = tuple[Micros, Micros, int | None]
"""What the tenant paid, what the provider earned, and the entry's number."""


def balance(tracker: Tracker, account: str) -> Micros:
    return tracker.accounts[account].balance if account in tracker.accounts else 0


def budget_left(job: LiveJob) -> Micros | None:
    record = job.record
    return None if record.budget is None else record.budget - record.cost - record.held


def funds(tracker: Tracker, job: LiveJob) -> Micros:
    available, left = balance(tracker, available_account(job.record.project)), budget_left(job)
    return available if left is None else min(available, left)


def may_get_funds(tracker: Tracker, job: LiveJob) -> bool:
    """Whether a job without funds has holds to wait for, which return what they don't spend."""
    if budget_left(job) == 0:
        return job.record.held > 0
    return balance(tracker, held_account(job.record.project)) > 0


def wanted_allowance_us(estimate_s: Seconds | None) -> int:
    if estimate_s is None:
        return HOUR_US
    return max(int(ESTIMATES_ALLOWED * estimate_s * 1e6), LEAST_WANTED_US)


def fair_share(tracker: Tracker, job: LiveJob, rate: Micros) -> Micros:
    """The most that one hold may take. Half is kept back for renewals and for the project's other jobs."""
    undecided = sum(stage.undecided for stage in job.record.stages)
    claimants = max(1, min(undecided, 2 * tracker.fleet.slots))
    available = funds(tracker, job)
    return min(available, max(available // (2 * claimants), cost_of(LEAST_GRANTED_US, rate)))


def post(
    tracker: Tracker, kind: Kind, lease: Id | None, postings: dict[str, Micros], now: Seconds
) -> Iterator[Effect]:
    assert sum(postings.values()) == 0
    lines = tuple(sorted((name, amount) for name, amount in postings.items() if amount))
    if not lines:
        return
    for name, amount in lines:
        account = tracker.accounts.setdefault(name, Account(name))
        account.balance += amount
        yield Write(account)
    tracker.counters.entries += 1
    yield Write(tracker.counters)
    yield Write(Entry(tracker.counters.entries, kind, int(now * 1000), lease, lines))


def credit(tracker: Tracker, project: Id, amount: Micros, now: Seconds) -> Iterator[Effect]:
    return post(tracker, Kind.CREDIT, None, {OUTSIDE: -amount, available_account(project): amount}, now)


def _change_hold(tracker: Tracker, lease: LeaseRecord, amount: Micros, now: Seconds) -> Iterator[Effect]:
    job = tracker.jobs[lease.job].record
    lease.held += amount
    job.held += amount
    postings = {available_account(job.project): -amount, held_account(job.project): amount}
    return post(tracker, Kind.HOLD if amount > 0 else Kind.RELEASE, lease.id, postings, now)


def extend_allowance(tracker: Tracker, lease: LeaseRecord, to_us: int, now: Seconds) -> Iterator[Effect]:
    """Raise the lease's allowance toward `to_us`, as far as a fair share of the job's funds goes."""
    covered = cost_of(lease.allowance_us, lease.rate)
    if lease.rate:
        share = fair_share(tracker, tracker.jobs[lease.job], lease.rate)
        to_us = min(to_us, time_bought(covered + share, lease.rate))
    lease.allowance_us = max(lease.allowance_us, to_us)
    return _change_hold(tracker, lease, cost_of(lease.allowance_us, lease.rate) - covered, now)


def release(tracker: Tracker, lease: LeaseRecord, now: Seconds) -> Iterator[Effect]:
    return _change_hold(tracker, lease, -lease.held, now)


def billable_us(tracker: Tracker, lease: LeaseRecord, claimed_us: int, now: Seconds) -> int:
    """A node's claim, cut to the allowance and to what has passed on our own clock, for lease and slot.

    The clock stops for a job when it is cancelled or out of money.
    """
    lane = tracker.lane_of(lease)
    ended_at = lane.stage.job.record.ended_at
    until = now if ended_at is None else ended_at
    limits = (
        lease.allowance_us - lease.billed_us,
        int((until - lease.issued_at) * 1e6) - lease.billed_us,
        int((until - lane.opened_at) * 1e6) - lane.billed_us,
    )
    return max(0, min(claimed_us, *limits))


def pay(tracker: Tracker, lease: LeaseRecord, run_us: int, now: Seconds) -> Generator[Effect, None, Paid]:
    lane = tracker.lane_of(lease)
    job = lane.stage.job.record
    before, after = cost_of(lease.billed_us, lease.rate), cost_of(lease.billed_us + run_us, lease.rate)
    cost = after - before
    fee = after * tracker.region.fee_per_10k // 10_000 - before * tracker.region.fee_per_10k // 10_000
    lease.billed_us += run_us
    lane.billed_us += run_us
    lease.held -= cost
    job.held -= cost
    job.cost += cost
    earnings = earnings_account(lane.node.record.owner)
    postings = {held_account(job.project): -cost, earnings: cost - fee, FEES: fee}
    yield from post(tracker, Kind.SETTLE, lease.id, postings, now)
    return cost, cost - fee, tracker.counters.entries if cost else None
