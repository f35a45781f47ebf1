"""Each test breaks a core, runs ordinary seeds, and expects the simulator to name the promise."""

import pytest
from msgspec.structs import replace

from rvp_node.core import blocks, standby
from rvp_node.core import machine as node_machine
from rvp_node.core.state import NodeState
from rvp_protocol import backups, link
from rvp_protocol.backups import Appointment
from rvp_protocol.effects import Send, Write
from rvp_protocol.leases import Receipt, Settlement
from rvp_protocol.ledger import Kind, available_account, earnings_account
from rvp_protocol.peers import Peer
from rvp_sim import runs
from rvp_sim.scenarios import files
from rvp_tracker.core import events, money, results, takeovers
from rvp_tracker.core import machine as tracker_machine
from rvp_tracker.core.fleet import Fleet
from rvp_tracker.core.records import Account, JobRecord
from rvp_tracker.core.rentals.state import Rental

SEEDS = range(100)


def first_violation(changes=None, *, twin=False, scenario="mixed"):
    scenario = files.load(scenario, changes)
    for seed in SEEDS:
        if violations := runs.run(scenario, seed, twin=twin).violations:
            assert violations[0].seed == seed
            assert violations[0].events
            return violations[0]
    pytest.fail(f"{len(SEEDS)} seeds did not find the bug")


@pytest.fixture
def wrap(monkeypatch):
    """Puts `bug(real, state, event, now)` in place of an event's handler."""

    def plant(machine, kind, bug):
        real = machine.HANDLERS[kind]
        monkeypatch.setitem(machine.HANDLERS, kind, lambda *args: bug(real, *args))

    return plant


@pytest.mark.slow
def test_a_receipt_that_is_settled_twice(wrap):
    def pay_again(real, tracker, event, now):
        yield from real(tracker, event, now)
        if event.stored and (job := tracker.jobs.get(event.stored.job)):
            earned = event.stored.settlement.verified_earlier(Settlement).earned
            owner = tracker.fleet.nodes[event.receipt.node].record.owner
            postings = {available_account(job.record.project): -earned, earnings_account(owner): earned}
            yield from money.post(tracker, Kind.SETTLE, event.stored.lease, postings, now)

    wrap(tracker_machine, events.Recalled, pay_again)
    # An honest node sends a receipt again after a crash. Time served but not yet billed would hide it.
    violation = first_violation({"liars.count": "0", "jobs.rented.count": "0", "jobs.served.count": "0"})
    assert (violation.promise, "was paid" in violation.message) == ("once", True)
    assert any("Recalled(" in line for line in violation.events)


RENTALS = {"jobs.rented": "{count: 3, at: 0s..2s, rented_for: 20s, run: 1m}", "liars.count": "0"}


def test_a_rental_that_is_paid_for_more_than_it_has_run(monkeypatch):
    monkeypatch.setattr(Receipt, "served_us", property(lambda _: 1 << 40))
    violation = first_violation(RENTALS)
    assert (violation.promise, "was paid" in violation.message) == ("once", True)


def test_a_lost_rental_that_starts_again_elsewhere(monkeypatch):
    monkeypatch.setattr(Rental, "hear", lambda *_: None)
    assert "second lease" in first_violation(RENTALS).message


def test_a_tracker_that_adopts_a_takeover_with_no_appointment(monkeypatch):
    monkeypatch.setattr(
        backups, "verified_appointment", lambda signed, *_: signed.verified_earlier(Appointment)
    )
    violation = first_violation({"liars": "{count: 2, lies: false-takeover, every: 200ms}"})
    assert violation.promise in ("consent", "once")
    assert "nobody" in violation.message or "no such run" in violation.message


def test_a_tracker_that_believes_a_backup_while_it_hears_the_executor(monkeypatch):
    real = takeovers._judge

    def without_a_challenge(tracker, claimant, claim, arrived_at, now):
        for node in tracker.fleet.nodes.values():
            node.online_since = now + 1
        return real(tracker, claimant, claim, arrived_at, now)

    monkeypatch.setattr(takeovers, "_judge", without_a_challenge)
    violation = first_violation({"liars": "{count: 2, lies: stale-takeover, every: 200ms}"})
    assert (violation.promise, "never lost its executor" in violation.message) == ("consent", True)


def test_a_node_that_takes_over_with_no_appointment(monkeypatch):
    real = standby._take_over

    def appoint_itself(node, held, now):
        invented = replace(held.appointment.verified_earlier(Appointment), number=held.number + 1000)
        held.appointment = node.setup.identity.sign(invented)
        return real(node, held, now)

    monkeypatch.setattr(standby, "_take_over", appoint_itself)
    violation = first_violation()
    assert (violation.promise, "no executor appointed it" in violation.message) == ("consent", True)


