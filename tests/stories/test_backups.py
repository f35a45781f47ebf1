"""Who is elected, and when it takes over."""

import pytest

from rvp_protocol.api import State


def story(job):
    return [(attempt.node, attempt.placed_by, attempt.outcome) for attempt in job.attempts]


def test_short_blocks_get_no_backup(world):
    job = world.submit(tasks=200, duration_s=0.1)
    world.run_until(lambda: job.has_backup() or job.is_settled())
    assert job.state is State.SUCCEEDED


@pytest.mark.parametrize("seed", range(5))
def test_the_member_with_a_free_slot_is_elected(make_world, seed):
    world = make_world(seed=seed)
    others = world.submit(tasks=2, duration_s=600)
    world.run_for(5)
    job = world.submit(duration_s=600)
    world.run_until(job.has_backup)
    assert job.backup not in [attempt.node for attempt in others.running]


def test_a_member_that_asks_more_than_the_lease_pays_is_not_elected(make_world):
    world = make_world({"machines.price": "1..10"})
    job = world.submit(duration_s=30)
    world.run_until(lambda: job.has_backup() or job.is_settled())
    assert job.state is State.SUCCEEDED, "the cheapest node got the task, so no other fits its price"


def test_a_backup_that_dies_is_replaced(world):
    job = world.submit(duration_s=600)
    world.run_until(job.has_backup)
    first = job.backup
    world.kill(world.tracker)
    world.power_off(first)
    world.run_until(job.has_backup, within_s=15)
    assert job.backup not in (first, job.executor)


def test_a_backup_that_fills_up_makes_way_for_one_with_room(make_world):
    moved = 0
    for seed in range(6):
        world = make_world(nodes=3, seed=seed)
        job = world.submit(duration_s=600)
        world.run_until(job.has_backup)
        first, other = job.backup, world.submit(duration_s=600)
        world.run_for(15)
        assert job.backup is not other.executor
        moved += job.backup is not first
    assert moved


def test_a_block_passes_through_two_backups_with_no_tracker_and_each_is_paid_its_stretch(world):
    job = world.submit(duration_s=100, checkpoint_every_s=20)
    world.run_until(job.has_checkpoint)
    world.kill(world.tracker)
    for _ in range(2):
        world.run_until(lambda: job.has_checkpoint() and job.has_backup())
        world.run_for(5)
        world.kill(job.executor)
    world.run_for(120)
    world.restart(world.tracker)
    world.run_until(job.is_settled)
    assert [attempt.placed_by for attempt in job.attempts] == ["tracker", "peers", "peers"]
    assert [round(world.paid_for(attempt.node) / 1000) for attempt in job.attempts] == [20, 20, 60]
    world.settle()
    assert round(job.cost / 1000) == 100


def test_a_backup_that_is_cut_off_takes_over_nothing(world):
    job = world.submit(duration_s=120)
    world.run_until(job.has_backup)
    world.partition(job.backup)
    world.run_for(60)
    world.heal()
    world.settle()
    assert len(job.attempts) == 1


def test_a_takeover_is_void_if_the_tracker_heard_the_executor_throughout(world):
    job = world.submit(duration_s=120)
    world.run_until(job.has_backup)
    executor, backup = job.executor, job.backup
    for node in world.nodes:
        if node is not executor:
            world.cut(executor, node)
            world.cut(node, executor)
    world.run_until(job.is_settled)
    assert [each.lease.node for each in world.scene.truth.leases.values()] == [executor.id, backup.id]
    assert story(job)[0] == (executor, "tracker", "succeeded")
    assert world.earned(backup) == 0


def test_a_node_that_shuts_down_with_no_tracker_hands_its_block_over(world):
    job = world.submit(duration_s=60, checkpoint_every_s=10)
    world.run_until(lambda: job.has_backup() and job.has_checkpoint())
    executor, backup = job.executor, job.backup
    world.kill(world.tracker)
    world.run_for(1)
    world.stop(executor)
    world.run_for(70)
    world.settle()
    assert story(job) == [(executor, "tracker", "stopped"), (backup, "peers", "succeeded")]
    assert world.paid_for(executor) >= 10_000


def test_with_no_tracker_work_stops_when_its_allowance_is_spent(world):
    job = world.submit(duration_s=3000, checkpoint_every_s=10, budget=200_000)
    world.run_until(job.is_running)
    world.kill(world.tracker)
    world.run_until(lambda: not job.is_running())
    [attempt] = job.attempts
    assert (attempt.outcome, round(attempt.run_us / 1e7)) == ("stopped", 10)
    assert attempt.saves


def test_a_frozen_executor_does_not_keep_a_restarted_tracker_waiting(make_world):
    world = make_world(nodes=2)
    job = world.submit(duration_s=600)
    world.run_until(job.has_backup)
    world.kill(world.tracker)
    world.sleep(job.executor)
    world.run_for(30)
    assert len(job.attempts) == 1, "the backup can't tell which of the two is cut off"
    world.restart(world.tracker)
    world.run_until(lambda: len(job.attempts) == 2, within_s=12)
