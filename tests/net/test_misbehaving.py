"""A peer that breaks the rules loses its channel or its connection, and the host keeps serving."""

import random
from contextlib import AsyncExitStack, suppress

import pytest
import trio

from rvp_net import frames, limits, tcp
from rvp_net.frames import Kind
from rvp_net.host import open_host
from rvp_protocol import wire
from rvp_protocol.errors import BadInput, Unreachable
from rvp_protocol.peers import Peer
from tests.net.peers import (
    PATIENCE_S,
    assert_echoes,
    assert_still_serves,
    message,
    new_identity,
    open_server,
    peer_of,
    raw_peer,
    until,
    wait_for_hang_up,
)


@pytest.fixture(autouse=True)
def only_the_offence_ends_a_connection(monkeypatch, caplog):
    monkeypatch.setattr(limits, "SILENCE_S", 10 * PATIENCE_S)
    monkeypatch.setattr(limits, "HANDSHAKE_TIMEOUT_S", 10 * PATIENCE_S)
    yield
    assert not [record for record in caplog.get_records("call") if record.name.startswith("rvp_net")]


async def test_overrunning_the_window(server):
    async with raw_peer(server) as raw:
        await raw.open(1, "deaf")
        await raw.data(1, bytes(limits.WINDOW_BYTES))
        await until(lambda: server.connections.budget.used_bytes == limits.WINDOW_BYTES)
        await raw.data(1, b"!")
        await wait_for_hang_up(raw.stream)
    await assert_still_serves(server)


async def test_announcing_an_oversized_message(server):
    async with raw_peer(server) as raw:
        await raw.open(1, "echo")
        await raw.data(1, (wire.MAX_MESSAGE_BYTES + 1).to_bytes(4))
        assert type(frames.unpack_error((await raw.next_frame(Kind.CLOSE)).body)) is BadInput
        await raw.open(3, "echo")
        await raw.data(3, message(b"hello"))
        assert (await raw.next_frame(Kind.DATA)).body == message(b"hello")


@pytest.mark.parametrize("closing_each", [False, True])
async def test_opening_too_many_streams(server, closing_each):
    async with raw_peer(server) as raw:
        for number in range(1, 2 * limits.STREAMS_PER_CONNECTION + 2, 2):
            await raw.open(number, "deaf")
            if closing_each:  # Its handler still runs, so it still counts.
                await raw.link.write(frames.pack(Kind.CLOSE, number))
        refusal = await raw.next_frame(Kind.CLOSE)
        assert refusal.stream == number
        assert "too many channels" in str(frames.unpack_error(refusal.body))
        await assert_still_serves(server)


async def test_handlers_are_bounded_across_connections(monkeypatch, server, client):
    monkeypatch.setattr(limits, "HANDLERS_PER_HOST", 1)
    async with raw_peer(server) as raw:
        await raw.open(1, "echo")
        await raw.data(1, message(b""))
        await raw.next_frame(Kind.DATA)
        with pytest.raises(Unreachable, match="too busy"):
            await assert_echoes(client, peer_of(server))
    await assert_still_serves(server)


async def test_asking_without_reading(server):
    with trio.fail_after(PATIENCE_S):
        async with raw_peer(server) as raw:
            with pytest.raises(ConnectionError):
                for first in range(1, 1_000_000, 1000):
                    opens = (frames.pack(Kind.OPEN, n, b"x" * 64) for n in range(first, first + 1000, 2))
                    await raw.link.write(b"".join(opens))
    await assert_still_serves(server)


async def test_filling_a_connections_buffers_costs_the_fullest_stream(monkeypatch, server):
    monkeypatch.setattr(limits, "CONNECTION_BUFFER_BYTES", 1_000_000)
    async with raw_peer(server) as raw:
        for number, size_bytes in [(1, 200_000), (3, 700_000), (5, 200_000)]:
            await raw.open(number, "deaf")
            await raw.data(number, bytes(size_bytes))
        assert (await raw.next_frame(Kind.CLOSE)).stream == 3
        await until(lambda: server.connections.budget.used_bytes == 400_000)
    await assert_still_serves(server)


async def test_filling_the_hosts_buffers_costs_the_fullest_connection(monkeypatch):
    monkeypatch.setattr(limits, "HOST_BUFFER_BYTES", 1_000_000)
    async with open_server() as server, AsyncExitStack() as stack:
        raws = [await stack.enter_async_context(raw_peer(server)) for _ in range(3)]
        for raw, size_bytes, total_bytes in zip(raws, (700_000, 200_000, 200_000), (7, 9, 4), strict=True):
            await raw.open(1, "deaf")
            await raw.data(1, bytes(size_bytes))
            await until(lambda total=total_bytes * 100_000: server.connections.budget.used_bytes == total)
        assert "too much data" in str(frames.unpack_error((await raws[0].next_frame(Kind.CLOSE)).body))
        await assert_still_serves(server)


@pytest.mark.parametrize(
    "packet",
    [
        b"\x02cut",
        b"\x63" + bytes(10),
        frames.pack(Kind.CREDIT, 1, b"1"),
        frames.pack(Kind.OPEN, 2, b"echo"),
        frames.pack(Kind.OPEN, 1, b"echo") * 2,
        frames.pack(Kind.OPEN, 1, bytes(65)),
    ],
    ids=["short header", "unknown kind", "short credit", "our number", "number used twice", "long name"],
)
async def test_garbage_frames(server, packet):
    async with raw_peer(server) as raw:
        await raw.link.write(packet)
        await wait_for_hang_up(raw.stream)
    await assert_still_serves(server)


async def test_a_packet_that_was_not_encrypted(server):
    async with raw_peer(server) as raw:
        await raw.stream.send_all(b"\x00\x40" + bytes(0x40))
        await wait_for_hang_up(raw.stream)
    await assert_still_serves(server)


@pytest.mark.parametrize(
    "garbage",
    [
        b"GET / HTTP/1.1\r\n" * 10,
        b"\xff\xff\xff\xff\x0f",
        b"\x13/multistream/1.0.0\n" + b"\x03ls\n" * 3000,
        b"\x13/multistream/1.0.0\n\x07/noise\n\x00\x20" + bytes(32),
        random.Random(1).randbytes(10_000),
    ],
    ids=["http", "4 GiB announced", "endless negotiation", "bad key", "random"],
)
async def test_garbage_in_place_of_a_handshake(server, garbage):
    async with await tcp.connect(peer_of(server).addresses[0]) as stream:
        with suppress(trio.BrokenResourceError):
            await stream.send_all(garbage)
        await wait_for_hang_up(stream)
    await assert_still_serves(server)


async def test_a_caller_that_never_shakes_hands(monkeypatch, server):
    async with await tcp.connect(peer_of(server).addresses[0]):
        await assert_still_serves(server)
    monkeypatch.setattr(limits, "HANDSHAKE_TIMEOUT_S", 0.05)
    async with await tcp.connect(peer_of(server).addresses[0]) as stream:
        await wait_for_hang_up(stream)


async def test_the_wrong_identity_at_an_address(server, client):
    with pytest.raises(Unreachable, match="another peer answers there"):
        await client.open(Peer(new_identity().id, peer_of(server).addresses), "echo")
    await assert_echoes(client, peer_of(server))


async def test_a_peer_with_another_muxer_is_told_apart(monkeypatch, server):
    with monkeypatch.context() as patch:
        patch.setattr(frames, "PROTOCOL", "/rvp/mux/0")
        async with open_host(new_identity()) as client:
            with pytest.raises(Unreachable, match="another version"):
                await client.open(peer_of(server), "echo")
    await assert_still_serves(server)
