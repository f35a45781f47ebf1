"""A node that was taken for lost comes back."""

from rvp_protocol.api import State


def test_a_blip_does_not_cost_the_unsaved_hours(world):
    job = world.submit(duration_s=1500, checkpoint_every_s=600)
    world.run_for(1100)
    first = job.executor
    world.partition(first)
    world.run_until(lambda: len(job.running) == 2)
    world.run_for(20)
    world.heal()
    world.run_until(lambda: len(job.running) == 1, within_s=30)
    assert job.running[0].node is first
    world.settle()
    assert world.paid_for(first) == job.cost
    assert round(job.cost / 1000) == 1500


def test_a_laptop_that_slept_drops_its_stale_work_and_bills_no_sleep(world):
    job = world.submit(duration_s=400, checkpoint_every_s=30)
    world.run_until(job.has_checkpoint)
    world.run_for(2)
    laptop = job.executor
    world.sleep(laptop)
    world.run_for(200)
    world.wake(laptop)
    world.run_until(lambda: len(job.running) == 1, within_s=30)
    assert job.running[0].node is not laptop
    world.settle()
    assert (round(world.paid_for(laptop) / 1000), round(job.cost / 1000)) == (30, 400)


def test_a_late_result_counts_if_it_is_the_first(make_world):
    world = make_world(nodes=1)
    job = world.submit(duration_s=20)
    world.run_until(job.is_running)
    world.partition(job.executor)
    world.run_for(60)
    world.heal()
    world.settle()
    assert (job.state, len(job.attempts), round(job.cost / 1000)) == (State.SUCCEEDED, 1, 20)


def test_blips_never_add_up_to_a_failure(make_world):
    world = make_world(nodes=1)
    job = world.submit(duration_s=500)
    world.run_until(job.is_running)
    for _ in range(8):
        world.partition(job.executor)
        world.run_for(25)
        world.heal()
        world.run_for(25)
    world.settle()
    assert (job.state, len(job.attempts)) == (State.SUCCEEDED, 1)


def test_a_copy_that_the_tracker_ordered_is_paid_from_the_fees_when_it_loses(world):
    job = world.submit(duration_s=900)
    world.run_until(job.is_running)
    first = job.executor
    world.partition(first)  # Before it has a backup.
    world.run_until(lambda: len(job.running) == 2)
    second = job.executor
    world.run_for(10)
    world.heal()
    world.settle()
    assert (world.paid_for(first), world.paid_for(second)) == (job.cost, 0)
    assert 10_000 <= world.earned(second) <= job.cost * 0.05


def test_a_job_cancelled_while_its_node_is_cut_off_costs_nothing_more(make_world):
    world = make_world(nodes=1)
    job = world.submit(duration_s=3000)
    world.run_until(job.is_running)
    world.partition(job.executor)
    job.cancel()
    world.run_for(120)
    assert job.is_settled() and job.is_running()
    world.heal()
    world.run_until(lambda: not job.is_running(), within_s=60)
    world.settle()
    assert job.cost == 0
