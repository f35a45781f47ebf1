import socket
import subprocess
import sys

import pytest
import trio

from rvp_net import limits, tcp
from rvp_net.host import open_host
from rvp_protocol.errors import BadInput, Refused, RvpError, Unreachable
from rvp_protocol.peers import Address, Peer
from tests.net.peers import (
    PATIENCE_S,
    assert_echoes,
    echo,
    new_identity,
    open_server,
    peer_of,
    raw_peer,
    until,
    wait_for_hang_up,
)


@pytest.mark.parametrize("kind", [RvpError, BadInput, Refused, Unreachable])
async def test_a_handlers_error_follows_its_messages(server, client, kind):
    async def refuse(channel):
        await channel.send(1)
        async with trio.open_nursery():
            raise kind("No, thank you.")

    server.serve("refuse", refuse)
    channel = await client.open(peer_of(server), "refuse")
    assert await channel.receive(int, timeout_s=PATIENCE_S) == 1
    with pytest.raises(kind) as caught:
        await channel.receive(int, timeout_s=PATIENCE_S)
    assert (caught.type, str(caught.value)) == (kind, "No, thank you.")


async def test_an_unknown_service_is_named(server, client):
    with pytest.raises(Unreachable, match="does not serve 'tea'"):
        await client.call(peer_of(server), "tea", 1, int, timeout_s=PATIENCE_S)


async def test_a_call_without_an_answer_times_out(server, client):
    with pytest.raises(Unreachable, match="did not answer"):
        await client.call(peer_of(server), "deaf", 1, int, timeout_s=0.05)


async def test_a_server_reaches_a_client_over_the_clients_connection(server, client):
    client.serve("echo", echo)
    assert client.port is None
    with pytest.raises(Unreachable, match="no address"):
        await server.open(Peer(client.id), "echo")
    await assert_echoes(client, peer_of(server))
    await assert_echoes(server, Peer(client.id))


async def test_concurrent_opens_share_one_dial(monkeypatch, server, client):
    dialed = []
    connect = tcp.connect
    monkeypatch.setattr(tcp, "connect", lambda address: dialed.append(address) or connect(address))
    async with trio.open_nursery() as nursery:
        for _ in range(20):
            nursery.start_soon(assert_echoes, client, peer_of(server))
    assert len(dialed) == 1


async def test_two_peers_may_dial_each_other_at_once():
    async with open_server() as one, open_server() as other, trio.open_nursery() as nursery:
        nursery.start_soon(assert_echoes, one, peer_of(other))
        nursery.start_soon(assert_echoes, other, peer_of(one))


async def test_a_peers_newest_connection_is_preferred(server):
    identity = new_identity()
    async with raw_peer(server, identity), open_server(identity) as reborn:
        await assert_echoes(reborn, peer_of(server))
        await assert_echoes(server, Peer(identity.id))


@pytest.mark.parametrize(
    ("listen", "dial", "seen"),
    [("::1", "::1", "::1"), ("::", "127.0.0.1", "127.0.0.1"), ("127.0.0.1", "localhost", "127.0.0.1")],
)
async def test_ipv4_ipv6_and_names(client, listen, dial, seen):
    async with open_server(listen=Address(listen, 0)) as server:
        server.serve("where", lambda channel: channel.send(channel.remote_host))
        assert await client.call(peer_of(server, dial), "where", 0, str, timeout_s=PATIENCE_S) == seen


async def test_a_name_that_is_no_name_is_unreachable(client):
    with pytest.raises(Unreachable, match="Can't reach"):
        await client.open(Peer(new_identity().id, (Address("é..", 1),)), "echo")


async def test_sockets_send_at_once_and_hold_little(server):
    async with await tcp.connect(peer_of(server).addresses[0]) as stream:
        assert stream.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)
        assert 0 < stream.getsockopt(socket.IPPROTO_TCP, socket.TCP_NOTSENT_LOWAT) <= 64 << 10


@pytest.mark.parametrize("error", [Refused("No."), KeyboardInterrupt(), SystemExit(3)])
async def test_the_bodys_exception_comes_out_as_itself(server, error):
    with pytest.raises(type(error)) as caught:
        async with open_server() as host:
            await host.open(peer_of(server), "deaf")
            raise error
    assert caught.value is error
    assert error.__context__ is None


async def test_leaving_delivers_what_was_sent(monkeypatch, server):
    monkeypatch.setattr(limits, "GOODBYE_S", PATIENCE_S)
    arrived = []

    async def note(channel):
        arrived.append(await channel.receive(bytes, timeout_s=PATIENCE_S))

    server.serve("note", note)
    async with open_host(new_identity()) as client, await client.open(peer_of(server), "note") as channel:
        await channel.send(bytes(5 << 20))
    await until(lambda: arrived == [bytes(5 << 20)])


async def test_leaving_wakes_the_other_side(client):
    async with open_server() as server:
        channel = await client.open(peer_of(server), "deaf")
        await assert_echoes(client, peer_of(server))
    with pytest.raises(Unreachable, match=r"closed the channel|was lost"):
        await channel.receive(bytes, timeout_s=PATIENCE_S)


async def test_keep_alives_hold_a_quiet_connection_while_a_silent_one_is_dropped(monkeypatch, server, client):
    monkeypatch.setattr(limits, "KEEP_ALIVE_S", 0.05)
    monkeypatch.setattr(limits, "SILENCE_S", 1.0)
    await assert_echoes(client, peer_of(server))
    async with raw_peer(server) as silent:
        await wait_for_hang_up(silent.stream)
    await assert_echoes(client, Peer(server.id))


async def test_a_full_host_lets_its_oldest_idle_connection_go(monkeypatch, server, client):
    monkeypatch.setattr(limits, "INBOUND_CONNECTIONS", 2)
    busy = await client.open(peer_of(server), "echo")
    await assert_echoes(client, peer_of(server))
    async with raw_peer(server) as idle, open_host(new_identity()) as newcomer:
        await assert_echoes(newcomer, peer_of(server))
        await wait_for_hang_up(idle.stream)
    await busy.send(b"here")
    assert await busy.receive(bytes, timeout_s=PATIENCE_S) == b"here"


def test_naming_channels_and_fetchers_does_not_import_libp2p():
    code = "import sys, rvp_net.channel, rvp_net.transfer; sys.exit('libp2p' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
