"""Members die, freeze, leave and are cut off. Times are on the virtual clock."""

import pytest

from rvp_protocol import membership
from rvp_protocol.cells import Timing
from rvp_protocol.membership import MemberState
from tests.membership.network import Network

ALIVE, SUSPECT, DEAD, LEFT = MemberState


def watching(size, seed=0, **options):
    network = Network(size, seed, **options)
    watcher, watched = network.nodes[:2]
    watcher.watch(watched)
    watched.watch(watcher)
    network.run_for(network.random.uniform(10, 15))
    return network, watcher, watched


@pytest.mark.parametrize("size", [2, 3, 16, 40])
def test_a_killed_member_is_gone_at_once_for_everyone(size):
    network, watcher, watched = watching(size)
    watched.kill()
    assert network.run_until(lambda: watcher.finds_gone(watched)) < 0.2
    assert network.run_until(lambda: all(node.finds_gone(watched) for node in network.running)) < 0.5


@pytest.mark.parametrize("seed", range(15))
@pytest.mark.parametrize("size", [2, 3, 16])
def test_a_frozen_member_is_gone_for_its_watcher_within_three_and_a_half_seconds(size, seed):
    network, watcher, watched = watching(size, seed)
    network.tracker_answers = size == 2
    watched.freeze()
    assert 2.4 < network.run_until(lambda: watcher.finds_gone(watched)) < 3.4


@pytest.mark.parametrize("timing", Timing)
def test_a_frozen_member_that_nobody_watches_dies_for_all_and_comes_back(timing):
    network = Network(24, timing=timing)
    sleeper, *others = network.nodes
    sleeper.freeze()
    network.run_until(lambda: all(node.finds_gone(sleeper) for node in others))
    network.run_for(600)
    sleeper.thaw()
    network.settle(within_s=10)
    assert not network.evictions(among=others)
    assert not [change for change in network.evictions() if change[1] is sleeper]


def test_an_earlier_freeze_does_not_slow_the_next_verdict():
    network, watcher, watched = watching(3)
    watched.freeze()
    network.run_for(2)
    watched.thaw()
    network.run_for(3)
    watched.freeze()
    assert network.run_until(lambda: watcher.finds_gone(watched)) < 3.4


def test_a_lossy_link_earns_another_second():
    network, watcher, watched = watching(2)
    network.packet_loss = 0.1
    network.run_for(60)
    network.packet_loss = 0
    watched.freeze()
    assert 3.4 < network.run_until(lambda: watcher.sees(watched) is DEAD) < 4.4


def test_a_short_freeze_is_suspected_and_refuted():
    network, watcher, watched = watching(5)
    incarnation = watched.cell.record.incarnation
    watched.freeze()
    network.run_until(lambda: watcher.sees(watched) is SUSPECT)
    watched.thaw()
    network.settle()
    assert watched.cell.record.incarnation > incarnation
    assert not network.evictions()


def test_a_machine_that_sleeps_whole_blames_nobody():
    network, _, _ = watching(6)
    for node in network.nodes:
        node.freeze()
        network.run_for(0.01)
    network.run_for(3600)
    for node in network.nodes:
        node.thaw()
    network.run_for(30)
    assert not network.changes


def test_a_verdict_from_before_our_sleep_does_not_count():
    network, watcher, watched = watching(3)
    watched.freeze()
    network.run_until(lambda: watcher.finds_gone(watched))
    watcher.freeze()
    network.cut([watcher], network.nodes)
    watched.thaw()
    network.run_for(600)
    assert not watcher.finds_gone(watched)
    watcher.thaw()
    network.heal()
    network.run_until(lambda: watcher.finds_gone(watched) or watcher.sees(watched) is ALIVE)
    assert watcher.sees(watched) is ALIVE


