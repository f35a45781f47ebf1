"""Peers for the tests: well-behaved hosts, one in a process of its own, and a raw one that breaks rules."""

import os
import socket
import subprocess
import sys
from contextlib import asynccontextmanager, suppress

import trio

from rvp_net import frames, tcp
from rvp_net.frames import Kind
from rvp_net.host import open_host
from rvp_net.noise import Handshaker
from rvp_protocol import wire
from rvp_protocol.peers import Address, Peer
from rvp_protocol.signing import Identity

PATIENCE_S = 30
LOOPBACK = Address("127.0.0.1", 0)


def new_identity():
    return Identity(os.urandom(32))


def peer_of(host, name="127.0.0.1"):
    return Peer(host.id, (Address(name, host.port),))


async def echo(channel):
    while True:
        await channel.send(await channel.receive(bytes, timeout_s=PATIENCE_S))


async def never_read(channel):
    await trio.sleep_forever()


@asynccontextmanager
async def open_server(identity=None, listen=LOOPBACK):
    async with open_host(identity or new_identity(), listen) as host:
        host.serve("echo", echo)
        host.serve("deaf", never_read)
        yield host


async def assert_echoes(client, peer):
    assert await client.call(peer, "echo", b"hello", bytes, timeout_s=PATIENCE_S) == b"hello"


async def assert_still_serves(server):
    async with open_host(new_identity()) as client:
        await assert_echoes(client, peer_of(server))


async def until(condition):
    with trio.fail_after(PATIENCE_S):
        while not condition():  # noqa: ASYNC110
            await trio.sleep(0.005)


def refusing_socket():
    """Holds a port that nothing listens on."""
    reserved = socket.socket()
    reserved.bind(("127.0.0.1", 0))
    return reserved


def address_of(bound):
    return Address(*bound.getsockname())


async def wait_for_hang_up(stream):
    with trio.fail_after(PATIENCE_S), suppress(trio.BrokenResourceError):
        while await stream.receive_some():
            pass


@asynccontextmanager
async def server_process(identity, port=0):
    process = await trio.lowlevel.open_process(
        [sys.executable, __file__, identity.seed.hex(), str(port)],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
    )
    try:
        port = int(await process.stdout.receive_some())
        yield process, Peer(identity.id, (Address("127.0.0.1", port),))
    finally:
        process.kill()
        with trio.CancelScope(shield=True):
            await process.wait()


def message(value):
    data = wire.encode(value)
    return len(data).to_bytes(4) + data


class RawPeer:
    """Shakes hands honestly, then sends whatever it is told to."""

    def __init__(self, stream, link):
        self.stream = stream
        self.link = link

    async def open(self, number, service):
        await self.link.write(frames.pack(Kind.OPEN, number, service.encode()))

    async def data(self, number, data):
        for start in range(0, len(data), 60_000):
            await self.link.write(frames.pack(Kind.DATA, number, data[start : start + 60_000]))

    async def next_frame(self, kind):
        with trio.fail_after(PATIENCE_S):
            while True:
                for frame in frames.unpack(await self.link.read()):
                    if frame.kind == kind:
                        return frame


@asynccontextmanager
async def raw_peer(server, identity=None):
    async with await tcp.connect(peer_of(server).addresses[0]) as stream:
        yield RawPeer(stream, await Handshaker(identity or new_identity()).secure(stream, server.id))


async def _serve(seed, port):
    async with open_server(Identity(bytes.fromhex(seed)), Address("127.0.0.1", int(port))) as host:
        print(host.port, flush=True)
        await trio.sleep(4 * PATIENCE_S)


if __name__ == "__main__":
    trio.run(_serve, *sys.argv[1:])
