"""One test for each trap of py-libp2p, numbered as in `docs/network.md`."""

import math
import os
import signal
import time
import tomllib
from contextlib import AsyncExitStack
from importlib import metadata
from pathlib import Path

import psutil
import pytest
import trio
from trio.testing import wait_all_tasks_blocked

from rvp_net import limits, tcp
from rvp_net.host import open_host
from rvp_protocol.errors import BadInput, Unreachable
from rvp_protocol.peers import Address, Peer
from tests.net.peers import (
    PATIENCE_S,
    address_of,
    assert_echoes,
    assert_still_serves,
    new_identity,
    open_server,
    peer_of,
    raw_peer,
    refusing_socket,
    server_process,
    wait_for_hang_up,
)

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize(
    ("security", "accepted"),
    [("/noise", True), ("/plaintext/2.0.0", False), ("/secio/1.0.0", False), ("/tls/1.0.0", False)],
)
async def test_1_only_noise_is_accepted(server, security, accepted):
    def line(text):
        return bytes([len(text) + 1]) + text.encode() + b"\n"

    async with await tcp.connect(peer_of(server).addresses[0]) as stream:
        await stream.send_all(line("/multistream/1.0.0") + line(security))
        await stream.send_eof()
        answer = b"".join([data async for data in stream])
    assert answer == line("/multistream/1.0.0") + line(security if accepted else "na")


async def test_2_a_handlers_exception_is_logged_and_harms_nothing(server, client, caplog):
    async def crash(channel):
        raise ZeroDivisionError("a secret")

    server.serve("crash", crash)
    with pytest.raises(Unreachable, match="failed to serve") as caught:
        await client.call(peer_of(server), "crash", 1, int, timeout_s=PATIENCE_S)
    assert "a secret" in caplog.text
    assert "a secret" not in str(caught.value)
    await assert_echoes(client, Peer(server.id))


async def test_3_a_host_outlives_a_thousand_peers(server):
    for _ in range(1010):
        async with raw_peer(server):
            pass
    await assert_still_serves(server)


async def test_4_more_than_250_peers_stay_connected(server):
    async with AsyncExitStack() as stack:
        clients = [await stack.enter_async_context(open_host(new_identity())) for _ in range(270)]
        for client in clients:
            await assert_echoes(client, peer_of(server))
        for client in clients:
            await assert_echoes(client, Peer(server.id))  # Without an address, it can't dial again.


async def test_5_cancelling_loses_no_data_and_breaks_no_sibling(server, client):
    data = os.urandom(9 << 20)
    channel = await client.open(peer_of(server), "echo")
    sibling = await client.open(peer_of(server), "deaf")
    await sibling.send(data)
    await channel.send(data)
    with trio.move_on_after(0.001) as sending:
        await sibling.send(data)
    assert sending.cancelled_caught
    received, interruptions = None, 0
    with trio.fail_after(PATIENCE_S):
        while received is None:
            interruptions += 1
            with trio.move_on_after(0.001):
                received = await channel.receive(bytes, timeout_s=PATIENCE_S)
    assert interruptions > 1
    assert received == data


async def test_6_a_frozen_peer_is_dropped_and_dials_to_it_end(monkeypatch, client):
    async with server_process(new_identity()) as (process, peer):
        channel = await client.open(peer, "echo")
        await assert_echoes(client, peer)
        monkeypatch.setattr(limits, "SILENCE_S", 0.3)
        await assert_echoes(client, peer)
        process.send_signal(signal.SIGSTOP)
        with pytest.raises(Unreachable, match="silent"):
            await channel.receive(bytes, timeout_s=PATIENCE_S)
        monkeypatch.setattr(limits, "HANDSHAKE_TIMEOUT_S", 0.1)
        with pytest.raises(Unreachable, match="no handshake"):
            await client.open(peer, "echo")


async def test_7_a_killed_peer_is_reached_as_soon_as_it_is_back_on_its_port(client):
    identity = new_identity()
    async with server_process(identity) as (_, peer):
        channel = await client.open(peer, "echo")
    with pytest.raises(Unreachable, match="hung up"):
        await channel.receive(bytes, timeout_s=PATIENCE_S)
    with pytest.raises(Unreachable, match="connection refused"):
        await client.open(peer, "echo")
    async with open_server(identity, peer.addresses[0]):
        await assert_echoes(client, peer)


async def test_8_a_taken_port_is_an_error_and_cancelling_frees_it():
    with trio.CancelScope() as scope:
        async with open_server() as first:
            address = Address("127.0.0.1", first.port)
            with pytest.raises(BadInput, match=f"Port {first.port} on 127.0.0.1 is taken"):
                async with open_host(new_identity(), address):
                    pass
            scope.cancel()
            await trio.sleep_forever()
    async with open_server(listen=address) as second:
        await assert_still_serves(second)


async def test_9_every_address_is_tried_and_none_expires(monkeypatch, server, client):
    identity = new_identity()
    with refusing_socket() as dead:
        async with open_server(identity) as wanted:
            peer = Peer(
                identity.id, (address_of(dead), *peer_of(server).addresses, *peer_of(wanted).addresses)
            )
            await assert_echoes(client, peer)
        an_hour_later = time.time() + 3600
        monkeypatch.setattr(time, "time", lambda: an_hour_later)
        async with open_server(identity, peer.addresses[-1]):
            await assert_echoes(client, peer)


def test_10_set_up_can_build_what_libp2p_pins():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert f"libp2p=={metadata.version('libp2p')}" in project["dependencies"]
    assert "<3.14" in project["requires-python"]
    assert f"fastecdsa=={metadata.version('fastecdsa')}" in (ROOT / "requirements.txt").read_text()
    assert "libgmp-dev" in (ROOT / "scripts/setup.sh").read_text()


async def test_11_an_idle_host_has_one_socket_and_no_timer():
    before = set(psutil.Process().net_connections())
    async with open_server() as server:
        await wait_all_tasks_blocked()
        (opened,) = set(psutil.Process().net_connections()) - before
        assert (opened.laddr.port, opened.status) == (server.port, psutil.CONN_LISTEN)
        assert trio.lowlevel.current_statistics().seconds_to_next_deadline == math.inf


async def test_strangers_put_nothing_on_stderr(client):
    async with server_process(new_identity()) as (process, peer):
        for garbage in (b"\x04no!\n", b"\x13/multistream/1.0.0\n\x07/noise\n\x00\x01!"):
            async with await tcp.connect(peer.addresses[0]) as stream:
                await stream.send_all(garbage)
                await wait_for_hang_up(stream)
        await assert_echoes(client, peer)
    assert await process.stderr.receive_some() == b""
