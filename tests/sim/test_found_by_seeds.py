"""Each bug that a seed has found, told as a story. A seed itself stops meaning that as the code changes."""

from msgspec.structs import replace

from rvp_protocol.api import State
from rvp_protocol.leases import Receipt
from rvp_protocol.link import Deliver
from rvp_protocol.membership import Heard
from rvp_protocol.membership.messages import News
from rvp_tracker.core.inputs import INPUT_DEADLINE_S


def race(world):
    """The executor comes back from a partition while a replacement that is behind it runs."""
    job = world.submit(duration_s=600)
    world.run_until(job.has_backup)
    first = job.executor
    world.power_off(job.backup)
    mend = world.partition(first)
    world.run_until(lambda: len(job.running) == 2)
    return job, first, mend


def test_the_loser_of_a_race_is_paid_for_the_time_that_it_ran(world):
    job, first, mend = race(world)
    second = job.executor
    world.sleep(second)
    world.run_for(1)
    world.wake(second)
    world.run_for(10)
    mend()
    world.run_until(lambda: len(job.running) == 1)
    lost = job.attempts[1]
    world.settle()
    assert (lost.node, lost.outcome, job.attempts[0].outcome) == (second, "stopped", "succeeded")
    assert world.earned(second) == -(-lost.run_us // 1000)
    assert world.paid_for(first) == job.cost


def with_its_only_input_offline(make_world):
    world = make_world(nodes=2, **{"network.timing": "wan"})
    other, holder = world.nodes
    world.kill(other)
    world.run_for(1)
    job = world.submit(duration_s=5)
    world.run_until(lambda: job.acknowledged)
    world.restart(other)
    return world, job, holder


def test_a_job_whose_only_input_is_lost_ends(make_world):
    world, job, holder = with_its_only_input_offline(make_world)
    world.lose_disk(holder)
    world.settle()
    assert (job.state, job.cost) == (State.STOPPED, 0)
    assert f"hold its input ({holder.id[:8]}) were offline" in job.record.reason


def test_such_a_job_is_resumed_when_its_holder_comes_back(make_world):
    world, job, holder = with_its_only_input_offline(make_world)
    world.power_off(holder)
    assert world.run_until(job.is_settled, within_s=2 * INPUT_DEADLINE_S) > INPUT_DEADLINE_S
    world.restart(holder)
    job.resume()
    world.settle()
    assert job.state is State.SUCCEEDED


def test_a_holder_that_is_back_in_time_ends_the_deadline(make_world):
    world, job, holder = with_its_only_input_offline(make_world)
    world.power_off(holder)
    world.run_for(INPUT_DEADLINE_S - 2)
    world.restart(holder)
    world.settle()
    assert job.state is State.SUCCEEDED


def test_a_node_that_signs_two_receipts_with_one_number_does_not_hang_the_job(world):
    job = world.submit(duration_s=1)
    world.run_until(job.is_running)
    [first] = job.attempts
    first.node.process.uplink.send(Deliver(first.node.identity.sign(Receipt(first.lease.id, 0))))
    world.run_until(job.is_settled, within_s=10)
    assert (job.state, len(job.attempts), world.earned(first.node)) == (State.SUCCEEDED, 2, 0)


def test_a_job_that_is_stopped_by_its_budget_does_not_blame_the_balance(make_world):
    """A lost block returns its money while the starved one is still stopping, so some budget is left."""
    world = make_world(nodes=2)
    world.cut(*world.nodes)  # So that neither is a backup.
    job = world.submit(tasks=2, duration_s=60, budget=20_000, ignore_sigterm=True)
    world.run_for(15)
    world.kill(job.executor)
    world.run_until(job.is_settled)
    assert (job.state, job.record.reason) == (State.STOPPED, "its budget of 0.020000 USD ran out")


def test_a_member_that_said_goodbye_and_stayed_is_alive_again_for_all(world):
    liar, *others = world.nodes
    cell = liar.process.state.cell
    goodbye = liar.identity.sign(replace(cell.record, incarnation=cell.record.incarnation + 5, left=True))
    for other in others:
        other.process.post(Heard(liar.id, News(records=(goodbye,))))
    world.run_for(60)
    world.settle()
    assert cell.record.incarnation > goodbye.verified_earlier(type(cell.record)).incarnation
