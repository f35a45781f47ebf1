"""The figures of a run and of a sweep, on cases whose answers are known."""

from math import ceil
from random import Random

import pytest

from rvp_sim import runs, sweeps
from rvp_sim.measures import meter
from rvp_sim.measures.records import figures_of
from rvp_sim.measures.times import Times
from rvp_sim.model import transfers
from rvp_sim.scenarios import files


def figures(measuring):
    return figures_of(measuring.read().values())


def started(world, detail=False):
    measuring = meter.Meter(world, detail)
    measuring.start()
    return measuring


def test_waits_use_cost_and_queue_of_three_tasks_on_one_slot(make_world):
    world = make_world(nodes=1, duration="60s")
    measuring = started(world, detail=True)
    world.submit(tasks=3, duration_s=10)
    world.run_for(60)
    [region] = measuring.read().values()
    found = figures_of([region])
    assert (found.task_wait_s.mean, found.task_wait_s.most) == pytest.approx((10, 20), abs=0.2)
    assert (found.job_wait_s.mean, found.finish_s.mean) == pytest.approx((0, 30), abs=0.2)
    assert (found.use, float(found.cost), found.recovery_s) == (0.5, pytest.approx(0.03, rel=0.01), None)
    at = {round(each.at_s, 1): each for each in region.samples}
    assert [(at[time_s].slots_busy, at[time_s].nodes_up) for time_s in (5, 25, 35)] == [
        (1, 1),
        (1, 1),
        (0, 1),
    ]
    assert at[5].queued_tasks > at[25].queued_tasks == 0


@pytest.mark.parametrize("fault", ["power_off", "sleep"])
def test_recovery_runs_from_the_loss_to_the_next_start(world, fault):
    measuring, job = started(world), world.submit(duration_s=30)
    world.run_until(job.has_backup)
    getattr(world, fault)(first := job.executor)
    took_s = world.run_until(lambda: job.executor is not first)
    recovery = figures(measuring).recovery_s
    assert (recovery.count, recovery.mean) == (1, pytest.approx(took_s, abs=0.001))


def test_a_retry_after_the_task_s_own_failure_is_no_recovery(world):
    measuring, job = started(world), world.submit(fail=1, retries=2)
    world.settle()
    assert (len(job.attempts), figures(measuring).recovery_s, figures(measuring).finish_s) == (3, None, None)


def test_moved_bytes_count_each_copy_of_an_output(make_world):
    moved = []
    for size in (1 << 20, 3 << 20):
        world = make_world()
        before = world.moved_bytes
        world.submit(output_bytes=size)
        world.settle()
        moved.append(world.moved_bytes - before)
    assert moved[1].data - moved[0].data == 2 << 20
    assert min(moved[0].gossip, moved[0].tracker) > 0


def test_work_abroad_is_the_host_s_use_and_costs_once_at_home(make_world):
    world = make_world(regions={"eu": {"nodes": 1}, "us": {"nodes": 3}})
    measuring, credit = started(world), world.tenants[0].balance
    job = world.submit(tasks=12, duration_s=10)
    world.settle()
    eu, us = measuring.read().values()
    abroad = [run for run in job.attempts if run.node.region == "us"]
    assert (eu.runs_abroad, us.runs_abroad, us.cost) == (len(abroad), 0, 0)
    assert us.busy_s == pytest.approx(10 * len(abroad), rel=0.01) != 0
    assert eu.cost == credit - world.tenants[0].balance


def test_a_voucher_s_job_is_a_cost_of_its_tenant_s_region():
    regions = "{eu: {jobs: {a: {tasks: 2, voucher: 1}}}, us: }"
    eu, us = runs.run(
        files.load("idle", {"regions": regions, "duration": "1s"}), 0, twin=False
    ).regions.values()
    assert (eu.runs_abroad, eu.cost > 0, us.cost) == (2, True, 0)


def test_samples_stay_few_however_long_a_run_goes_on(make_world):
    world = make_world(nodes=1, duration="1s")
    measuring = started(world, detail=True)
    world.run_for(1000)
    [region] = measuring.read().values()
    assert meter.MOST_SAMPLES / 2 <= len(region.samples) <= meter.MOST_SAMPLES + 1
    assert region.samples[-1].at_s == 1000


def test_measuring_in_detail_changes_no_event():
    scenario = files.load("mixed")
    assert runs.run(scenario, 4, twin=False, detail=True).digest == runs.run(scenario, 4, twin=False).digest


def test_percentiles_are_at_most_a_hundredth_too_high_and_add_up():
    for seed in range(20):
        random, parts = Random(seed), [Times(), Times()]
        lengths = sorted(0.001 + random.lognormvariate(0, 3) for _ in range(random.randint(1, 300)))
        for each in lengths:
            random.choice(parts).note(each)
        summary = (parts[0] + parts[1]).summary()
        for found, percent in ((summary.p50, 50), (summary.p95, 95), (summary.p99, 99), (summary.most, 100)):
            true = lengths[ceil(len(lengths) * percent / 100) - 1]
            assert true - 1e-4 <= found <= true * 1.01 + 1e-4


@pytest.mark.parametrize(("count", "t"), [(2, 12.706), (4, 3.182), (10, 2.262), (100_000, 1.960)])
def test_an_interval_follows_student_s_t(count, t):
    found = sweeps.estimate([4.0, 6.0] * (count // 2))
    error = (count - 1) ** -0.5
    assert (found.mean, (found.high - 5) / error, (5 - found.low) / error) == pytest.approx(
        (5, t, t), abs=1e-3
    )


def test_one_run_gives_no_interval():
    assert (sweeps.estimate([3.0]), sweeps.estimate([])) == (sweeps.Estimate(3, None, None, 1), None)


def test_two_blocks_that_wait_for_one_input_on_one_node_move_it_once(make_world):
    world = make_world(nodes=2)
    holder, asker = world.nodes
    manifest = world.scene.new_manifest(8 << 20)
    holder.manifests.add(manifest.id)
    for _ in range(2):
        asker.process.spawn(transfers.fetch(world.scene, asker, manifest, [holder.id]))
    world.run_for(10)
    assert manifest.id in asker.manifests
    assert world.moved_bytes.data == 8 << 20
