"""Several regions in one world."""

from collections import Counter
from math import pi
from random import Random

import pytest

from rvp_protocol.api import State
from rvp_protocol.errors import BadInput
from rvp_sim import runs
from rvp_sim.model.backups import Backup
from rvp_sim.model.days import Cycle, cycle_of
from rvp_sim.scenarios import files
from rvp_sim.scenarios.regions import plans_of
from rvp_sim.scenarios.values import Between
from tests.sim.test_seeds import BETWEEN_REGIONS, assert_kept

TWO = {"eu": {"nodes": 1}, "us": {"nodes": 2, "machines": {"price": 7.2}}}


def test_each_region_has_its_own_nodes_prices_and_ledger(make_world):
    world = make_world(regions=TWO)
    jobs = [world[name].submit(duration_s=2) for name in TWO]
    world.settle()
    assert [(job.state, job.executor.region, round(job.cost, -2)) for job in jobs] == [
        (State.SUCCEEDED, "eu", 2000),
        (State.SUCCEEDED, "us", 4000),
    ]
    assert [len(site.state.fleet.nodes) for site in world.sites.values()] == [1, 2]


def test_a_peering_comes_back_after_a_cut_and_a_restart(make_world):
    world = make_world(regions=TWO)
    eu, us = world["eu"], world["us"]
    assert eu.state.peering.summary_of("us").offers[0].nodes == 2
    mend = world.cut_link("eu", "us", both_ways=False)
    world.run_until(lambda: not eu.state.peering.is_linked("us") and not us.state.peering.is_linked("eu"))
    world.restart(us.tracker)
    mend()
    world.run_until(lambda: eu.state.peering.summary_of("us") and us.state.peering.summary_of("eu"))


@pytest.mark.slow
def test_seeds_of_borders_break_no_promise():
    entries = Counter()
    for outcome in runs.run_many(files.load("borders"), range(20), workers=1):
        assert_kept(outcome)
        entries.update(outcome.entries)
    assert all(entries[kind] >= 3 for kind in (*BETWEEN_REGIONS, "generation"))


@pytest.mark.parametrize(
    ("liar", "lie", "offences"),
    [
        ("us", "forge", {"forged"}),
        ("us", "replay", {"replayed"}),
        ("us", "overcharge", {"refused"}),
        ("eu", "overspend", {"past the limit", "refused"}),
    ],
)
def test_a_peers_lies_are_refused_and_cost_the_tenant_nothing(make_world, liar, lie, offences):
    world = make_world(
        regions={name: keys | {"peering": {"liar": int(name == liar)}} for name, keys in TWO.items()},
        peering={"credit_limit": 100},
    )
    [honest] = set(TWO) - {liar}
    job = world.submit(tasks=12, duration_s=2, regions=("us",))
    world.run_until(lambda: job.accepted_results >= 4)
    for _ in range(10):
        assert world[liar].faults.rogue.tell(lie, honest)
        world.run_for(0.3)
    refused = world[honest].state.peering.regions[liar].offences
    assert refused
    assert set(refused) <= offences
    world.settle()
    assert (job.state, job.accepted_results, round(job.cost, -3)) == (State.SUCCEEDED, 12, 48_000)


@pytest.mark.parametrize("needs", [{"regions": ("us",)}, {"gang": True, "tasks": 2}], ids=["region", "gang"])
def test_a_restored_home_gives_up_what_only_a_host_where_it_has_expired_can_run(make_world, needs):
    world = make_world(regions=TWO | {"us": {"nodes": 2, "data": {"keep": "5s"}}})
    job = world.submit(duration_s=2, **needs)
    world.run_until(job.is_running)
    backup = Backup(world.scene, world.fleet)
    world.settle()
    world.run_for(10)
    backup.restore()
    world.settle()
    [reason] = job.record.stages[0].given_up
    assert (job.state, job.cost) == (State.FAILED, 0)
    assert reason == "only region us can run it, and the job has expired there. Rerun it"
    rerun = job.rerun()
    world.run_until(rerun.is_settled)
    assert rerun.state is State.SUCCEEDED


def test_a_timed_fault_strikes_the_link_that_it_names(make_world):
    cable = {"kind": "partition", "target": "link", "to": "us", "at": "1s", "lasts": "5m"}
    world = make_world(
        regions={"eu": {"faults": {"cable": cable}}, "us": {}, "asia": {}}, nodes=3, duration="40s"
    )
    world.play()
    linked = {(site.name, peer) for site in world.sites.values() for peer in site.state.peering.links}
    assert linked == {("eu", "asia"), ("asia", "eu"), ("us", "asia"), ("asia", "us")}
    world.settle()


def test_a_fault_on_a_region_strikes_all_of_its_machines(make_world):
    blackout = {"kind": "power-off", "target": "region", "at": "1s", "lasts": "1m"}
    world = make_world(regions={"eu": {}, "us": {"faults": {"blackout": blackout}}}, duration="2s")
    world.play()
    down = {machine.name for machine in world.globe.machines.values() if not machine.powered}
    assert down == {"tracker.us", "node0.us", "node1.us"}
    world.settle()


@pytest.mark.parametrize(
    ("changes", "peers"),
    [
        ({}, ["r1", "r2", "r3", "r4"]),
        ({"peering.peers": "ring"}, ["r1", "r4"]),
        ({"peering.peers": "none"}, []),
        ({"peering.groups_of": "2"}, ["r1"]),
    ],
)
def test_regions_share_the_nodes_and_peer_as_told(changes, peers):
    plans = plans_of(files.load("idle", {"nodes": "12", "regions": "5", **changes}), 0)
    assert [plan.scenario.nodes.most for plan in plans] == [3, 3, 2, 2, 2]
    assert plans[0].peers == peers


def test_kinds_take_their_shares_and_the_rest_of_their_keys_from_machines(make_world):
    kinds = {"gpu": {"share": "25%", "gpus": 2}, "large": {"share": "50%", "slots": 4}}
    world = make_world(nodes=8, machines={"slots": 2}, kinds=kinds)
    terms = [node.terms for node in world.state.fleet.nodes.values()]
    assert Counter((each.slots, len(each.gpus)) for each in terms) == {(2, 2): 2, (4, 0): 4, (2, 0): 2}


def test_jobs_arrive_by_each_regions_own_day():
    scenario = files.load("idle", {"duration": "1d", "regions": "{eu: {}, us: {day: {utc_offset: -6}}}"})
    for plan, peak_h in zip(plans_of(scenario, 0), (14, 20), strict=True):
        cycle, random = cycle_of(plan.scenario, 0, 1, 14 * 3600), Random(0)
        hours = [cycle.draw(Between(0, 86400), 0, random) / 3600 for _ in range(4000)]
        near = sum(abs((hour - peak_h + 12) % 24 - 12) < 6 for hour in hours)
        assert near / len(hours) == pytest.approx(1 / 2 + 1 / pi, abs=0.02)


def test_a_daily_cycle_stretches_times_and_keeps_their_mean():
    cycle = Cycle(0.5, peak_at=0, day_s=86400)
    assert cycle.stretched(60, 0) == pytest.approx(40, abs=0.01)
    assert cycle.stretched(60, 43200) == pytest.approx(120, abs=0.01)
    assert cycle.stretched(86400, 1234) == pytest.approx(86400, abs=0.01)


def test_a_restore_is_refused_beside_what_the_model_could_not_put_back():
    with pytest.raises(BadInput, match=r"faults\.lost is a restore, .* with money\.top_ups"):
        files.load("idle", {"faults.lost.kind": "restore", "money.top_ups": "1"})