@pytest.mark.parametrize("seconds", [2, 2.6, 3, 4, 6, 9, 300])
@pytest.mark.parametrize("size", [2, 3, 16])
def test_the_one_cut_off_finds_nobody_gone_then_or_on_its_return(size, seconds):
    network, lonely, _ = watching(size)
    network.cut([lonely], network.nodes)
    network.schedule(network.now + seconds + 0.01, lonely, membership.HeardOutside())
    heals_at = network.now + seconds
    while network.now < heals_at + 20:
        network.run_for(0.05)
        if network.now >= heals_at:
            network.heal()
        # Of two, one that hears its tracker just as the other's time is up has every reason to believe it.
        if size > 2 or not 2.5 < seconds < 4.5:
            assert not any(lonely.finds_gone(other) for other in network.nodes)
    assert network.agrees()


def test_one_that_died_while_we_were_cut_off_is_gone_once_we_are_back():
    network, watcher, watched = watching(4)
    network.cut([watcher], network.nodes)
    watched.freeze()
    network.run_for(60)
    network.heal()
    assert network.run_until(lambda: watcher.finds_gone(watched)) > 8


def test_of_two_the_survivor_needs_its_tracker_to_be_sure():
    network, watcher, watched = watching(2)
    watched.freeze()
    network.run_for(60)
    assert watcher.sees(watched) is DEAD
    watcher.post(membership.HeardOutside())
    assert not watcher.finds_gone(watched)
    network.run_for(10)
    watcher.post(membership.HeardOutside())
    assert watcher.finds_gone(watched)


@pytest.mark.parametrize("both_ways", [True, False])
def test_helpers_bridge_a_broken_link(both_ways):
    network, watcher, watched = watching(8)
    network.cut([watcher], [watched], both_ways=both_ways)
    network.run_for(120)
    assert not network.evictions()


def test_a_firewall_that_resets_and_rejects_is_not_a_kill():
    network, watcher, watched = watching(16)
    network.rejected |= {(watcher, watched), (watched, watcher)}
    watcher.post(membership.PeerReset(watched.id))
    watched.post(membership.PeerReset(watcher.id))
    network.run_for(60)
    assert not network.evictions()


def test_a_refusal_or_a_reset_alone_is_not_a_kill():
    network, watcher, watched = watching(2)
    watcher.post(membership.DialRefused(watched.id))
    network.run_for(5)
    watcher.post(membership.PeerReset(watched.id))
    network.run_for(5)
    assert not network.changes


def test_a_late_message_does_not_raise_the_dead():
    network, watcher, watched = watching(3)
    watched.kill()
    network.run_until(lambda: watcher.finds_gone(watched))
    watcher.post(membership.Heard(watched.id, object()))
    assert watcher.finds_gone(watched)


def test_any_message_is_proof_of_life():
    network, watcher, watched = watching(2)
    watched.freeze()
    for _ in range(20):
        network.run_for(0.5)
        watcher.post(membership.Heard(watched.id, object()))
    assert watcher.sees(watched) is ALIVE


@pytest.mark.parametrize("size", [2, 30])
def test_one_that_leaves_is_never_suspected(size):
    network, watcher, leaver = watching(size)
    leaver.post(membership.Leave())
    network.run_for(0.05)
    assert watcher.finds_gone(leaver)
    leaver.kill()
    assert network.run_until(lambda: all(node.finds_gone(leaver) for node in network.running)) < 2
    assert {state for *_, state in network.changes} == {LEFT}
    leaver.start(tracker=False)
    network.settle(within_s=2)


@pytest.mark.parametrize(("size", "seconds"), [(2, 3600), (3, 1800), (16, 600)])
def test_nobody_dies_of_five_percent_packet_loss(size, seconds):
    network, _, _ = watching(size)
    network.packet_loss = 0.05
    network.run_for(seconds)
    assert not network.evictions()


@pytest.mark.parametrize("size", [2, 8])
def test_nobody_dies_of_a_queue_that_fills(size):
    network, _, _ = watching(size)
    for step in range(1, 60):
        delay_s = min(step / 10, 1.8)
        network.delay_s = (0.9 * delay_s, delay_s)
        network.run_for(0.5)
    assert not network.evictions()
