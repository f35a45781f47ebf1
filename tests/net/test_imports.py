"""What libp2p costs a process. Each test needs an interpreter that has not imported it yet."""

import subprocess
import sys

CONNECT = """
import sys, trio
from rvp_net.host import open_host
from rvp_protocol.peers import Address, Peer
from rvp_protocol.signing import Identity

async def connect():
    async with (
        open_host(Identity(bytes(32)), Address("127.0.0.1", 0)) as server,
        open_host(Identity(b"1" * 32)) as client,
    ):
        await client.open(Peer(server.id, (Address("127.0.0.1", server.port),)), "any")

trio.run(connect)
"""


def run(code: str) -> None:
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr


def test_connecting_loads_no_part_of_libp2p_that_discovers_peers():
    run(CONNECT + "assert not {'zeroconf', 'libp2p.host.basic_host', 'trio_websocket'} & set(sys.modules)")


def test_a_program_can_use_all_of_libp2p_after_us():
    run(CONNECT + "from libp2p import new_host\nfrom libp2p.transport import TCP\ntrio.run(connect)")


def test_a_program_can_use_all_of_libp2p_before_us():
    run("from libp2p import new_host\n" + CONNECT)