@pytest.mark.parametrize("kind", [events.JobSubmitted, events.ReceiptArrived])
def test_a_reply_that_is_sent_before_its_write(monkeypatch, kind):
    real, late = tracker_machine.handle, {}

    def write_with_the_next_event(tracker, event, now):
        yield from late.pop(id(tracker), ())
        for effect in real(tracker, event, now):
            if isinstance(effect, Write) and isinstance(event, kind):
                late.setdefault(id(tracker), []).append(effect)
            else:
                yield effect

    monkeypatch.setattr(tracker_machine, "handle", write_with_the_next_event)
    violation = first_violation()
    assert (violation.promise, "on disk" in violation.message) == ("durable", True)


def test_a_node_that_sends_a_receipt_and_never_stores_it(wrap):
    def forget(real, node, event, now):
        return (effect for effect in real(node, event, now) if not isinstance(effect, Write))

    wrap(node_machine, blocks.Packed, forget)
    assert first_violation().promise == "durable"


@pytest.mark.parametrize("kind", [JobRecord, Account])
def test_a_restart_that_loads_too_little(monkeypatch, kind):
    real = tracker_machine.is_live
    monkeypatch.setattr(tracker_machine, "is_live", lambda record: real(record) and type(record) is not kind)
    assert first_violation().promise == "durable"


def test_a_second_result_that_is_accepted(monkeypatch):
    real = results._judge

    def accept_what_is_retried(*args):
        verdicts = real(*args)
        verdicts.accepted |= verdicts.retried
        return verdicts

    monkeypatch.setattr(results, "_judge", accept_what_is_retried)
    assert "two accepted results" in first_violation().message


def test_a_budget_that_is_ignored(monkeypatch):
    monkeypatch.setattr(money, "budget_left", lambda job: None)
    violation = first_violation()
    assert (violation.promise, "past its budget" in violation.message) == ("balanced", True)


def test_a_balance_that_is_ignored(monkeypatch):
    monkeypatch.setattr(money, "funds", lambda tracker, job: 10**12)
    violation = first_violation()
    assert (violation.promise, "below zero" in violation.message) == ("balanced", True)


def test_inflated_times_that_are_believed(monkeypatch):
    monkeypatch.setattr(money, "passed_us", lambda tracker, lease, now: 10**12)
    assert first_violation({"liars": "{count: 1, lies: inflate}"}).promise == "once"


def test_a_node_that_runs_more_than_its_owner_allows(monkeypatch):
    monkeypatch.setattr(NodeState, "has_room", lambda node, wanted: True)
    violation = first_violation()
    assert (violation.promise, "owner's slots" in violation.message) == ("consent", True)


def test_a_tracker_that_offers_to_hold_results(wrap, monkeypatch):
    trackers = []

    def remember(real, tracker, event, now):
        trackers.append(Peer(tracker.region.identity.id))
        return real(tracker, event, now)

    wrap(tracker_machine, events.Started, remember)
    monkeypatch.setattr(Fleet, "result_holders", lambda fleet, executor: (trackers[-1],))
    assert first_violation().promise == "no-payload"


def test_a_receipt_that_carries_its_output(wrap):
    def stuff(real, node, event, now):
        for effect in real(node, event, now):
            if isinstance(effect, Send) and isinstance(effect.message, link.Deliver):
                receipt = effect.message.receipt
                padded = {
                    "lease": receipt.verified_earlier(Receipt).lease,
                    "number": 0,
                    "stdout": bytes(4096),
                }
                body = node.setup.identity.sign(padded).body
                effect.message = link.Deliver(replace(receipt, body=body))
            yield effect

    wrap(node_machine, blocks.Packed, stuff)
    assert first_violation().promise == "no-payload"


def test_a_lost_node_whose_tasks_are_never_placed_again(monkeypatch):
    monkeypatch.setattr(takeovers, "lose", lambda *_: iter(()))
    monkeypatch.setitem(tracker_machine.HANDLERS, events.ClaimArrived, lambda *_: iter(()))
    assert first_violation({"calm": "2m"}).promise == "heals"


def test_a_message_that_carries_the_time_of_day(wrap):
    def stamp(real, node, event, now):
        return real(node, replace_load(event, free_disk_bytes=(500 << 30) + int(now)), now)

    def replace_load(event, **changes):
        return type(event)(replace(event.load, **changes))

    wrap(node_machine, node_machine.events.Connected, stamp)
    assert first_violation(twin=True).promise == "no-clocks"


@pytest.mark.slow
def test_a_decision_that_depends_on_how_two_clocks_differ(wrap):
    read_at = {}

    def note(real, tracker, event, now):
        read_at["tracker"] = now
        return real(tracker, event, now)

    def drop_if_expired(real, node, offer, now):
        return real(node, offer, now) if now < read_at["tracker"] + 3600 else iter(())

    wrap(tracker_machine, events.Started, note)
    wrap(node_machine, link.TakeBack, drop_if_expired)
    violation = first_violation({"jobs.tiny": "{count: 2, tasks: 60, run: 100ms}"}, twin=True)
    assert violation.promise == "no-clocks"
    assert "With other clocks, in place of the last:" in violation.events
