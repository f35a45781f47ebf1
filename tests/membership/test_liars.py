"""A certified member lies. It may cost the others a little work, and nothing else."""

import pytest
from msgspec.structs import replace

from rvp_protocol import membership
from rvp_protocol.cells import Certificate
from rvp_protocol.membership import MemberState
from rvp_protocol.membership.messages import (
    Accusation,
    News,
    Ping,
    Pulse,
    Relay,
    Relayed,
    Summary,
    Verdict,
)
from rvp_protocol.signing import Identity, Signed
from tests.membership.network import Network


def with_liar(size=16, seed=0):
    network = Network(size, seed)
    return network, network.nodes[0], network.nodes[1:]


def tell(liar, listeners, message):
    for node in listeners:
        liar.send(node, message)


def assert_unharmed(network, honest):
    assert not network.evictions(among=honest)
    assert not any(node.finds_gone(other) for node in honest for other in honest)


@pytest.mark.parametrize("packet_loss", [0, 0.05])
@pytest.mark.parametrize("verdict", Verdict)
def test_accusing_everyone_evicts_nobody_and_soon_costs_little(verdict, packet_loss):
    network, liar, honest = with_liar()
    network.packet_loss = packet_loss
    before = [node.sent_bytes for node in honest]
    for _ in range(60):
        accusations = (Accusation(node.id, node.cell.record.incarnation, verdict) for node in honest)
        tell(liar, honest, News(accusations=tuple(map(liar.identity.sign, accusations))))
        network.run_for(1)
        assert_unharmed(network, honest)
    assert max(node.sent_bytes - was for node, was in zip(honest, before, strict=True)) / 60 < 32 << 10

    honest[-1].kill()
    assert network.run_until(lambda: all(node.finds_gone(honest[-1]) for node in honest[:-1])) < 10


def test_a_member_that_refuses_our_dials_outlives_a_liars_report_of_its_kill():
    network, liar, honest = with_liar(30)
    victim = honest[0]
    strangers = [node for node in honest[1:] if node.id not in victim.cell.rings.neighbours]
    network.rejected |= {(node, victim) for node in strangers}
    accusation = Accusation(victim.id, victim.cell.record.incarnation, Verdict.REFUSED)
    tell(liar, strangers, News(accusations=(liar.identity.sign(accusation),)))
    network.run_for(20)
    assert_unharmed(network, honest)


def test_forged_records_and_accusations_change_nothing():
    network, liar, honest = with_liar()
    victim, framed = honest[:2]
    goodbye = liar.identity.sign(replace(victim.cell.record, incarnation=1 << 40, left=True))
    accusation = liar.identity.sign(Accusation(victim.id, victim.cell.record.incarnation, Verdict.REFUSED))
    record = victim.cell.record
    forged = News(
        records=(replace(goodbye, signer=victim.id), replace(victim.cell.signed, body=goodbye.body)),
        accusations=(replace(accusation, signer=framed.id),),
    )
    tell(liar, honest, forged)
    network.run_for(20)
    assert not network.changes
    assert victim.cell.record == record
    assert network.agrees()


def test_forgeries_use_up_their_senders_ration(monkeypatch):
    network, liar, (node, victim) = with_liar(3)
    checks, verify = [], Signed.verify
    monkeypatch.setattr(Signed, "verify", lambda *given: checks.append(1) or verify(*given))
    forged = tuple(replace(victim.cell.signed, body=bytes([number])) for number in range(256))
    for _ in range(100):
        liar.send(node, News(records=forged))
    network.run_for(1)
    assert len(checks) < 20


@pytest.mark.parametrize("listeners_restart", [False, True])
def test_replaying_an_earlier_life_and_its_goodbye_changes_nothing(listeners_restart):
    network, liar, honest = with_liar()
    victim, *listeners = honest
    earlier = victim.cell.signed
    victim.post(membership.Leave())
    replays = News(records=(earlier, victim.cell.signed))
    victim.kill()
    victim.start()
    network.settle()
    network.changes.clear()
    for node in listeners:
        if listeners_restart:
            node.kill()
            node.start(tracker=False)
        node.post(membership.Heard(liar.id, replays))
        assert node.cell.members[victim.id].boot in (None, victim.cell.boot)
        network.run_for(3)
    network.settle()
    assert not [change for change in network.evictions() if change[2] is victim]


def test_a_newcomer_checks_a_replayed_goodbye():
    network, liar, (victim, *_) = with_liar(4)
    earlier = victim.cell.signed
    victim.post(membership.Leave())
    replays = News(records=(earlier, victim.cell.signed))
    victim.kill()
    victim.start()
    network.settle()
    network.changes.clear()
    newcomer = network.add()
    newcomer.start()
    newcomer.post(membership.Heard(liar.id, replays))
    assert not newcomer.finds_gone(victim)
    network.settle()
    assert not network.evictions()


def test_a_helper_cannot_vouch_for_the_frozen():
    network, liar, (watcher, victim) = with_liar(3)
    watcher.watch(victim)
    stale = victim.identity.sign(Pulse(watcher.id, bytes(16)))
    victim.freeze()
    while watcher.sees(victim) is not MemberState.DEAD:
        nonce = probe.nonce if (probe := watcher.cell.probes.get(victim.id)) else b""
        forged = replace(liar.identity.sign(Pulse(watcher.id, nonce)), signer=victim.id)
        for message in Relayed(stale), Relayed(forged), News(records=(victim.cell.signed,)):
            liar.send(watcher, message)
        network.run_for(0.5)
        assert network.now - watcher.cell.members[victim.id].heard_at < 4
    assert watcher.finds_gone(victim)


def test_a_helper_that_keeps_quiet_only_delays_a_verdict():
    network, liar, (watcher, victim) = with_liar(3)
    liar.mute = lambda message: isinstance(message, News | Summary)
    watcher.watch(victim)
    network.run_for(5)
    victim.freeze()
    assert network.run_until(lambda: watcher.finds_gone(victim)) < 7


def test_strangers_get_no_answer_and_no_place():
    network, _, (node, *_) = with_liar(3)
    stranger = network.add()
    certificate = stranger.certificate.verified_earlier(Certificate)
    papers = [
        stranger.identity.sign(certificate),
        replace(stranger.identity.sign(certificate), signer=network.tracker.id),
        network.tracker.sign(replace(certificate, cell=1)),
        Identity(bytes(32)).sign(certificate),
        network.nodes[0].certificate,
    ]
    for message in [Ping(0), Summary(()), Relay(node.id, b""), *(Ping(0, News((each,))) for each in papers)]:
        assert not list(membership.handle(node.cell, membership.Heard(stranger.id, message), network.now))
    node.post(membership.Heard(stranger.id, Ping(0, News((stranger.certificate,)))))
    assert node.sees(stranger) is MemberState.ALIVE


def test_a_flood_of_new_boots_is_not_passed_on_or_written():
    network, liar, honest = with_liar()
    before = [(node.sent_bytes, node.writes) for node in honest]
    liar.mute = lambda message: isinstance(message, Summary)
    for number in range(1000):
        record = replace(liar.cell.record, incarnation=10_000 + number, boot=number.to_bytes(16))
        liar.send(honest[0], News(records=(liar.identity.sign(record),)))
        network.run_for(0.02)
    for node, (sent_bytes, writes) in zip(honest, before, strict=True):
        assert (node.sent_bytes - sent_bytes) / 20 < 16 << 10
        assert node.writes - writes < 30
    assert_unharmed(network, honest)
