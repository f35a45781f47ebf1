"""The model does to machines and tasks what it says it does."""

from rvp_protocol.api import State
from rvp_sim.engine.machine import Step


def test_a_story_can_be_told(world):
    job = world.submit(tasks=1, duration_s=60)
    world.run_until(job.has_backup)
    executor, backup = job.executor, job.backup
    world.kill(world.tracker, executor)
    world.run_for(seconds=90)
    world.restart(world.tracker)
    world.settle()
    assert job.accepted_results == 1
    assert [(each.node, each.placed_by, each.outcome) for each in job.attempts] == [
        (executor, "tracker", "lost"),
        (backup, "peers", "succeeded"),
    ]
    assert (world.paid_for(executor), world.paid_for(backup)) == (0, job.cost)
    assert 60_000 <= job.cost <= 60_001


def test_a_task_goes_on_from_its_checkpoint(world):
    job = world.submit(duration_s=60, checkpoint_every_s=25)
    world.run_until(job.has_checkpoint)
    world.run_for(5)
    world.kill(job.executor)
    world.run_until(job.is_settled)
    world.settle()
    assert [round(each.run_us / 1e6) for each in job.attempts] == [30, 35]


def test_a_task_stands_still_while_its_machine_sleeps_and_not_while_its_node_is_frozen(make_world):
    ends_s = []
    for pause in ("sleep", "freeze"):
        world = make_world(nodes=1)
        job = world.submit(duration_s=10)
        world.run_until(job.is_running)
        getattr(world, pause)(job.executor)
        world.run_for(5)
        world.wake(job.executor)
        world.settle()
        [attempt] = job.attempts
        ends_s.append((round(attempt.ended_at - attempt.started_at), round(attempt.run_us / 1e6)))
    assert ends_s == [(15, 10), (10, 10)]


def test_a_restart_sees_what_was_committed_and_nothing_else(make_world):
    states = []
    for step in (Step.BEFORE_COMMIT, Step.AFTER_COMMIT):
        world = make_world()
        world.crash(world.tracker, step)
        job = world.submit()
        world.run_until(lambda: world.tracker.process is None)  # noqa: B023
        states.append((job.acknowledged, job.state))
        world.settle()
        assert (job.state, job.accepted_results) == (State.SUCCEEDED, 1)
    assert states == [(False, None), (False, State.RUNNING)]


def test_a_one_way_cut_stops_one_direction(world):
    node = world.nodes[0]
    end = node.process.uplink.end
    world.cut(world.tracker, node)
    began_at = world.now
    world.run_for(12)
    assert end.heard_at <= began_at < end.other.heard_at
